package general

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestWarnOfIgnoredKeys(t *testing.T) {
	app := func(metadata string) client.Object {
		return admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, "{metadata: {"+metadata+"}}")
	}
	const paused = "annotations: {apps.vworkspace.io/reconcile: disabled}"
	cluster := admissiontest.Parse[opsv1alpha1.Cluster](t, `{metadata: {annotations: {ops.vworkspace.io/rotate-credentials: "true"}}}`)
	tick := admissiontest.Parse[opsv1alpha1.Operation](t,
		`{metadata: {labels: {ops.vworkspace.io/schedule: a}, annotations: {ops.vworkspace.io/scheduled-at: b}}}`)
	for name, c := range map[string]struct {
		object, old client.Object
		want        string
	}{
		"a new instance":     {object: app(paused), want: "warned|metadata.annotations[apps.vworkspace.io/reconcile]|spec.suspend"},
		"a new annotation":   {object: app(paused), old: app(""), want: "warned|spec.suspend"},
		"an edit beneath it": {object: app(paused + ", generation: 2"), old: app(paused), want: "warned|spec.suspend"},
		"a finalizer":        {object: app(paused + ", finalizers: [f]"), old: app(paused), want: "admitted"},
		"as a label":         {object: app("labels: {apps.vworkspace.io/reconcile: disabled}"), want: "warned|metadata.labels|spec.suspend"},
		"quiesce":            {object: app("annotations: {ops.vworkspace.io/quiesce: exec}"), want: "warned|the parameter quiesce"},
		"on the Cluster":     {object: cluster, want: "warned|no control plane"},
		"a typo":             {object: app("annotations: {ops.vworkspace.io/bakup: velero}"), want: "warned|mean ops.vworkspace.io/backup?"},
		"the wrong domain":   {object: app("annotations: {app.vworkspace.io/adopt: x}"), want: "warned|mean apps.vworkspace.io/adopt?"},
		"the wrong part":     {object: app("labels: {ops.vworkspace.io/backup: velero}"), want: "warned|make it an annotation"},
		"the wrong object":   {object: app("annotations: {ops.vworkspace.io/allowed-types: Backup}"), want: "warned|of the namespace"},
		"an unknown key":     {object: app("annotations: {apps.vworkspace.io/colour: red}"), want: "warned|no meaning"},
		"what we read":       {object: tick, want: "admitted"},
		"others' notes": {
			object: app("labels: {app.vworkspace.io/managed-by: control-plane, app.vworkspace.io/team: a, notvworkspace.io/backup: b}"), want: "admitted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			admissiontest.Want(t, admissiontest.Write{Object: c.object, Old: c.old}.Send(t.Context(), WarnOfIgnoredKeys()), c.want)
		})
	}
}

func TestNoCapabilityCountsAsIgnored(t *testing.T) {
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	instance := &appsv1alpha1.ApplicationInstance{}
	instance.Annotations = map[string]string{}
	for _, builtIn := range catalog.BuiltIns() {
		instance.Annotations[builtIn.Object.Spec.Type.CapabilityAnnotation()], instance.Annotations[builtIn.Capability] = "x", "x"
	}
	if got := policy.IgnoredKeys(instance); len(got) > 0 || len(instance.Annotations) == 0 {
		t.Errorf("of %v, these count as ignored: %v", instance.Annotations, got)
	}
}
