package general

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestGate(t *testing.T) {
	const inTeam = `{metadata: {namespace: team, name: x, finalizers: [f]}}`
	app := func(change string) client.Object {
		return admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, inTeam, change)
	}
	op := func(change string) client.Object {
		return admissiontest.Parse[opsv1alpha1.Operation](t, inTeam, change)
	}
	for name, c := range map[string]struct {
		object, old client.Object
		gated       bool
	}{
		"a creation":            {object: app(``), gated: true},
		"a cluster-scoped kind": {object: &opsv1alpha1.Cluster{}},
		"an edit":               {object: app(`{spec: {suspend: true}}`), old: app(``), gated: true},
		"the deletion's fields": {object: app(`{spec: {deletionPolicy: KeepData}}`), old: app(`{spec: {deletionProtection: true}}`)},
		"a label":               {object: app(`{metadata: {labels: {a: b}}}`), old: app(``), gated: true},
		"a new finalizer":       {object: app(`{metadata: {finalizers: [g]}}`), old: app(``), gated: true},
		"a finalizer's removal": {object: app(`{metadata: {finalizers: []}}`), old: app(``)},
		"a deletion":            {old: app(``)},
		"a cancellation":        {object: op(`{spec: {cancel: true}}`), old: op(``)},
		"a denial":              {object: op(`{spec: {approvals: {decision: Denied}}}`), old: op(``)},
		"an approval":           {object: op(`{spec: {approvals: {decision: Approved}}}`), old: op(``), gated: true},
	} {
		t.Run(name, func(t *testing.T) {
			world, write := admissiontest.NewWorld(nil), admissiontest.Write{Object: c.object, Old: c.old}
			admissiontest.Want(t, write.Send(t.Context(), Gate(world.Reader())), "admitted")
			world.StoredNamespace().Labels = nil
			want := "admitted"
			if c.gated {
				want = "403 NamespaceNotGated"
			}
			admissiontest.Want(t, write.Send(t.Context(), Gate(world.Reader())), want)
		})
	}
}

func TestClusterRules(t *testing.T) {
	labelled := func(id string, more ...string) client.Object {
		return admissiontest.Parse[opsv1alpha1.Operation](t, append(more, `{metadata: {labels: {`+appsv1alpha1.ClusterIDLabel+`: `+id+`}}}`)...)
	}
	named := func(name string) client.Object {
		return admissiontest.Parse[opsv1alpha1.Cluster](t, `{metadata: {name: `+name+`}, spec: {clusterId: here}}`)
	}
	for name, c := range map[string]struct {
		object, old client.Object
		want        string
	}{
		"a second Cluster":        {object: named("second"), want: "403 ClusterExists"},
		"the same Cluster":        {object: named("local"), want: "admitted"},
		"this cluster's label":    {object: labelled("here"), want: "admitted"},
		"another cluster's label": {object: labelled("there"), want: "403 WrongCluster"},
		"a label that it had":     {object: labelled("there"), old: labelled("there"), want: "admitted"},
		"imported history":        {object: labelled("there", `{metadata: {annotations: {ops.vworkspace.io/imported: x}}}`), want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world, write := admissiontest.NewWorld(nil), admissiontest.Write{Object: c.object, Old: c.old}
			world.Add(named("local"))
			plugin := admission.NewChainHandler(OneCluster(world.Reader()), ClusterID(world.Reader()))
			admissiontest.Want(t, write.Send(t.Context(), plugin), c.want)

			// Another replica deletes the Cluster.
			world.FreezeCache()
			world.Objects = world.Objects[:1]
			admissiontest.Want(t, write.Send(t.Context(), plugin), "admitted")
		})
	}
}

func TestBuiltInTemplates(t *testing.T) {
	for name, want := range map[string]string{"backup.velero": "403 BuiltInTemplate", "mine": "admitted"} {
		template := &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
		admissiontest.Want(t, admissiontest.Write{Object: template, Old: template}.Send(t.Context(), BuiltInTemplates()), want)
		admissiontest.Want(t, admissiontest.Write{Old: template}.Send(t.Context(), BuiltInTemplates()), want)
	}
}
