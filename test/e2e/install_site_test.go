//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	// installNamespace is not the usual one, which the plain manifests cover.
	installNamespace = "platform"
	installVersion   = "v0.0.1"
	installImage     = "registry.test/vworkspace"
	installMessage   = "only for the tenant's eyes"
)

// installSite is a cluster with a node and Flux, and nothing of ours.
type installSite struct {
	*harness.Env
	dist string
	// instance runs from the first step to the last, in the Pods that workload lists.
	instance *appsv1alpha1.ApplicationInstance
	workload string
}

func newInstallSite(t *testing.T) *installSite {
	for _, engine := range []string{"NODE_ARGO", "NODE_VELERO", "NODE_VOLSYNC"} {
		t.Setenv(engine, "0")
	}
	s := &installSite{dist: t.TempDir()}
	root, err := tools.Root()
	harness.Must(t, err)
	_, _, err = process.Command{Path: "make", Dir: root, Args: []string{
		"dist", "DIST_DIR=" + s.dist, "VERSION=" + installVersion, "IMAGE=" + installImage, "PLATFORMS=linux/" + runtime.GOARCH,
	}}.Output(t.Context())
	harness.Must(t, err)
	_, _, err = process.Command{Path: "sha256sum", Dir: s.dist, Args: []string{"--check", "checksums.txt"}}.Output(t.Context())
	harness.Must(t, err)

	s.Env = harness.Start(t, cluster.Options{Node: true, Without: []string{cluster.APIServer, cluster.Controller}})
	s.LoadImageArchive(t, filepath.Join(s.dist, "vworkspace_"+installVersion+"_image.tar"))
	s.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: installNamespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}})
	return s
}

func (s *installSite) artifact(path string) string {
	return filepath.Join(s.Tools.Root, "artifacts", path)
}

func (s *installSite) haValues() string { return "--values=" + s.artifact("chart/values-ha.yaml") }

// tryHelm installs or upgrades the packaged chart.
func (s *installSite) tryHelm(t *testing.T, verb string, args ...string) error {
	chart := filepath.Join(s.dist, "vworkspace-"+strings.TrimPrefix(installVersion, "v")+".tgz")
	return s.Run(t, s.HelmCommand(append([]string{verb, "vworkspace", chart, "--namespace", installNamespace, "--wait", "--timeout=5m"}, args...)...)).Err
}

func (s *installSite) uninstall(t *testing.T) {
	t.Helper()
	s.Helm(t, "uninstall", "vworkspace", "--namespace", installNamespace, "--wait")
	s.awaitNoAPIService(t)
	// Without its RBAC the controller can't give the Lease up, and the next would wait it out.
	s.Kubectl(t, "delete", "lease", "vworkspace-controller", "--namespace", installNamespace, "--ignore-not-found")
}

func (s *installSite) awaitNoAPIService(t *testing.T) {
	t.Helper()
	s.Eventually(t, func() error {
		if names := s.Kubectl(t, "get", "apiservices", "--output=name"); strings.Contains(names, "vworkspace") {
			return fmt.Errorf("an APIService is left:\n%s", names)
		}
		return nil
	})
}

// deploy has an administrator of a new namespace install an application.
func (s *installSite) deploy(t *testing.T, namespace string) *appsv1alpha1.ApplicationInstance {
	t.Helper()
	s.Create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue},
	}})
	instance := s.Instance(namespace, "app")
	instance.Spec.Values.Inline.Raw = fmt.Appendf(nil, `{"message":%q,"workload":{"enabled":%t,"image":%q}}`, installMessage, namespace == "tenant", node.ShellImage)
	s.UserWithRoles(t, namespace, "alice", "admin").Create(t, instance)
	s.AwaitCondition(t, instance, "Ready", metav1.ConditionTrue, "")
	return instance
}

func (s *installSite) upgrade(t *testing.T, instance *appsv1alpha1.ApplicationInstance) {
	t.Helper()
	harness.Must(t, s.Apply(t.Context(), fmt.Sprintf(`
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata: {name: upgrade, namespace: %s}
spec: {targetRef: {name: app}, type: Upgrade, engine: helm, parameters: {targetVersion: %s}}
`, instance.Namespace, cluster.SampleNewVersion)))
	s.Kubectl(t, "wait", "--namespace", instance.Namespace, "operation/upgrade", "--for=condition=Succeeded", "--timeout=3m")
	if got := s.Kubectl(t, "get", "--namespace", instance.Namespace, "configmap/app", "--output=jsonpath={.data.version}"); !strings.HasPrefix(got, cluster.SampleNewVersion) {
		t.Fatalf("the application is at %q", got)
	}
}

func (s *installSite) tenantPods(t *testing.T) string {
	return s.Kubectl(t, "get", "pods", "--namespace=tenant", "--field-selector=status.phase=Running",
		"--output=jsonpath={.items[*].metadata['uid','deletionTimestamp']}{.items[*].status.containerStatuses[*].containerID}")
}

func (s *installSite) checkSameWorkload(t *testing.T) {
	t.Helper()
	if got := s.tenantPods(t); got != s.workload {
		t.Errorf("the application's Pods are %q, and were %q", got, s.workload)
	}
}

// report shows what explains a failed step: our programs' logs are not among the cluster's.
func (s *installSite) report(t *testing.T) {
	commands := [][]string{{"get", "pods,apiservices", "--all-namespaces", "--selector=app.kubernetes.io/name"}, {"get", "events", "--all-namespaces", "--field-selector=type=Warning"}}
	for _, namespace := range []string{installNamespace, cluster.SystemNamespace} {
		commands = append(commands, []string{"logs", "--namespace", namespace, "--selector=app.kubernetes.io/name", "--prefix", "--tail=20", "--ignore-errors"})
	}
	for _, args := range commands {
		result := s.TryKubectl(t, "", args...)
		t.Logf("%s%s", result.Stdout, result.Stderr)
	}
}
