package keptdata

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const manifest = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: password}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: spared, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: example.test/v1, kind: Database, metadata: {name: pg, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: plain}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: tidy}
spec: {volumeClaimTemplates: [{metadata: {name: data}}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}
`

var (
	ofDatabase = []metav1.OwnerReference{{APIVersion: "example.test/v1", Kind: "Database", Name: "pg", UID: "pg"}}
	ofSet      = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "tidy", UID: "tidy"}}
)

func newRelease(t *testing.T) Release {
	t.Helper()
	objects, err := helmstore.Release{Manifest: manifest, Hooks: []helmstore.Hook{{Kind: "Secret", Name: "hook"}}}.Objects()
	must(t, err)
	return Release{Name: "web", Namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", UID: "team"}}, Objects: objects}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// object returns metadata with annotations, given as keys and values in turn.
func object(name string, annotations ...string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: "team", Name: name}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&object, pair[0], pair[1])
	}
	return object
}

func byHelm(name string, annotations ...string) metav1.ObjectMeta {
	return object(name, append(annotations, helmstore.ReleaseNameAnnotation, "web", helmstore.ReleaseNamespaceAnnotation, "team")...)
}

func TestProtect(t *testing.T) {
	const policy, claimOf = helmstore.ResourcePolicyAnnotation, appsv1alpha1.ClaimOfAnnotation
	for name, c := range map[string]struct {
		claim metav1.ObjectMeta
		want  string
	}{
		"Helm's":                     {byHelm("data"), "web keep Deleted"},
		"kept by the chart":          {byHelm("kept", policy, "keep"), "web keep Kept"},
		"with another policy":        {byHelm("data", policy, "delete"), "web keep Deleted"},
		"dropped":                    {byHelm("old", policy, "keep", claimOf, "web"), "web keep Kept dropped"},
		"dropped, and let go":        {byHelm("old", policy, "keep"), "keep"},
		"of a revision not yet seen": {byHelm("new"), "web keep Kept dropped"},
		"in the way of the chart's":  {object("data"), ""},
		"someone's own":              {object("existing"), ""},
		"a StatefulSet's":            {object("data-plain-0"), "web Kept"},
		"to go with its StatefulSet": {metav1.ObjectMeta{Name: "data-tidy-0", OwnerReferences: ofSet}, "web Deleted pinned"},
		"scaled away":                {object("data-tidy-12"), "web Kept pinned"},
		"another release's":          {object("data-plain-0", claimOf, "other"), "other"},
		"an operator's":              {metav1.ObjectMeta{Name: "pg-1", OwnerReferences: ofDatabase}, "web Kept pinned"},
	} {
		release, claim := newRelease(t), &c.claim
		release.Protect(claim)
		got := []string{claim.Annotations[claimOf], claim.Annotations[policy], claim.Annotations[appsv1alpha1.OnUninstallAnnotation]}
		if release.pinned(claim) {
			got = append(got, "pinned")
		}
		if release.Dropped(claim) {
			got = append(got, "dropped")
		}
		if got := strings.Join(strings.Fields(strings.Join(got, " ")), " "); got != c.want {
			t.Errorf("a claim that is %s: got %q, want %q", name, got, c.want)
		}
		once := claim.DeepCopy()
		if release.Protect(claim); !equality.Semantic.DeepEqual(once, claim) {
			t.Errorf("a claim that is %s would be written again and again", name)
		}
		if release.Unprotect(claim); release.pinned(claim) != strings.Contains(c.want, "Kept pinned") {
			t.Errorf("a claim that is %s: for an uninstall it has the owners %v", name, claim.OwnerReferences)
		}
	}
}

func TestDeleteAllButData(t *testing.T) {
	stay := []client.Object{
		&corev1.PersistentVolumeClaim{ObjectMeta: byHelm("data")}, &corev1.Secret{ObjectMeta: byHelm("password")},
		&corev1.ConfigMap{ObjectMeta: object("taken")}, &corev1.ConfigMap{ObjectMeta: byHelm("spared")},
	}
	store := fake.NewClientBuilder().WithObjects(stay...).
		WithObjects(&corev1.ConfigMap{ObjectMeta: byHelm("settings")}, &appsv1.StatefulSet{ObjectMeta: byHelm("plain")}).Build()
	release := newRelease(t)
	for _, want := range [][]string{{"StatefulSet plain", "ConfigMap settings"}, nil} {
		if awaited, err := release.DeleteAllButData(t.Context(), store, release.Objects); err != nil || !slices.Equal(awaited, want) {
			t.Errorf("got %v and %v, want %v", awaited, err, want)
		}
	}
	for _, object := range stay {
		must(t, store.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	}
}

func TestWhichClaimsAreKeptData(t *testing.T) {
	release := newRelease(t)
	instance := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{UID: "uid"}}
	instance.Spec.Release = &appsv1alpha1.ReleaseSpec{Name: release.Name}
	restore := func(claim metav1.Object) { MarkRestoredClaim(claim, instance) }
	remove := func(claim metav1.Object) { claim.SetDeletionTimestamp(&metav1.Time{}) }
	type changes = []func(metav1.Object)
	for name, c := range map[string]struct {
		claim   metav1.ObjectMeta
		changes changes
		isKept  bool
	}{
		"left by KeepData":               {object("data-plain-0"), changes{release.Protect, release.Leave}, true},
		"left by plain Helm":             {byHelm("kept"), nil, true},
		"nobody's":                       {object("data-plain-0"), nil, false},
		"another release's":              {object("data", appsv1alpha1.ClaimOfAnnotation, "other"), nil, false},
		"left by Delete":                 {object("data-plain-0"), changes{release.Protect, release.MarkLeftover}, false},
		"left before it had a mark":      {byHelm("kept"), changes{release.MarkLeftover}, false},
		"left, and installed over":       {object("data-plain-0"), changes{release.MarkLeftover, release.Protect}, true},
		"restored":                       {byHelm("data"), changes{restore}, false},
		"restored, and installed over":   {object("data-plain-0"), changes{restore, release.Protect}, true},
		"restored over a leftover, kept": {object("data-plain-0"), changes{release.MarkLeftover, restore, KeepRestoredClaim}, true},
		"being deleted":                  {byHelm("data"), changes{remove}, false},
	} {
		claim := corev1.PersistentVolumeClaim{ObjectMeta: c.claim, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "volume"}}
		for _, change := range c.changes {
			change(&claim)
		}
		neverBound := corev1.PersistentVolumeClaim{ObjectMeta: byHelm("empty")}
		if kept := KeptClaims(release.Name, []corev1.PersistentVolumeClaim{claim, neverBound}); (len(kept) == 1) != c.isKept {
			t.Errorf("%s: the kept claims are %q", name, kept)
		}
	}
	others := object("data-plain-0", appsv1alpha1.ClaimOfAnnotation, "other")
	if release.MarkLeftover(&others); len(others.Annotations) != 1 {
		t.Errorf("another release's claim has been marked: %v", others.Annotations)
	}
}
