//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// The workloads and claims of chart notes, as instance blog.
const (
	blogWeb      = "deployment/blog"
	blogDB       = "statefulset/blog-db"
	blogWebClaim = "blog-files"
	blogDBClaim  = "data-blog-db-0"
)

// dataTenant is a namespace whose instances have volumes, and one engine to back them up with.
type dataTenant struct {
	podTenant
	engine opsv1alpha1.OperationEngine
}

// newDataTenant enforces the restricted Pod Security level, which restored Pods must meet too.
func newDataTenant(t *testing.T, engine opsv1alpha1.OperationEngine) dataTenant {
	return dataTenant{newPodTenant(t, labels.Set{"pod-security.kubernetes.io/enforce": "restricted"}), engine}
}

func (d dataTenant) kubectl(args ...string) string {
	d.t.Helper()
	return d.Kubectl(d.t, append([]string{"--namespace", d.namespace}, args...)...)
}

func (d dataTenant) capabilities() map[string]string {
	return map[string]string{"ops.vworkspace.io/backup": string(d.engine), "ops.vworkspace.io/restore": string(d.engine)}
}

// pushChart pushes a version of chart notes to the tenant's own repository, and returns its URL.
func (d dataTenant) pushChart(version string) string {
	d.t.Helper()
	url := d.ChartRegistry() + "/" + d.namespace
	d.Helm(d.t, "push", "--plain-http", string(d.Chart(d.t, "notes", version)), url)
	return url
}

// notes returns an instance of chart notes, with values in YAML. It isn't created yet.
func (d dataTenant) notes(name, url, values string) *appsv1alpha1.ApplicationInstance {
	d.t.Helper()
	instance := d.Instance(d.namespace, name)
	instance.Annotations = d.capabilities()
	instance.Spec.AppRef.CatalogID, instance.Spec.Chart.Name, instance.Spec.Chart.URL = "notes", "notes", url
	instance.Spec.Values.Inline = podruntest.Raw(d.t, fmt.Sprintf("{image: %q, %s}", node.ShellImage, values))
	return instance
}

// install installs chart notes under each name, with values in YAML, and waits until all are Ready.
func (d dataTenant) install(values string, names ...string) {
	d.t.Helper()
	url := d.pushChart("1.0.0")
	for _, name := range names {
		d.Create(d.t, d.notes(name, url, values))
	}
	for _, name := range names {
		d.AwaitCondition(d.t, d.Instance(d.namespace, name), "Ready", metav1.ConditionTrue, "")
	}
}

// placeholder creates instance blog without a release.
func (d dataTenant) placeholder() {
	d.t.Helper()
	d.Create(d.t, &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.namespace, Name: "blog", Annotations: d.capabilities()},
		Spec:       appsv1alpha1.ApplicationInstanceSpec{AppRef: appsv1alpha1.AppReference{CatalogID: "notes"}, Mode: appsv1alpha1.ModePlaceholder},
	})
}

// exec runs a script in a workload's Pod, once it has one that runs.
func (d dataTenant) exec(workload, script string) (output string) {
	d.t.Helper()
	d.Eventually(d.t, func() error {
		result := d.TryKubectl(d.t, "", "--namespace", d.namespace, "exec", workload, "--container", "main", "--", "sh", "-ec", script)
		output = result.Stdout
		return result.Err
	})
	return output
}

// write has each workload keep a text, with its own name, in a file that only its user can read.
func (d dataTenant) write(text string, workloads ...string) {
	d.t.Helper()
	for _, workload := range workloads {
		d.exec(workload, fmt.Sprintf("umask 077; printf '%s of %s' > /data/note", text, workload))
	}
}

const readNote = "cat /data/note 2>&1 || true"

func (d dataTenant) wantRead(text string, workloads ...string) {
	d.t.Helper()
	for _, workload := range workloads {
		if got, want := d.exec(workload, readNote), text+" of "+workload; got != want {
			d.t.Fatalf("read %q, want %q", got, want)
		}
	}
}

func (d dataTenant) wantInClaim(claim, want string) {
	d.t.Helper()
	if got := d.Shell(d.t, d.namespace, claim, readNote); got != want {
		d.t.Fatalf("claim %s holds %q, want %q", claim, got, want)
	}
}

func (d dataTenant) suspend(suspended bool) {
	d.t.Helper()
	d.kubectl("patch", "applicationinstance/blog", "--type=merge", fmt.Sprintf(`--patch={"spec":{"suspend":%t}}`, suspended))
}

func (d dataTenant) scale(replicas int, workloads ...string) {
	d.t.Helper()
	d.kubectl(append([]string{"scale", fmt.Sprint("--replicas=", replicas)}, workloads...)...)
}

func (d dataTenant) volumesOf(claims ...string) (volumes []string) {
	d.t.Helper()
	for _, name := range claims {
		claim := d.Claim(d.namespace, name)
		harness.Must(d.t, d.Client.Get(d.t.Context(), client.ObjectKeyFromObject(claim), claim))
		volumes = append(volumes, claim.Spec.VolumeName)
	}
	return volumes
}

// lose deletes claims that no workload uses any more, and waits until their volumes are gone too.
func (d dataTenant) lose(claims ...string) {
	d.t.Helper()
	for _, name := range claims {
		volume := d.volumesOf(name)[0]
		harness.Must(d.t, d.Client.Delete(d.t.Context(), d.Claim(d.namespace, name)))
		d.AwaitGone(d.t, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}})
	}
}

// named returns an Operation on blog, with parameters in YAML. It isn't created yet.
func (d dataTenant) named(name string, operationType opsv1alpha1.OperationType, parameters string) *opsv1alpha1.Operation {
	op := d.operation(operationType, "{"+parameters+"}")
	op.Name, op.Spec.Engine = name, d.engine
	return op
}

func (d dataTenant) backup(name, parameters string) *opsv1alpha1.Operation {
	d.t.Helper()
	return d.submit(d.named(name, opsv1alpha1.TypeBackup, parameters))
}

func (d dataTenant) restore(parameters string) *opsv1alpha1.Operation {
	d.t.Helper()
	return d.submit(d.named("", opsv1alpha1.TypeRestore, parameters))
}

func (d dataTenant) upgradeTo(version, guard string) *opsv1alpha1.Operation {
	d.t.Helper()
	d.pushChart(version)
	d.kubectl("annotate", "--overwrite", "applicationinstance/blog", "ops.vworkspace.io/upgrade=helm")
	return d.submit(d.operation(opsv1alpha1.TypeUpgrade, fmt.Sprintf("{targetVersion: %s, %s}", version, guard)))
}

func (d dataTenant) wantVersion(version string) {
	d.t.Helper()
	instance := d.Instance(d.namespace, "blog")
	d.AwaitCondition(d.t, instance, "Ready", metav1.ConditionTrue, "")
	if instance.Spec.Chart.Version != version || instance.Status.DeployedVersion != version {
		d.t.Fatalf("asked for %s and running %s, want %s", instance.Spec.Chart.Version, instance.Status.DeployedVersion, version)
	}
}

// submitExample creates the Operation of a shipped example.
func (d dataTenant) submitExample(name string) *opsv1alpha1.Operation {
	d.t.Helper()
	op := &opsv1alpha1.Operation{}
	harness.Must(d.t, yaml.UnmarshalStrict([]byte(d.example(name)), op))
	op.Namespace = d.namespace
	return d.submit(op)
}

// ends waits until an Operation has ended as "Phase/Reason", with nothing more or with ": " and a part of the message.
func (d dataTenant) ends(op *opsv1alpha1.Operation, want string) *opsv1alpha1.Operation {
	d.t.Helper()
	// Patience begins anew with any news of the work or its children: there can be many steps, and Velero has a queue.
	for seen := sets.New[string](); !op.Status.Phase.Terminal(); {
		d.Await(d.t, op, func() error {
			var all opsv1alpha1.OperationList
			harness.Must(d.t, d.Client.List(d.t.Context(), &all, client.InNamespace(d.namespace)))
			before := seen.Len()
			for _, one := range all.Items {
				seen.Insert(one.Name + ptr.Deref(meta.FindStatusCondition(one.Status.Conditions, opsv1alpha1.ConditionRunning), metav1.Condition{}).Message)
			}
			seen.Insert(d.newsOfTheLine(all.Items)...)
			if !op.Status.Phase.Terminal() && seen.Len() == before {
				return fmt.Errorf("it is %s", op.Status.Phase)
			}
			return nil
		})
	}
	got := meta.FindStatusCondition(op.Status.Conditions, string(op.Status.Phase))
	d.t.Logf("%s: %s/%s: %s", op.Name, got.Type, got.Reason, got.Message)
	if verdict, part, _ := strings.Cut(want, ": "); got.Type+"/"+got.Reason != verdict || !strings.Contains(got.Message, part) {
		d.t.Fatalf("want %s", want)
	}
	return op
}

func (d dataTenant) remove(object client.Object) {
	d.t.Helper()
	harness.Must(d.t, d.Client.Delete(d.t.Context(), object))
	d.AwaitGone(d.t, object)
}
