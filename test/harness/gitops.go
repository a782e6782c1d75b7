package harness

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const gitOpsPeriod = 300 * time.Millisecond

// GitOps keeps an instance as a GitOps tool does: it applies its manifest again and again, server-side and with force.
type GitOps struct {
	t    testing.TB
	user *User

	mutex    sync.Mutex
	manifest *appsv1alpha1.ApplicationInstance
	// generation is the instance's after the last commit.
	generation int64
}

// StartGitOps creates an instance, and keeps it until the test ends. The test fails
// if an apply is refused, or if anything but a commit changes the spec.
func (u *User) StartGitOps(t testing.TB, instance *appsv1alpha1.ApplicationInstance) *GitOps {
	t.Helper()
	g := u.ApplyAsGitOps(t, instance)
	var loop sync.WaitGroup
	loop.Go(func() { wait.UntilWithContext(t.Context(), g.sync, gitOpsPeriod) })
	t.Cleanup(loop.Wait)
	return g
}

// ApplyAsGitOps creates an instance as a GitOps tool does, but applies it again only at a commit.
func (u *User) ApplyAsGitOps(t testing.TB, instance *appsv1alpha1.ApplicationInstance) *GitOps {
	t.Helper()
	g := &GitOps{t: t, user: u, manifest: instance.DeepCopy()}
	g.Commit(func(*appsv1alpha1.ApplicationInstance) {})
	return g
}

// Commit changes the manifest, and applies it.
func (g *GitOps) Commit(change func(*appsv1alpha1.ApplicationInstance)) {
	g.t.Helper()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	change(g.manifest)
	stored, err := g.apply(g.t.Context())
	Must(g.t, err)
	g.generation = stored.Generation
}

// CommitVersion commits a chart version.
func (g *GitOps) CommitVersion(version string) {
	g.t.Helper()
	g.Commit(func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Chart.Version = version })
}

func (g *GitOps) sync(ctx context.Context) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	switch stored, err := g.apply(ctx); {
	case ctx.Err() != nil || g.t.Failed():
	case err != nil:
		g.t.Errorf("applying the same manifest again: %v", err)
	case stored.Generation != g.generation:
		g.t.Errorf("something fights Git over the spec: its generation has gone from %d to %d", g.generation, stored.Generation)
	}
}

func (g *GitOps) apply(ctx context.Context) (*appsv1alpha1.ApplicationInstance, error) {
	body, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta                    `json:"metadata"`
		Spec     appsv1alpha1.ApplicationInstanceSpec `json:"spec"`
	}{
		metav1.TypeMeta{APIVersion: appsv1alpha1.SchemeGroupVersion.String(), Kind: "ApplicationInstance"},
		g.manifest.ObjectMeta, g.manifest.Spec,
	})
	if err != nil {
		return nil, err
	}
	stored := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: g.manifest.Namespace, Name: g.manifest.Name}}
	asFlux := client.FieldOwner("kustomize-controller")
	return stored, g.user.Client.Patch(ctx, stored, client.RawPatch(types.ApplyPatchType, body), asFlux, client.ForceOwnership)
}
