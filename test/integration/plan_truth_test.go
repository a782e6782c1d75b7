package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fielddiff"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// ofAwkwardChart makes it an instance of the awkward chart whose Pods nobody waits for.
func (a *app) ofAwkwardChart(values string) *app {
	a.Spec.AppRef.CatalogID, a.Spec.Chart.Name, a.Spec.Release.Wait = cluster.AwkwardChart, cluster.AwkwardChart, new(false)
	a.Spec.Chart.URL = a.env.Registry().Push(a.t,
		a.env.Chart(a.t, cluster.AwkwardChart, "1.0.0"), a.env.Chart(a.t, cluster.AwkwardChart, "2.0.0")).URL
	a.Spec.Chart.Version = "1.0.0"
	return a.inline(values)
}

// applied waits until Helm has applied the instance's chart version. Without a node, an instance with Pods never becomes Ready.
func (a *app) applied() *app {
	a.t.Helper()
	release := &helmv2.HelmRelease{ObjectMeta: a.named(a.Spec.Release.Name)}
	a.env.Await(a.t, release, func() error {
		last := release.Status.History.Latest()
		if last == nil || last.Status != "deployed" || !strings.HasPrefix(last.ChartVersion, a.Spec.Chart.Version) {
			return fmt.Errorf("want version %s deployed, have %+v", a.Spec.Chart.Version, release.Status.Conditions)
		}
		return nil
	})
	return a
}

// planFor returns the renderer's plan for another version and other values.
func (a *app) planFor(version, values string) opsv1alpha1.OperationPlan {
	a.t.Helper()
	wanted := a.DeepCopy()
	wanted.Spec.Chart.Version = version
	result, err := chartplan.Compute(a.t.Context(), chartplan.Request{
		Config: a.env.Config, Reader: a.env.Client, Instance: wanted, Values: []byte(values),
	})
	harness.Must(a.t, err)
	a.equal("the plan's failure", result.Plan.Failure, "")
	return result.Plan
}

// liveObjects returns the release's objects by "Kind/name", without hooks and without what others than Helm write.
func (a *app) liveObjects() map[string]map[string]any {
	a.t.Helper()
	const kinds = "configmaps,secrets,pvc,serviceaccounts,services,deployments,statefulsets,daemonsets,cronjobs,jobs," +
		"hpa,pdb,ingresses,networkpolicies,roles,rolebindings"
	var list unstructured.UnstructuredList
	harness.Must(a.t, list.UnmarshalJSON([]byte(a.kubectl("get", kinds, "-ojson", "-l", flux.OriginNameLabel))))
	objects := map[string]map[string]any{}
	for _, object := range list.Items {
		annotations := object.GetAnnotations()
		if annotations["helm.sh/hook"] != "" {
			continue
		}
		maps.DeleteFunc(annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, "apps.vworkspace.io/") || key == "helm.sh/resource-policy" ||
				key == "deployment.kubernetes.io/revision"
		})
		object.SetAnnotations(annotations)
		object.SetResourceVersion("")
		object.SetGeneration(0)
		delete(object.Object, "status")
		objects[object.GetKind()+"/"+object.GetName()] = object.Object
	}
	return objects
}

// upgradeAsPlanned makes a change, and checks that it does to the live objects exactly what its plan said.
func (a *app) upgradeAsPlanned(version, values string) opsv1alpha1.OperationPlan {
	a.t.Helper()
	before := a.liveObjects()
	plan := a.planFor(version, values)
	a.equal("objects after planning", a.liveObjects(), before)
	a.equal("refusals", plan.Refusals, []opsv1alpha1.PlanFinding(nil))
	a.edit(func() {
		if a.Spec.Chart.Version = version; a.Spec.Values.Inline != nil {
			a.inline(values)
		}
	}).applied()
	after := a.liveObjects()

	// Each of these has a line for an object or a field, with the field's values.
	said, done := map[string]string{}, map[string]string{}
	for name := range before {
		if after[name] == nil {
			done[name] = "Remove"
		}
	}
	for name, object := range after {
		if before[name] == nil {
			done[name] = "Add"
			continue
		}
		for _, change := range fielddiff.Between(before[name], object) {
			done[name+" "+change.Path] = plainJSON(change.From) + " > " + plainJSON(change.To)
		}
	}
	for _, object := range plan.Objects {
		name := object.Kind + "/" + object.Name
		isKept := object.Kind == "Secret" && len(plan.DroppedClaims) > 0 || slices.Contains(plan.DroppedClaims, object.Name)
		switch {
		case object.Action == opsv1alpha1.PlanRunHook:
		case object.Action == opsv1alpha1.PlanRemove && isKept && after[name] != nil:
		case object.Action != opsv1alpha1.PlanChange:
			said[name] = string(object.Action)
		default:
			for _, field := range object.Fields {
				line := name + " " + field.Path
				said[line] = field.From + " > " + field.To
				isCut := strings.Contains(said[line], `"...`) || strings.Contains(said[line], `..."`)
				if _, hasChanged := done[line]; hasChanged && (field.Hidden || field.Volatile || isCut) {
					done[line] = said[line]
				}
			}
		}
	}
	a.equal("what the plan said, against what was done", said, done)
	return plan
}

func plainJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if value != nil && encoder.Encode(value) != nil {
		return "not JSON"
	}
	return strings.TrimSpace(text.String())
}

func TestPlanEqualsWhatTheUpgradeChanges(t *testing.T) {
	t.Parallel()
	a := newApp(t).ofAwkwardChart(`{"statefulSet":{"enabled":true},"daemonSet":{"enabled":true},"claims":{"unmounted":true},
		"passwords":{"lookup":true,"random":true},"cronJob":{"enabled":true,"schedule":"0 0 1 1 *"}}`).create().applied()
	a.env.Await(t, &corev1.PersistentVolumeClaim{ObjectMeta: a.named("data-app-db-0")}, func() error { return nil })
	// Someone's own label stays, and the upgrade takes back a field that Helm has set.
	a.kubectl("patch", "configmap", "app", "-p", `{"metadata":{"labels":{"own":"yes"}},"data":{"message":"drifted"}}`)

	const values = `{"image":"registry.test/shell:2","rollout":"two","fsGroup":false,"deployment":{"replicas":2},"claims":{"shared":true},
		"passwords":{"lookup":true,"random":true},"cronJob":{"enabled":true,"schedule":"0 0 2 1 *"},"cache":{"enabled":true},
		"ingress":{"enabled":true,"host":"app.example.test"}}`
	plan := a.upgradeAsPlanned("2.0.0", values)
	a.equal("versions", []string{plan.FromVersion, plan.ToVersion}, []string{"1.0.0", "2.0.0"})
	a.equal("dropped claims", plan.DroppedClaims, []string{"app-unmounted", "data-app-db-0"})
	harness.WantText(t, plainJSON(plan.Objects),
		`"name":"app-random","action":"Change","fields":[{"path":"data.password","hidden":true,"volatile":true}`,
		`{"path":"data.message","from":"\"drifted\"","to":"\"hello\""}`, `"to":"\"2.0.0+`,
		`"images":[{"container":"main","from":"registry.test/shell:1","to":"registry.test/shell:2"}]`)
	a.equal("objects in a plan that changes nothing", len(a.planFor("2.0.0", values).Objects), 0)
}

func TestPlanForeseesRefusals(t *testing.T) {
	t.Parallel()
	a := newApp(t).ofAwkwardChart(`{"job":{"enabled":true},"passwords":{"random":true,"immutable":true},
		"hooks":{"claim":true}}`).create().applied()
	quota := &corev1.ResourceQuota{ObjectMeta: a.named("few"), Spec: corev1.ResourceQuotaSpec{
		Hard: corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: resource.MustParse("3")},
	}}
	a.env.Create(t, quota, &corev1.Service{ObjectMeta: a.named("app-db"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}})
	a.env.Await(t, quota, func() error {
		if len(quota.Status.Used) == 0 {
			return fmt.Errorf("quota %s has counted nothing yet", quota.Name)
		}
		return nil
	})
	plan := a.planFor("2.0.0", `{"image":"registry.test/shell:2","job":{"enabled":true},"passwords":{"random":true,"immutable":true},
		"clusterRole":true,"widgets":{"enabled":true},"statefulSet":{"enabled":true},"claims":{"unmounted":true},
		"hooks":{"claim":true,"phases":["pre-upgrade","pre-install"]},"mesage":"hi","rollout":7}`)
	var refusals []string
	for _, refusal := range plan.Refusals {
		refusals = append(refusals, refusal.Subject+": "+refusal.Message)
	}
	harness.WantText(t, strings.Join(refusals, "\n"),
		"Job/app-job: spec.template: field is immutable", "Secret/app-random: data: field is immutable",
		"Service/app-db: it exists and doesn't belong to this release", `vworkspace-deployer" cannot get resource "clusterroles"`,
		"CustomResourceDefinition/widgets.awkward.test: ",
		"ResourceQuota/few: exceeded quota: it allows 3 of persistentvolumeclaims, 2 is in use")
	harness.WantText(t, plainJSON(plan.SchemaErrors), `"subject":"rollout"`)
	harness.WantText(t, plainJSON(plan.UnknownValues), `"subject":"mesage"`, "did you mean message?")
	isNoHook := func(object opsv1alpha1.PlannedObject) bool { return object.Action != opsv1alpha1.PlanRunHook }
	hooks := slices.DeleteFunc(plan.Objects, isNoHook)
	a.equal("hooks", plainJSON(hooks),
		`[{"apiVersion":"batch/v1","kind":"Job","name":"app-pre-upgrade","action":"RunHook",`+
			`"images":[{"container":"main","to":"registry.test/shell:2"}]}]`)
}

func TestPlanAsksAboutPodsAndWaitsForWhatItAdds(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.ofFiles(map[string]string{"templates/all.yaml": `{{ if .Values.on }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: own}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: own}, subjects: [{kind: ServiceAccount, name: own}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: own}}
---
{apiVersion: example.test/v1, kind: Gadget, metadata: {name: own}}
{{ range list "own" "missing" }}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: {{ . }} }, spec: {selector: {matchLabels: {app: {{ . }} }},
  template: {metadata: {labels: {app: {{ . }} }}, spec: {serviceAccountName: {{ . }}, containers: [{name: main, image: none}]}}}}
{{ end }}{{ end }}`}).create().ready()
	var subjects []string
	plan := a.planFor(a.Spec.Chart.Version, `{"on":true}`)
	for _, refusal := range plan.Refusals {
		subjects = append(subjects, refusal.Subject)
	}
	a.equal("refused objects", subjects, []string{"Deployment/missing", "Gadget/own"})
	harness.WantText(t, plainJSON(plan.Refusals), "its Pods would be refused", "doesn't serve this kind")
}
