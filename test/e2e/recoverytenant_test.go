//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// Under each of these, chart awkward is ready only while its Secrets hold the passwords that its volumes were first used with.
const (
	// passwordOfEachRender is generated without lookup, so that any install makes another.
	passwordOfEachRender = "passwords: {random: true, hook: true}"
	// passwordOfEachInstall is also generated anew by an install, but outlives an upgrade.
	passwordOfEachInstall = "passwords: {lookup: true, hook: true}"

	andWait = " --wait --timeout=10m"
)

// recoveryTenant is a namespace with chart awkward as the instance blog, and its administrator, who works with the plugin.
type recoveryTenant struct {
	awkwardTenant
	owner *harness.User
}

func newRecoveryTenant(t *testing.T, engine opsv1alpha1.OperationEngine) recoveryTenant {
	r := recoveryTenant{awkwardTenant: awkwardTenant{newDataTenant(t, engine)}}
	r.owner = r.UserWithRoles(t, r.namespace, "owner-of-"+r.namespace, "admin")
	return r
}

// createFrom creates the instance with values in YAML, which a source of that kind holds.
func (r recoveryTenant) createFrom(source appsv1alpha1.ValuesSource, values string) {
	r.t.Helper()
	reference := &appsv1alpha1.KeyReference{Name: "values", Key: "values.yaml"}
	change := func(*appsv1alpha1.ApplicationInstanceSpec) {}
	switch source {
	case appsv1alpha1.ValuesSourceSecret:
		r.kubectl("create", "secret", "generic", reference.Name, "--from-literal="+reference.Key+"="+values)
		change = func(spec *appsv1alpha1.ApplicationInstanceSpec) {
			spec.Values = &appsv1alpha1.ValuesSpec{Source: source, SecretRef: reference}
		}
	case appsv1alpha1.ValuesSourceConfigMap:
		r.kubectl("create", "configmap", reference.Name, "--from-literal="+reference.Key+"="+values)
		change = func(spec *appsv1alpha1.ApplicationInstanceSpec) {
			spec.Values = &appsv1alpha1.ValuesSpec{Source: source, ConfigMapRef: reference}
		}
	}
	r.create(values, change)
	r.kubectl("annotate", "applicationinstance/blog",
		"ops.vworkspace.io/backup="+string(r.engine), "ops.vworkspace.io/restore="+string(r.engine))
}

// tryPlugin runs a command line of the plugin in the namespace. It may fail.
func (r recoveryTenant) tryPlugin(user *harness.User, line string) harness.Result {
	r.t.Helper()
	result := user.TryKubectl(r.t, "", append([]string{"vworkspace", "--namespace", r.namespace}, strings.Fields(line)...)...)
	r.t.Logf("%s$ kubectl vworkspace -n %s %s\n%s%s", user.Name, r.namespace, line, result.Stderr, result.Stdout)
	return result
}

// plugin runs a command line as a user, and returns its output. It must succeed.
func (r recoveryTenant) plugin(user *harness.User, line string) string {
	r.t.Helper()
	result := r.tryPlugin(user, line)
	if result.Err != nil {
		r.t.Fatalf("it failed, and the namespace has:\n%s", r.kubectl("get", "applicationinstances,operations,restorepoints,pods,pvc"))
	}
	return result.Stdout
}

// refused runs a command line that must fail, with each part in what it prints.
func (r recoveryTenant) refused(user *harness.User, line string, parts ...string) {
	r.t.Helper()
	result := r.tryPlugin(user, line)
	if result.Err == nil {
		r.t.Fatal("it succeeded")
	}
	harness.WantText(r.t, result.Stdout+result.Stderr, parts...)
}

// backupLine is the command that backs blog up. Velero copies the files into its bucket.
func (r recoveryTenant) backupLine() string {
	if r.engine == opsv1alpha1.EngineVelero {
		return "backup blog --scope=Application --param=defaultVolumesToFsBackup=true"
	}
	return "backup blog"
}

// backUp takes a backup as the owner, and returns its point.
func (r recoveryTenant) backUp() string {
	r.t.Helper()
	return r.plugin(r.owner, r.backupLine()+andWait+" --output=jsonpath={.status.outputs.restorePoint}")
}

// listed returns the points that the owner can restore, the newest first.
func (r recoveryTenant) listed() string {
	r.t.Helper()
	return r.plugin(r.owner, "backups blog --output=jsonpath={.items[*].metadata.name}")
}

// passwords returns the data of the chart's generated Secrets.
func (r recoveryTenant) passwords() string {
	r.t.Helper()
	return r.kubectl("get", "secrets", "blog-random", "blog-lookup", "blog-hook", "--ignore-not-found",
		"--output=jsonpath={.items[*].data.password}")
}

// wantRunning checks that the application is well, on these passwords, and that its workloads read a text.
func (r recoveryTenant) wantRunning(text, passwords string, workloads ...string) {
	r.t.Helper()
	r.awaitWell()
	r.wantRead(text, workloads...)
	if got := r.passwords(); got != passwords || got == "" {
		r.t.Fatalf("the passwords are %q, want %q", got, passwords)
	}
	for _, workload := range workloads {
		r.exec(workload, `for file in /secrets/*/password; do cmp "$file" "/data/password-$(basename "$(dirname "$file")")"; done`)
	}
}

// wantRendered checks the version and the message that Helm has rendered.
func (r recoveryTenant) wantRendered(version, message string) {
	r.t.Helper()
	r.wantVersion(version)
	got := r.kubectl("get", "configmap/blog", "--output=jsonpath={.data.message} {.data.version}")
	if got, _, _ = strings.Cut(got, "+"); got != message+" "+version {
		r.t.Fatalf("Helm has rendered %q, want %s %s", got, message, version)
	}
}

func (r recoveryTenant) wantField(object, path, want string) {
	r.t.Helper()
	if got := r.kubectl("get", object, "--output=jsonpath="+path); got != want {
		r.t.Errorf("%s of %s is %q, want %q", path, object, got, want)
	}
}

// loseNamespace deletes the namespace, waits until the administrator finds a point of it among the lost ones, and returns its UID.
func (r recoveryTenant) loseNamespace(point string) string {
	r.t.Helper()
	uid := r.kubectl("get", "namespace", r.namespace, "--output=jsonpath={.metadata.uid}")
	r.remove(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}})
	r.awaitPoint(cluster.SystemNamespace, point)
	return uid
}

func (r recoveryTenant) awaitPoint(namespace, name string) {
	r.t.Helper()
	point := &opsv1alpha1.RestorePoint{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	r.AwaitCondition(r.t, point, opsv1alpha1.ConditionRestorable, metav1.ConditionTrue, "")
}

// rebind gives the owner their role in a namespace that was created again.
func (r recoveryTenant) rebind() {
	r.t.Helper()
	r.Bind(r.t, r.namespace, r.owner.Name, "admin")
	r.Eventually(r.t, func() error {
		if _, err := r.owner.Clientset.OpsV1alpha1().RestorePoints(r.namespace).List(r.t.Context(), metav1.ListOptions{}); err != nil {
			return fmt.Errorf("the owner is still refused: %w", err)
		}
		return nil
	})
}
