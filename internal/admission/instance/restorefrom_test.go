package instance

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const fromMonday = `{spec: {restoreFrom: {name: monday}}}`

// worldWithMinimum has a catalog that no longer allows version 1.0.0.
func worldWithMinimum(t *testing.T) *admissiontest.World {
	world := admissiontest.NewWorld(nil)
	world.Add(admissiontest.Parse[appsv1alpha1.CatalogEntry](t, `{metadata: {name: app}, spec: {versions: {minimum: 2.0.0}}}`))
	return world
}

func TestOverrideWaivesOnlyTheVersionOfARestore(t *testing.T) {
	const pending = `{status: {restore: {phase: Pending}}}`
	for name, c := range map[string]struct {
		object object
		denied []string
		want   string
	}{
		"with the verb": {object: parse(t, fromMonday, pending), want: "warned|1.0.0 is below 2.0.0"},
		"without it": {
			object: parse(t, fromMonday, pending), denied: []string{"ann override catalogentries app"},
			want: `403 PolicyViolation|1.0.0 is below 2.0.0|cannot override resource "catalogentries"|with name "app"`,
		},
		"without restoreFrom":   {object: parse(t), want: "403 PolicyViolation"},
		"where it does nothing": {object: parse(t, fromMonday, `{status: {restore: {phase: Skipped}}}`), want: "403 PolicyViolation"},
		"against any other rule": {
			object: parse(t, fromMonday, pending, `{spec: {chart: {url: "http://a.example"}}}`), want: "403 PolicyViolation|https",
		},
	} {
		t.Run(name, func(t *testing.T) {
			world := worldWithMinimum(t)
			world.Denied = c.denied
			admissiontest.Want(t, admissiontest.Write{Object: c.object}.Send(t.Context(), Policy(world.Reader(), world.Checker())), c.want)
		})
	}
}

func TestControllerGoesAgainstPolicyOnlyForARunningOperation(t *testing.T) {
	const revert = `{metadata: {namespace: team, name: op}, spec: {type: Restore},
		status: {phase: Running, admitted: {targetUID: app-uid, facts: {revertTo: 1.0.0}}}}`
	for change, want := range map[string]string{
		`{}`: "admitted",
		`{spec: {type: Upgrade}, status: {admitted: {facts: null}}}`: "admitted",
		`{status: {admitted: {facts: null}}}`:                        "403 PolicyViolation",
		`{status: {admitted: {targetUID: other}}}`:                   "403 PolicyViolation",
		`{status: {phase: Pending}}`:                                 "403 PolicyViolation",
		`{status: {phase: Succeeded}}`:                               "403 PolicyViolation",
	} {
		t.Run(change, func(t *testing.T) {
			world := worldWithMinimum(t)
			world.FreezeCache()
			world.Add(admissiontest.Parse[opsv1alpha1.Operation](t, revert, change))
			write := admissiontest.Write{
				Caller: "controller", Options: &metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator},
				Old: parse(t, `{metadata: {uid: app-uid}, spec: {chart: {version: 2.0.0}}}`), Object: parse(t, `{metadata: {generation: 2}}`),
			}
			admissiontest.Want(t, write.Send(t.Context(), Policy(world.Reader(), world.Checker())), want)
			write.Caller = "ann"
			admissiontest.Want(t, write.Send(t.Context(), Policy(world.Reader(), world.Checker())), "403 PolicyViolation")
		})
	}
}

func TestAnApplyLeavesRestoreFromAsItWas(t *testing.T) {
	type write = admissiontest.Write
	const installed, fromSunday = `{status: {helmReleaseRef: {name: app}}}`, `{spec: {restoreFrom: {name: sunday}}}`
	for name, c := range map[string]struct {
		write write
		// want is the outcome, and the point that validation will see.
		want string
	}{
		"added":             {write{Apply: true, Object: parse(t, fromMonday), Old: parse(t, installed)}, "warned"},
		"changed":           {write{Apply: true, Object: parse(t, fromMonday), Old: parse(t, installed, fromSunday)}, "warned sunday"},
		"the same":          {write{Apply: true, Object: parse(t, fromMonday), Old: parse(t, installed, fromMonday)}, "admitted monday"},
		"removed":           {write{Apply: true, Object: parse(t), Old: parse(t, installed, fromMonday)}, "admitted"},
		"before an install": {write{Apply: true, Object: parse(t, fromMonday), Old: parse(t)}, "admitted monday"},
		"by a patch":        {write{Object: parse(t, fromMonday), Old: parse(t, installed)}, "admitted monday"},
	} {
		got, _, _ := strings.Cut(c.write.Send(t.Context(), IgnoreAppliedRestoreFrom()), ":")
		if from := c.write.Object.(object).Spec.RestoreFrom; from != nil {
			got += " " + from.Name
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
