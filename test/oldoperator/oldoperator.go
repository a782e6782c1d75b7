// Package oldoperator leaves a cluster as the CRD-based operator does. It is a stand-in: the
// objects follow that operator's source, and the operator itself doesn't run.
package oldoperator

import (
	"context"
	_ "embed" // The manifests.
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	// Namespace holds the instances "blog" and "wiki", and their Operations.
	Namespace = "team"
	// InstallNow is in what the move prints when it waits for the API server.
	InstallNow = "Install the vWorkspace chart now"

	succeeded = `"finishedAt": "2026-05-28T10:00:00Z", "conditions": [` +
		`{"type": "Succeeded", "status": "True", "reason": "EngineCompleted", "message": "", "lastTransitionTime": "2026-05-28T10:00:00Z"}]`
)

var (
	//go:embed crds.yaml
	crds string
	//go:embed objects.yaml
	objects string
	//go:embed release.yaml
	release string
	//go:embed operator.yaml
	operator string
)

// Site is a cluster that has the operator's objects, and neither of our programs yet.
type Site struct {
	*harness.Env
	// Saved is the move's --dir.
	Saved string
	// Manifests are the objects as the control plane applied them.
	Manifests string

	program, repository string
}

// Start returns once both instances' releases run, with values given in one line of YAML.
func Start(t *testing.T, options cluster.Options, values string) *Site {
	t.Helper()
	options.Without = []string{cluster.APIServer, cluster.Controller}
	env := harness.Start(t, options)
	program, err := env.Tools.Own(t.Context(), tools.Source{Name: cluster.APIServer, Package: "./cmd/apiserver"})
	harness.Must(t, err)
	repository := env.HelmRepository(t).Push(t, env.Chart(t, cluster.SampleChart, cluster.SampleVersion))
	fill := func(manifests string, pairs ...string) string {
		return strings.NewReplacer(append(pairs, "$VALUES", values, "$REPOSITORY", repository.URL, "$SUCCEEDED", succeeded)...).Replace(manifests)
	}
	s := &Site{Env: env, Saved: filepath.Join(t.TempDir(), "move"), Manifests: fill(objects), program: program, repository: repository.URL}
	get := func(object, path string) string {
		return s.Kubectl(t, "get", object, "--namespace", Namespace, "--output", "jsonpath={.metadata."+path+"}")
	}

	harness.Must(t, s.Apply(t.Context(), crds))
	s.Eventually(t, func() error {
		return s.TryKubectl(t, s.Manifests, "apply", "--server-side", "--field-manager=control-plane", "-f", "-").Err
	})
	for _, object := range []string{"cluster/prod", "operation/backup", "operation/orphaned", "operation/running"} {
		s.Kubectl(t, "patch", object, "--namespace", Namespace, "--subresource=status", "--type=merge", "--patch", `{"status": `+get(object, "annotations.status")+"}")
	}
	made := []string{fill(operator, "$UID", get("operation/running", "uid"))}
	for _, name := range []string{"blog", "wiki"} {
		made = append(made, fill(release, "$NAME", name, "$UID", get("applicationinstance/"+name, "uid")))
	}
	harness.Must(t, s.TryKubectl(t, strings.Join(made, "---\n"), "create", "--field-manager=manager", "-f", "-").Err)
	for _, name := range []string{"blog", "wiki"} {
		s.AwaitCondition(t, &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}, "Ready", metav1.ConditionTrue, "")
	}
	return s
}

// Move runs move-from-crds and returns all that it printed. It is killed when ctx ends, or once it waits for the installation.
func (s *Site) Move(ctx context.Context, t *testing.T, args ...string) (string, error) {
	t.Helper()
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	out := &output{kill: kill}
	args = slices.Concat([]string{"move-from-crds", "--dir", s.Saved, "--wait=2m", "--kubeconfig", s.KubeconfigPath()}, args)
	err := process.Command{Path: s.program, Args: args}.Run(ctx, out, out)
	return out.text.String(), err
}

type output struct {
	text strings.Builder
	kill func()
}

func (o *output) Write(p []byte) (int, error) {
	o.text.Write(p)
	if strings.Contains(o.text.String(), InstallNow) {
		o.kill()
	}
	return len(p), nil
}

// Install starts our two programs.
func (s *Site) Install(t *testing.T) {
	t.Helper()
	harness.Must(t, s.Add(t.Context(), cluster.APIServer, cluster.Controller))
}

// AllowRepository lets instances use the tests' repository, which speaks plain HTTP. The Cluster must be loaded.
func (s *Site) AllowRepository(t *testing.T) {
	t.Helper()
	s.Kubectl(t, "patch", "clusters.ops.vworkspace.io/prod", "--type=merge", "--patch", fmt.Sprintf(`{"spec": {"chartSources": {"insecure": [%q]}}}`, s.repository))
}

// AwaitTakeOver waits until "blog" is Ready under our controller, and "wiki" is held.
func (s *Site) AwaitTakeOver(t *testing.T) {
	t.Helper()
	for name, condition := range map[string]string{"blog": appsv1alpha1.ConditionReady, "wiki": appsv1alpha1.ConditionSuspended} {
		s.AwaitCondition(t, &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}, condition, metav1.ConditionTrue, "")
	}
}

// Running lists, with their UIDs, the HelmReleases, Helm's record of each revision, and the releases' Services and Pods.
func (s *Site) Running(t *testing.T) []string {
	t.Helper()
	return strings.Fields(s.Kubectl(t, "get", "helmreleases,secrets,services,pods", "--namespace", Namespace, "--output",
		`jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.uid}/{.metadata.deletionTimestamp}{.status.containerStatuses[*].containerID} {end}`))
}
