package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const storeRestored = "Blocked=True/StoreRestored"

// Each step needs the whole cluster, and goes on from the one before.
func TestStoreGoesBackInTime(t *testing.T) {
	t.Parallel()
	env := newStoreSite(t).Env
	for _, step := range []struct {
		name string
		run  func(storeSite)
	}{
		{"an empty store's releases are reported", storeSite.losesStore},
		{"an older instance changes nothing", storeSite.blocksOlderInstances},
		{"a new tenant gets nothing of the former", storeSite.keepsTenantsApart},
		{"a namespace that is forced away leaves nothing to the next", storeSite.outlivesNamespace},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(storeSite{env, t}) })
	}
}

func (a *app) sayNew() *app {
	a.t.Helper()
	return a.edit(func() { a.inline(`{"message":"new"}`) })
}

func (a *app) awaitUnmarked() {
	a.t.Helper()
	a.env.Eventually(a.t, func() error {
		if a.refresh(); a.Annotations[policy.StoreRestoredAnnotation] != "" {
			return fmt.Errorf("%s is still marked", a.Name)
		}
		return nil
	})
}

func (a *app) orphan() {
	a.t.Helper()
	a.edit(func() { a.Spec.DeletionPolicy = appsv1alpha1.DeletionPolicyOrphan }).remove()
}

func (s storeSite) losesStore() {
	lost := appIn(s.t, s.Env).create()
	orphaned, retaken := lost.sibling("orphaned").create(), lost.sibling("retaken").create()
	lost.ready()
	orphaned.ready().orphan()
	retaken.ready().orphan()
	retaken = lost.sibling("retaken").create().ready()
	retaken.awaitRelease("that it is no orphan any more", func(release *helmv2.HelmRelease) bool {
		return release.Annotations[policy.OrphanedAnnotation] == ""
	})

	s.StopComponent(s.t, cluster.APIServer)
	s.StopComponent(s.t, cluster.Controller)
	harness.Must(s.t, os.RemoveAll(s.Path("data", cluster.APIServer)))
	s.StartComponent(s.t, cluster.APIServer)
	s.StartComponent(s.t, cluster.Controller)
	s.awaitReleasesWithoutInstance(lost.Namespace, "app", "retaken")
	report := s.check()
	harness.WantText(s.t, report, "Release "+lost.Namespace+"/app has no ApplicationInstance", "Release "+lost.Namespace+"/retaken")
	lost.equal("the orphan is listed", strings.Contains(report, "/orphaned has no"), false)

	lost.equal("revision", lost.sibling("app").create().ready().revision(), 1)
	s.awaitReleasesWithoutInstance(lost.Namespace, "retaken")
	lost.kubectl("annotate", "helmrelease", "retaken", policy.OrphanedAnnotation+"=true")
	s.awaitReleasesWithoutInstance(lost.Namespace)
}

func (s storeSite) blocksOlderInstances() {
	const old = `{"message":"old"}`
	same := appIn(s.t, s.Env).inline(old).create()
	named := func(name string) *app { return same.sibling(name).inline(old).create() }
	applied, accepted, dropped := named("applied"), named("accepted"), named("dropped")
	deleted, orphaned, reborn := named("deleted"), named("orphaned"), named("reborn")
	for _, a := range []*app{same, applied, accepted, dropped, deleted, orphaned, reborn} {
		a.ready()
	}
	s.StopComponent(s.t, cluster.Controller)
	harness.Must(s.t, s.Client.Delete(s.t.Context(), reborn.ApplicationInstance))
	saved := s.save()
	s.StartComponent(s.t, cluster.Controller)

	changed := []*app{applied.sayNew(), accepted.sayNew(), dropped.sayNew()}
	deleted.remove()
	orphaned.orphan()
	s.AwaitGone(s.t, reborn.ApplicationInstance)
	rebornUID := named("reborn").ready().release().UID
	for _, a := range changed {
		a.ready()
	}

	s.restore(saved)
	// This is no decision, though it brings the generation up to the one that the release has seen.
	applied.edit(func() { applied.Spec.DeletionProtection = true })
	s.StartComponent(s.t, cluster.Controller)
	same.awaitUnmarked()
	same.equal("revision of what has not changed", same.ready().revision(), 1)
	for _, a := range changed {
		a.expect(storeRestored, "another spec").expect("Ready=False/StoreRestored")
		a.equal("values of "+a.Name, string(a.release().Spec.Values.Raw), `{"message":"new"}`)
	}
	deleted.expect(storeRestored, "has no release").absent("helmrelease/deleted", "ocirepository/deleted-source")
	orphaned.expect(storeRestored, "Orphan")
	s.AwaitGone(s.t, reborn.ApplicationInstance)
	reborn.equal("the newer release", []any{reborn.release().UID, reborn.release().DeletionTimestamp}, []any{rebornUID, (*metav1.Time)(nil)})
	report := s.check()
	for _, name := range []string{"applied", "accepted", "dropped", "deleted", "orphaned"} {
		harness.WantText(s.t, report, "Instance "+same.Namespace+"/"+name+" is Blocked")
	}
	same.equal("the unchanged instance is listed", strings.Contains(report, "Instance "+same.Namespace+"/app "), false)

	applied.sayNew().ready().awaitUnmarked()
	applied.equal("revision after the current manifest", applied.revision(), 2)
	for _, a := range []*app{accepted, deleted, orphaned} {
		a.kubectl("annotate", "--overwrite", "applicationinstance", a.Name, "apps.vworkspace.io/store-restored=accepted")
		a.awaitShown("old").ready().awaitUnmarked()
	}
	dropped.remove()
	dropped.equal("a release after its outdated instance's deletion", dropped.release().DeletionTimestamp, (*metav1.Time)(nil))
}
