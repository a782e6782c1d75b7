package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// kind is one row of the suite that holds every kind to the conventions in docs/api.md.
type kind struct {
	resource                        schema.GroupVersionResource
	new                             func(n *tenant, name string) client.Object
	shortName, subresources, column string
	// These are merge patches that change something. The namespace gate refuses gatedPatch, and badPatch breaks each of badFields.
	specPatch, statusPatch, gatedPatch, badPatch string
	badFields                                    []string
	freeForms                                    []freeForm
	single, finalized                            bool
	// byController marks the kind that only the controller creates. No policy or gate binds it, it has no owner, and its deletion is guarded.
	byController bool
	// undoPatch takes back a specPatch that stands in the way of a deletion.
	undoPatch string
}

// freeForm is a field whose keys users choose.
type freeForm struct {
	path string
	// shape is a valid value, with a place for any object.
	shape     string
	limit     int
	immutable bool
}

const observed = `{"status":{"observedGeneration":7}}`

var kinds = []kind{
	{
		resource: instances, shortName: "appinst", subresources: "capabilities report status", column: "Ready", finalized: true,
		new:       func(n *tenant, name string) client.Object { return n.instance(name) },
		specPatch: `{"spec":{"suspend":true}}`, statusPatch: observed, gatedPatch: `{"spec":{"suspend":false}}`,
		badPatch:  `{"spec":{"deletionPolicy":"Keep","chart":{"name":"other"}}}`,
		badFields: []string{"spec.deletionPolicy", `"Orphan"`, "spec.chart.name", "immutable"},
		freeForms: []freeForm{{path: "spec.values.inline", shape: "%s", limit: 512 << 10}},
	},
	{
		resource: entries, subresources: "status", column: "Minimum",
		new: func(_ *tenant, name string) client.Object {
			chart := &appsv1alpha1.CatalogChart{URL: "oci://charts.invalid", Name: "conformance"}
			return &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1alpha1.CatalogEntrySpec{Chart: chart}}
		},
		specPatch: `{"spec":{"versions":{"minimum":"1.0.0"}}}`, statusPatch: observed,
		badPatch:  `{"spec":{"versions":{"minimum":"new","allowed":["any"]}}}`,
		badFields: []string{"spec.versions.minimum", "spec.versions.allowed[0]", "such as 1.2.3"},
		freeForms: []freeForm{
			{path: "spec.integrations.ingress.values", shape: "%s", limit: 64 << 10},
			{path: "spec.values.defaults", shape: "%s", limit: 64 << 10},
			{path: "spec.values.enforced", shape: "%s", limit: 64 << 10},
		},
	},
	{
		resource: operations, shortName: "op", subresources: "log plan status", column: "Phase", finalized: true,
		new:       func(n *tenant, name string) client.Object { return n.operation(name, opsv1alpha1.TypeUpgrade) },
		specPatch: `{"spec":{"cancel":true}}`, statusPatch: observed, gatedPatch: `{"spec":{"ttlSecondsAfterFinished":1}}`,
		badPatch:  `{"spec":{"deletionPolicy":"Keep","timeout":"3m"}}`,
		badFields: []string{"spec.deletionPolicy", `"Retain"`, "spec.timeout", "create a new Operation"},
		freeForms: []freeForm{{path: "spec.parameters", shape: `{"valuesPatch":%s}`, limit: 256 << 10, immutable: true}},
	},
	{
		resource: schedules, subresources: "status", column: "Schedule",
		new:       func(n *tenant, name string) client.Object { return n.schedule(name, opsv1alpha1.TypeUpgrade) },
		specPatch: `{"spec":{"suspend":true}}`, statusPatch: observed, gatedPatch: `{"spec":{"schedule":"@daily"}}`,
		badPatch:  `{"spec":{"schedule":"often","timeZone":"Mars"}}`,
		badFields: []string{"spec.schedule", "spec.timeZone", "such as Europe/Berlin"},
		freeForms: []freeForm{{path: "spec.operation.parameters", shape: `{"valuesPatch":%s}`, limit: 256 << 10}},
	},
	{
		resource: restorePoints, shortName: "rp", subresources: "manifest status", column: "Restorable", finalized: true, byController: true,
		new: func(n *tenant, name string) client.Object {
			return n.restorePoint(name, opsv1alpha1.DeletionPolicyDelete)
		},
		specPatch: `{"spec":{"pinned":true}}`, undoPatch: `{"spec":{"pinned":false}}`, statusPatch: observed,
		badPatch:  `{"spec":{"deletionPolicy":"Keep"},"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"a","uid":"1"}]}}`,
		badFields: []string{"spec.deletionPolicy", `"Retain"`, "metadata.ownerReferences"},
	},
	{
		resource: templates, column: "Engine",
		new: func(_ *tenant, name string) client.Object {
			return &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: opsv1alpha1.OperationTemplateSpec{
				Type: "Upgrade", Engine: "helm", Parameters: raw(`{"targetVersion":"1.1.0"}`),
			}}
		},
		specPatch: `{"spec":{"exclusive":true}}`,
		badPatch:  `{"spec":{"timeout":"soon","engine":"job"}}`,
		badFields: []string{"spec.timeout", "such as 90s", "spec.engine", "immutable"},
		freeForms: []freeForm{
			{path: "spec.parameters", shape: `{"valuesPatch":%s}`, limit: 256 << 10},
			{path: "spec.inputSchema", shape: `{"default":%s}`, limit: 64 << 10},
		},
	},
	{
		resource: fleetOperations, shortName: "fleetop", subresources: "status", column: "Stage",
		new:       func(n *tenant, name string) client.Object { return n.fleetOperation(name, opsv1alpha1.TypeUpgrade) },
		specPatch: `{"spec":{"suspend":true}}`, statusPatch: observed,
		badPatch:  `{"spec":{"schedule":"often","stages":[{"name":"rest","percent":0}]}}`,
		badFields: []string{"spec.schedule", "spec.stages[0].name", "spec.stages[0].percent", "between 1 and 100"},
		freeForms: []freeForm{{path: "spec.operation.parameters", shape: `{"valuesPatch":%s}`, limit: 32 << 10}},
	},
	{
		resource: clusters, subresources: "status", column: "Healthy", single: true,
		new: func(_ *tenant, name string) client.Object {
			return &opsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		},
		specPatch: `{"spec":{"clusterId":"one"}}`, statusPatch: observed,
		badPatch:  `{"spec":{"inlineSecrets":"Allow","chartSources":{"allowed":["nowhere"]}}}`,
		badFields: []string{"spec.inlineSecrets", `"Reject"`, "spec.chartSources.allowed[0]", "such as oci://"},
	},
}
