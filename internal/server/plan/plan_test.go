package plan

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// rig has an Upgrade by "ann" that waits for approval. It is read by "bob".
type rig struct {
	*admissiontest.World
	t        *testing.T
	host     client.Client
	op       *opsv1alpha1.Operation
	instance *appsv1alpha1.ApplicationInstance
	entry    *appsv1alpha1.CatalogEntry
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: admissiontest.Namespace, Name: name, UID: "1"}
}

func newRig(t *testing.T) *rig {
	r := &rig{World: admissiontest.NewWorld(nil), t: t, host: fake.NewClientBuilder().WithScheme(scheme.New()).Build()}
	r.instance = &appsv1alpha1.ApplicationInstance{ObjectMeta: named("app")}
	r.instance.Spec.AppRef.CatalogID = "blog"
	r.instance.Spec.Chart, r.instance.Spec.Release = &appsv1alpha1.ChartSpec{Version: "1.0.0"}, &appsv1alpha1.ReleaseSpec{Name: "app"}
	r.entry = &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: "blog"}}
	r.op = &opsv1alpha1.Operation{ObjectMeta: named("up")}
	r.op.Spec.Type, r.op.Spec.TargetRef.Name = opsv1alpha1.TypeUpgrade, "app"
	r.op.Status = opsv1alpha1.OperationStatus{
		Phase: opsv1alpha1.PhasePending, RequestedBy: &opsv1alpha1.Requester{Username: "ann"},
		Admitted: &opsv1alpha1.Admitted{RequiresApproval: true},
	}
	r.Add(r.instance, r.entry, r.op)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// keep stores a current plan, each of whose views has one object that is named after it.
func (r *rig) keep(needs keptplan.Needs, probe string) {
	r.t.Helper()
	rules := policy.Instances{Entries: []*appsv1alpha1.CatalogEntry{r.entry}}
	inputs, err := keptplan.DigestInputs(r.t.Context(), r.host, r.instance, rules, needs.ConfigMaps)
	r.must(err)
	secret, err := keptplan.NewSecret("system", r.op, &keptplan.Plan{
		Basis: keptplan.Basis{Inputs: inputs}, Needs: needs, Probe: probe,
		Whole:    opsv1alpha1.OperationPlan{Objects: []opsv1alpha1.PlannedObject{{Name: "whole"}}},
		Withheld: &opsv1alpha1.OperationPlan{Objects: []opsv1alpha1.PlannedObject{{Name: "withheld"}}},
	})
	r.must(err)
	r.must(r.host.Create(r.t.Context(), secret))
}

func (r *rig) get() (*opsv1alpha1.OperationPlan, error) {
	ctx := request.WithUser(request.WithNamespace(r.t.Context(), admissiontest.Namespace), &user.DefaultInfo{Name: "bob"})
	object, err := (&planREST{r.Reader(), r.Checker(), r.host, "system"}).Get(ctx, "up", nil)
	plan, _ := object.(*opsv1alpha1.OperationPlan)
	return plan, err
}

func (r *rig) wantNotReady() {
	r.t.Helper()
	if _, err := r.get(); !apierrors.IsConflict(err) || refusal.Cause(err).Type != opsv1alpha1.CausePlanNotReady {
		r.t.Errorf("want 409 PlanNotReady, got %v", err)
	}
}

func TestNotReadyAndNoPlanDiffer(t *testing.T) {
	r := newRig(t)
	r.wantNotReady()
	r.op.Status.Admitted.RequiresApproval = false
	if _, err := r.get(); !apierrors.IsNotFound(err) || refusal.Cause(err).Type != opsv1alpha1.CauseNoPlan {
		t.Errorf("want 404 NoPlan, got %v", err)
	}
	r.op.Name = "another"
	if _, err := r.get(); !apierrors.IsNotFound(err) || refusal.Cause(err).Type != "" {
		t.Errorf("want a plain 404, got %v", err)
	}
}

func TestEachReaderGetsTheirView(t *testing.T) {
	both := keptplan.Needs{Secrets: true, ConfigMaps: []string{"values"}}
	for name, test := range map[string]struct {
		needs               keptplan.Needs
		probe, denied, want string
	}{
		"nothing to protect":         {keptplan.Needs{}, "asks", "bob,ann", "whole"},
		"every right":                {both, "asks", "ann", "whole"},
		"no Secrets":                 {both, "", "bob list secrets,ann", "withheld"},
		"no ConfigMap":               {both, "", "bob get configmaps values", "withheld"},
		"a probe by one who may":     {both, "asks", "bob", "withheld"},
		"a probe by one who may not": {both, "asks", "bob,ann list secrets", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Denied = strings.Split(test.denied, ",")
			r.keep(test.needs, test.probe)
			plan, err := r.get()
			r.must(err)
			got := ""
			for _, object := range plan.Objects {
				got += object.Name
			}
			if got != test.want || plan.Name != "up" || len(plan.Notes) != 0 || got == "" && (!plan.ValuesWithheld || plan.Failure == "") {
				t.Errorf("want the view %q, got %+v", test.want, plan)
			}
		})
	}
}

func TestAnOldPlanIsNeverServedAsCurrent(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"the spec":      func(r *rig) { r.instance.Spec.Chart.Version = "1.0.1" },
		"a held edit":   func(r *rig) { r.instance.Status.HeldEdit = &appsv1alpha1.HeldEdit{} },
		"the catalog":   func(r *rig) { r.entry.Generation++ },
		"the ConfigMap": func(r *rig) { r.must(r.host.Create(r.t.Context(), &corev1.ConfigMap{ObjectMeta: named("values")})) },
		"the revision": func(r *rig) {
			history := helmv2.Snapshots{{Version: 2}}
			r.must(r.host.Create(r.t.Context(), &helmv2.HelmRelease{ObjectMeta: named("app"), Status: helmv2.HelmReleaseStatus{History: history}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.keep(keptplan.Needs{ConfigMaps: []string{"values"}}, "")
			change(r)
			r.wantNotReady()
			wantNote := func(want string) {
				t.Helper()
				if plan, err := r.get(); err != nil || !strings.Contains(strings.Join(plan.Notes, " "), want) {
					t.Errorf("want a note with %q, got %+v and %v", want, plan, err)
				}
			}
			r.op.Status.Phase = opsv1alpha1.PhaseRunning
			wantNote("no longer kept up to date")
			r.op.Status.Admitted.Facts = map[string]string{policy.FactPlanOnly: "true"}
			wantNote("out of date")
		})
	}
}
