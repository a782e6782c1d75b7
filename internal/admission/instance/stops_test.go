package instance

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestStops(t *testing.T) {
	const (
		refused   = "403 PolicyViolation spec.chart.version"
		deployed  = `{status: {deployedVersion: 1.0.0}}`
		toStop    = `{spec: {chart: {version: 2.0.0}}}`
		pastStop  = `{spec: {chart: {version: 2.1.0}}}`
		pastBoth  = `{spec: {chart: {version: 4.0.0}}}`
		elsewhere = `{spec: {appRef: {catalogId: other}, chart: {url: "https://mirror.example"}}}`
		held      = `{status: {heldEdit: {released: {catalogId: app, chart: {url: "https://charts.example", name: app, version: 1.0.0}}}}}`
	)
	kept := func(release string) *corev1.PersistentVolumeClaim {
		marks := map[string]string{appsv1alpha1.ClaimOfAnnotation: release, policy.KeptVersionAnnotation: "1.0.0"}
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "data", Annotations: marks}}
	}
	orphaned := func(version string) *helmv2.HelmRelease {
		release := &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}}
		release.Status.History = helmv2.Snapshots{{Status: "deployed", ChartVersion: version}}
		return release
	}
	for name, c := range map[string]struct {
		// before is nil for a new instance. After is laid over it.
		before, after []string
		host          []client.Object
		caller, want  string
	}{
		"to the stop":          {before: []string{deployed}, after: []string{toStop}, want: "admitted"},
		"past two":             {before: []string{deployed}, after: []string{pastBoth}, want: refused + "|skip 2.0.0, 3.0.0|set 2.0.0"},
		"before it's deployed": {before: []string{deployed, toStop}, after: []string{pastStop}, want: refused + "|is at 1.0.0"},
		"once it's deployed":   {before: []string{toStop, `{status: {deployedVersion: 2.0.0}}`}, after: []string{pastStop}, want: "admitted"},
		"with a new address":   {before: []string{deployed}, after: []string{pastStop, elsewhere}, want: refused},
		"a downgrade": {
			before: []string{pastBoth, `{status: {deployedVersion: 4.0.0}}`}, after: []string{`{spec: {chart: {version: 1.0.0}}}`}, want: "admitted",
		},
		"another field":       {before: []string{deployed, pastStop}, after: []string{`{spec: {suspend: true}}`}, want: "admitted"},
		"a held edit":         {before: []string{deployed}, after: []string{pastBoth, held}, want: "admitted"},
		"a hold that is shed": {before: []string{deployed, pastBoth, held}, after: []string{`{status: {heldEdit: null}}`}, want: refused},
		"a running Upgrade":   {before: []string{deployed}, after: []string{pastBoth}, caller: "controller", want: "admitted"},
		"during the install": {
			before: []string{toStop, `{status: {revisions: [{version: 1.0.0, outcome: Superseded}, {version: 2.0.0, outcome: Pending}]}}`},
			after:  []string{pastStop}, want: refused + "|the install",
		},
		"after a failed install": {
			before: []string{`{status: {revisions: [{version: 1.0.0, outcome: Failed}]}}`}, after: []string{pastBoth}, want: "admitted",
		},
		"a first install":     {after: []string{pastBoth}, host: []client.Object{kept("other")}, want: "admitted"},
		"over kept data":      {after: []string{pastStop}, host: []client.Object{kept("app")}, want: refused + "|kept claim data|deploy 1.0.0"},
		"kept data, in haste": {before: []string{toStop}, after: []string{pastStop}, host: []client.Object{kept("app")}, want: refused},
		"over a release":      {after: []string{pastBoth}, host: []client.Object{orphaned("2.0.0")}, want: refused + "|skip 3.0.0 of"},
		"an outdated mark":    {after: []string{pastBoth}, host: []client.Object{kept("app"), orphaned("4.0.0")}, want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			world.Add(admissiontest.Parse[appsv1alpha1.CatalogEntry](t, `{metadata: {name: app}, spec: {versions: {stops: [3.0.0, 2.0.0]}}}`))
			world.Add(admissiontest.Parse[opsv1alpha1.Operation](t,
				`{metadata: {namespace: team, name: upgrade}, spec: {type: Upgrade}, status: {phase: Running, admitted: {}}}`))
			write := admissiontest.Write{Caller: c.caller, Object: parse(t, append(c.before, c.after...)...)}
			if c.before != nil {
				write.Old, write.Options = parse(t, c.before...), &metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator}
			}
			host := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(c.host...).Build()
			admissiontest.Want(t, write.Send(t.Context(), Stops(world.Reader(), world.Checker(), host)), c.want)
		})
	}
}
