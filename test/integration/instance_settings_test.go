package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux/fluxtest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func (a *app) awaitShard(shard string, objects ...client.Object) {
	a.t.Helper()
	for _, object := range objects {
		a.env.Await(a.t, object, func() error {
			if object.GetLabels()[flux.ShardLabel] != shard {
				return fmt.Errorf("want the shard %q", shard)
			}
			return nil
		})
	}
}

// awaitFluxsLook waits until Flux has been through the HelmRelease as it now is.
func (a *app) awaitFluxsLook(token string) {
	a.t.Helper()
	a.patchRelease(`{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"` + token + `"}}}`)
	a.awaitRelease("has been reconciled", func(r *helmv2.HelmRelease) bool {
		return r.Status.LastHandledReconcileAt == token && r.Status.ObservedGeneration == r.Generation
	})
}

func TestInstanceFollowsItsNamespacesShard(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.Spec.Chart.TrackDigest = new(false)
	failed := a.sibling("failed")
	failed.create().ready().edit(func() { failed.inline(`{"fail":{"apply":true}}`) }).expect("Ready=False/RolledBack")
	version := a.create().ready().ResourceVersion
	objects := []client.Object{
		&helmv2.HelmRelease{ObjectMeta: a.named("app")}, &sourcev1.HelmRepository{ObjectMeta: a.named("app-source")},
		&sourcev1.HelmChart{ObjectMeta: a.named(a.Namespace + "-app")},
		&helmv2.HelmRelease{ObjectMeta: a.named("failed")}, &sourcev1.OCIRepository{ObjectMeta: a.named("failed-source")},
	}
	for _, shard := range []string{"one", "two", ""} {
		if shard == "" {
			a.kubectl("label", "namespace", a.Namespace, flux.ShardLabel+"-")
		} else {
			a.kubectl("label", "--overwrite", "namespace", a.Namespace, flux.ShardLabel+"="+shard)
		}
		a.awaitShard(shard, objects...)
	}
	a.awaitFluxsLook("moved")
	failed.awaitFluxsLook("moved")
	a.equal("revisions", []int{a.revision(), failed.revision()}, []int{1, 3})
	a.equal("resourceVersion, which a flap of Ready would change", a.ready().ResourceVersion, version)
}

func TestInstanceUnderAMutatingPolicy(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	addWebhook(t, a.env, a.Namespace, webhook{
		name: "flux.policy.test", group: "helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io", verb: "CREATE, UPDATE",
		resource: "helmreleases, ocirepositories", patch: `[{"op":"add","path":"/spec/interval","value":"1h0m0s"}]`,
	})
	a.env.Eventually(t, func() error {
		probe := &sourcev1.OCIRepository{ObjectMeta: a.named("probe"), Spec: sourcev1.OCIRepositorySpec{URL: a.Spec.Chart.URL}}
		if err := a.env.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || probe.Spec.Interval.Duration == 0 {
			return errors.Join(err, errors.New("the webhook isn't called yet"))
		}
		return nil
	})
	a.create().ready()
	a.edit(func() { a.inline(`{"message":"two"}`).Spec.Chart.Version = "1.1.0" }).ready().awaitShown("two")
	a.equal("revisions", a.revision(), 2)
	a.equal("the policy's interval", a.release().Spec.Interval.Duration.String(), "1h0m0s")

	a.patchRelease(`{"spec":{"maxHistory":1}}`)
	a.awaitRelease("has lost the edit", func(r *helmv2.HelmRelease) bool { return r.Spec.MaxHistory == nil && !r.Spec.Suspend })
	a.ready()
}

func TestDriftCorrectionLeavesOurAnnotationsOnAClaim(t *testing.T) {
	t.Parallel()
	a := newApp(t).ofFiles(map[string]string{"templates/objects.yaml": `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {message: hello}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {helm.sh/resource-policy: delete}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`})
	a.Spec.Release.Wait, a.Spec.Release.DriftDetection = new(false), appsv1alpha1.DriftDetectionCorrect
	owner := a.create().ready().shown()
	a.kubectl("patch", "pvc/data", "-p", fmt.Sprintf(`{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"},`+
		`"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"app","uid":%q}]}}`, owner.UID))
	a.awaitFluxsLook("interval")
	var claim corev1.PersistentVolumeClaim
	a.get("data", &claim)
	a.equal("policy", claim.Annotations["helm.sh/resource-policy"], "keep")
	a.equal("still owned", slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == owner.UID }), true)
	a.expect("Degraded=False/Healthy")
}

// checkOlderFlux gives the cluster the API of older Fluxes, and then the newest again. That
// brings new settings to existing releases, as an upgrade of our controller does.
func checkOlderFlux(a *app) {
	const definition = "crd/helmreleases.helm.toolkit.fluxcd.io"
	newest := a.kubectl("get", definition, "-ojsonpath={.spec.versions}")
	serve := func(minor int) {
		operations := []string{`{"op":"replace","path":"/spec/versions","value":` + newest + `}`}
		for _, field := range fluxtest.FieldsAfter(minor) {
			path := strings.ReplaceAll("."+field, ".", "/properties/")
			operations = append(operations, `{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema`+path+`"}`)
		}
		patch := "[" + strings.Join(operations, ",") + "]"
		harness.Must(a.t, a.env.Client.Patch(a.t.Context(), helmReleaseDefinition(), client.RawPatch(types.JSONPatchType, []byte(patch))))
	}
	serve(3)
	deployed, failed := a.sibling("older"), a.sibling("older-failed")
	deployed.create().expect("Warning=True/ChartSourceDeprecated", "helm-controller before 1.6").expect("Ready=True/HelmReleaseReadyWithWarnings")
	failed.inline(`{"fail":{"apply":true}}`).create().expect("Ready=False/HelmReleaseFailed")
	failed.awaitFluxsLook("older")

	serve(6)
	deployed.awaitRelease("has the new settings", func(r *helmv2.HelmRelease) bool { return r.Spec.Upgrade.Strategy != nil })
	for _, each := range []*app{deployed, failed} {
		a.env.Await(a.t, each.ApplicationInstance, func() error {
			if warning := meta.FindStatusCondition(each.Status.Conditions, appsv1alpha1.ConditionWarning); strings.Contains(warning.Message, "helm-controller") {
				return errors.New("want no warning about Flux")
			}
			return nil
		})
		each.awaitFluxsLook("newer")
		a.equal("revision of "+each.Name, each.revision(), 1)
	}
	failed.annotate(appsv1alpha1.RetryAnnotation, "1").awaitRelease("has the new settings", func(r *helmv2.HelmRelease) bool { return r.Spec.Upgrade.Strategy != nil })

	serve(1)
	deployed.expect("Blocked=True/MissingDependencies", flux.Minimum)
	serve(6)
	deployed.expect("Blocked=False/Unblocked")
}

func helmReleaseDefinition() client.Object {
	definition := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "helmreleases.helm.toolkit.fluxcd.io"}}
	definition.APIVersion, definition.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	return definition
}
