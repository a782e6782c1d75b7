//go:build e2e

package e2e

import (
	"strings"
	"testing"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func keepData(spec *appsv1alpha1.ApplicationInstanceSpec) {
	spec.DeletionPolicy = appsv1alpha1.DeletionPolicyKeepData
}

func TestUpgradesDeleteNoClaim(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	a.install("statefulSet: {enabled: true, replicas: 2, retention: {whenScaled: Delete, whenDeleted: Delete}}")
	a.write("first", awkwardWeb, "pod/blog-db-0", "pod/blog-db-1")

	a.patch("{values: {inline: {claims: {existingClaim: blog-data}, statefulSet: {replicas: 1}, rollout: second}}}")
	a.awaitWell()
	a.awaitReason("Warning", "ClaimNotInRelease", "claim blog-data")
	a.wantRead("first", awkwardWeb)

	a.patch("{values: {inline: {statefulSet: {enabled: false}}}}")
	a.awaitReason("Warning", "ClaimNotInRelease", "claim blog-data", "claim data-blog-db-0", "claim data-blog-db-1")
	a.wantObjects("statefulsets")

	a.patch("{values: {inline: {claims: {existingClaim: ''}, statefulSet: {enabled: true, replicas: 2}}}}")
	a.awaitWell()
	a.wantNoWarning()
	a.wantNoneDeleted()
	a.wantRead("first", awkwardWeb, "pod/blog-db-0", "pod/blog-db-1")

	// What keeps them through upgrades doesn't keep them from a deletion that was asked for.
	a.remove(a.blog())
	a.wantObjects("persistentvolumeclaims")
}

func TestKeepDataAndInstallAgain(t *testing.T) {
	t.Parallel()
	for name, values := range map[string]string{
		"generated passwords": "passwords: {lookup: true, random: true, hook: true}",
		"immutable Secrets":   "passwords: {lookup: true, random: true, immutable: true}",
		"a hook's claim":      "hooks: {claim: true}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAwkwardTenant(t)
			values := "{statefulSet: {enabled: true, retention: {whenDeleted: Delete}}, " + values + "}"
			a.install(values, keepData)
			a.write("first", awkwardWeb, awkwardDatabase)
			kept := func() string {
				return a.kubectl("get", "persistentvolumeclaims", "--output=jsonpath={.items[*].metadata.uid}") +
					a.kubectl("get", "secrets", "--selector=!owner,!apps.vworkspace.io/guards-secret-of", "--output=jsonpath={.items[*].data}")
			}
			before := kept()

			a.remove(a.blog())
			a.wantObjects("deployments,statefulsets,pods,services,helmreleases,ocirepositories")
			if records := a.kubectl("get", "secrets", "--selector=owner=helm", "--output=name"); records != "" || kept() != before {
				t.Fatalf("the uninstall has left %q, and %s of %s", records, kept(), before)
			}

			a.install(values, keepData)
			a.wantRead("first", awkwardWeb, awkwardDatabase)
			a.wantNoWarning()
			a.wantNoneDeleted()
			if after := kept(); after != before {
				t.Errorf("it runs on %s, want %s", after, before)
			}
		})
	}
}

func TestInstallWithOtherValuesNamesTheSecretThatItOverwrites(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	a.install("passwords: {random: true}", keepData)
	password := func(secret string) string { return a.kubectl("get", secret, "--output=jsonpath={.data.password}") }
	first := password("secret/blog-random")
	a.remove(a.blog())

	a.create("{passwords: {random: true}, message: other}", keepData, func(spec *appsv1alpha1.ApplicationInstanceSpec) {
		spec.Release.Wait = new(false)
	})
	a.awaitReason("Warning", "SecretOverwritten", "Secret blog-random", "password", "blog-random-kept-")
	saved := strings.TrimSpace(a.kubectl("get", "secrets", "--selector=apps.vworkspace.io/guards-secret-of", "--output=name"))
	if password(saved) != first || password("secret/blog-random") == first {
		t.Fatal("the copy should have the first password, and the Secret another")
	}

	// Deleting the instance and creating it again settles nothing.
	a.remove(a.blog())
	a.create("{passwords: {random: true}, message: other}")
	a.awaitReason("Warning", "SecretOverwritten", strings.TrimPrefix(saved, "secret/"))

	a.kubectl("annotate", saved, "apps.vworkspace.io/hold=true")
	a.awaitWell()
	if password("secret/blog-random") != first {
		t.Error("the first password was not put back")
	}
}
