package plans

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func passwords() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named("passwords"), Data: map[string][]byte{"pin": []byte(marker)}}
}

func takePin(instance *appsv1alpha1.ApplicationInstance) {
	instance.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "passwords", Key: "pin", TargetPath: "auth.pin"}}
}

func TestAPlanHasWhatTheRendererDoesNotKnow(t *testing.T) {
	r := newRig(t)
	enforce := func(values string) func(*appsv1alpha1.ApplicationInstance) {
		return func(instance *appsv1alpha1.ApplicationInstance) {
			instance.Status.CatalogValues = &appsv1alpha1.CatalogValues{Enforced: &runtime.RawExtension{Raw: []byte(values)}}
		}
	}
	r.editInstance(enforce(`{"limits":{"cpu":1,"disk":2},"gone":true}`))
	r.change = enforce(`{"limits":{"cpu":2,"disk":2}}`)
	r.result.Plan.Objects = []opsv1alpha1.PlannedObject{{
		Action: opsv1alpha1.PlanChange, Fields: []opsv1alpha1.PlannedField{{Path: "data.key", From: "generated", Volatile: true}},
	}}
	r.result.Plan.Refusals = []opsv1alpha1.PlanFinding{{}}
	plan := r.planned()
	want := []opsv1alpha1.PlannedField{{Path: "gone", From: "true"}, {Path: "limits.cpu", From: "1", To: "2"}}
	if diff := cmp.Diff(want, plan.Whole.EnforcedValues); diff != "" {
		t.Errorf("enforced values (-want +got):\n%s", diff)
	}
	const summary = "Version 2.0.0 would add 0, change 1 and remove 0 objects, by way of 1.5.0; changes that the cluster would refuse: 1"
	if plan.Summary != summary || !plan.Needs.IsZero() || plan.Whole.Objects[0].Fields[0].From != "" {
		t.Errorf("got %+v", plan)
	}
	if values := string(r.renders[0].Values); values != `{"limits":{"cpu":2,"disk":2},"title":"old"}` {
		t.Errorf("the renderer got %s", values)
	}
}

func TestATurnComputesOnePlanAndNoneTwice(t *testing.T) {
	r := newRig(t)
	first, second := r.upgrade("a"), r.upgrade("b", policy.FactPlanOnly)
	r.must(r.turn())
	if r.planOf(first) == nil || r.planOf(second) != nil {
		t.Fatal("the first turn must go to the older Upgrade alone")
	}
	r.must(errors.Join(r.turn(), r.turn()))
	if r.check(first); r.planOf(first) == nil || r.planOf(second) == nil || len(r.renders) != 2 {
		t.Errorf("want both plans after 2 renders, had %d renders", len(r.renders))
	}
}

func TestAChangeDropsTheWaitingUpgradesPlan(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"the values": func(r *rig) {
			r.editInstance(func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values = inline(`{}`) })
		},
		"the Secret": func(r *rig) {
			secret := &corev1.Secret{}
			r.edit("passwords", secret, func() { secret.Data["pin"] = []byte("another") })
		},
		"the deployed revision": func(r *rig) {
			release := &helmv2.HelmRelease{}
			r.edit("app", release, func() { release.Status.History = helmv2.Snapshots{{Version: 2}} })
		},
		"the catalog": func(r *rig) {
			entry := &appsv1alpha1.CatalogEntry{}
			entry.Name, entry.Spec.Chart = "blog", &appsv1alpha1.CatalogChart{URL: "oci://registry.invalid", Name: "blog"}
			r.must(r.live.Create(r.t.Context(), entry))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, passwords())
			r.editInstance(takePin)
			waiting, planOnly := r.upgrade("a"), r.upgrade("b", policy.FactPlanOnly)
			r.must(errors.Join(r.turn(), r.turn()))
			change(r)
			r.check(planOnly)
			r.check(waiting)
			if r.planOf(waiting) != nil || r.planOf(planOnly) == nil {
				t.Fatal("only the waiting Upgrade must lose its plan")
			}
			if !slices.ContainsFunc(r.watches, func(w engines.Watch) bool { return w.Kind.Kind == "Secret" && w.Matches(passwords()) }) {
				t.Errorf("the Secret is not among %v", r.watches)
			}
			r.must(r.turn())
			if r.check(waiting); r.planOf(waiting) == nil {
				t.Error("the new plan must stay")
			}
		})
	}
}

func TestAPlanThatWentStaleDuringItsRenderIsNotKept(t *testing.T) {
	r := newRig(t)
	r.whileRendering = func() error {
		r.editInstance(func(instance *appsv1alpha1.ApplicationInstance) { instance.Spec.Values = inline(`{}`) })
		return nil
	}
	if plan := r.planned(); plan != nil {
		t.Errorf("kept %+v", plan)
	}
}

func TestAFailedPlanIsTriedAgainLater(t *testing.T) {
	r := newRig(t)
	r.result = chartplan.Failed("the repository is down")
	op := r.upgrade("up")
	for _, want := range []time.Duration{time.Minute, time.Minute, 2 * time.Minute, 4 * time.Minute} {
		r.must(r.turn())
		if got := r.check(op); got != want || r.planOf(op) == nil {
			t.Fatalf("want the failure kept for %s, got %s", want, got)
		}
		r.time.SetTime(r.time.Now().Add(want))
		if r.check(op); r.planOf(op) != nil {
			t.Fatal("the failure is still kept")
		}
	}
}

func TestAnOutageIsWaitedOutForAWhile(t *testing.T) {
	r := newRig(t)
	r.whileRendering = func() error { return errors.New("the cluster doesn't answer") }
	op := r.upgrade("up", policy.FactPlanOnly)
	r.upgrade("younger")
	if r.turn() == nil || r.planOf(op) != nil || len(r.renders) != 1 {
		t.Fatalf("want an error after one render, had %d", len(r.renders))
	}
	r.time.SetTime(r.time.Now().Add(retryPeriod + time.Second))
	r.must(r.turn())
	if plan := r.planOf(op); !plan.Failed || !strings.Contains(plan.Summary, "doesn't answer") {
		t.Errorf("got %+v", plan)
	}
}

func TestWhatCannotBeRenderedSaysWhy(t *testing.T) {
	for want, spoil := range map[string]func(*rig){
		"the Upgrade is stale": func(r *rig) { r.changeErr = errObstacle },
		"Secret passwords":     func(r *rig) { r.change = takePin },
	} {
		r := newRig(t)
		spoil(r)
		if plan := r.planned(); !plan.Failed || !strings.Contains(plan.Summary, want) || len(r.renders) > 0 {
			t.Errorf("want %q, got %+v", want, plan)
		}
	}
}

func TestALargePlanLosesItsValuesAndSaysSo(t *testing.T) {
	r := newRig(t)
	object := opsv1alpha1.PlannedObject{Name: "big"}
	for range 20_000 {
		object.Fields = append(object.Fields, opsv1alpha1.PlannedField{Path: "data", To: rand.Text()})
	}
	r.result.Plan.Objects = append(r.result.Plan.Objects, object)
	whole := r.planned().Whole
	if len(whole.Notes) != 1 || len(whole.Objects[0].Fields) != len(object.Fields) || !whole.Objects[0].Fields[0].Hidden {
		t.Errorf("notes: %q", whole.Notes)
	}
}
