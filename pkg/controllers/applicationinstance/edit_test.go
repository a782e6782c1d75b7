package applicationinstance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withHeldEdit returns blog at version 1.0.0, with an edit to 2.0.0 whose Upgrade is to be called "edit".
func withHeldEdit() *appsv1alpha1.ApplicationInstance {
	instance := newInstance("blog")
	released := policy.InputsOf(instance.DeepCopy())
	instance.Spec.Chart.Version = "2.0.0"
	instance.Status.Revisions = []appsv1alpha1.Revision{
		{Number: 1, Outcome: appsv1alpha1.RevisionPending, Digest: policy.InputsDigest(released)},
		{Number: 2, Outcome: appsv1alpha1.RevisionPending, Digest: policy.InputsDigest(policy.InputsOf(instance)), Operation: "edit"},
	}
	instance.Status.HeldEdit = &appsv1alpha1.HeldEdit{Revision: 2, Phase: appsv1alpha1.HeldEditPending, Released: released}
	return instance
}

func editUpgrade(name string, phase opsv1alpha1.OperationPhase, conditions ...metav1.Condition) *opsv1alpha1.Operation {
	op := policy.UpgradeForEdit(withHeldEdit())
	op.Name, op.Status = name, opsv1alpha1.OperationStatus{Phase: phase, Conditions: conditions, Admitted: &opsv1alpha1.Admitted{TargetUID: "blog"}}
	return op
}

func (b *bench) storedBlog() *appsv1alpha1.ApplicationInstance {
	b.t.Helper()
	instance := &appsv1alpha1.ApplicationInstance{}
	b.must(b.client.Get(b.t.Context(), client.ObjectKey{Namespace: "team", Name: "blog"}, instance))
	return instance
}

// followBlog runs the end of a pass that has found the released inputs deployed. It returns Ready, the outcomes and the Operations.
func (b *bench) followBlog() string {
	b.t.Helper()
	ctx, stored := b.t.Context(), b.storedBlog()
	released := policy.Released(stored)
	p := &pass{reconciler: b.reconciler, note: b.memory.of(stored), stored: stored, instance: released, status: released.Status.DeepCopy()}
	p.setReady("Deployed", "")
	var operations opsv1alpha1.OperationList
	b.must(errors.Join(p.followEdit(ctx), p.settleRevisions(ctx), p.storeStatus(ctx), b.client.List(ctx, &operations)))
	status := b.storedBlog().Status
	ready := meta.FindStatusCondition(status.Conditions, appsv1alpha1.ConditionReady)
	words := []string{string(ready.Status) + "/" + ready.Reason}
	for _, revision := range status.Revisions {
		words = append(words, string(revision.Outcome))
	}
	for _, op := range operations.Items {
		words = append(words, fmt.Sprintf("%s:%t", op.Name, op.Spec.CancelRequested()))
	}
	return strings.Join(words, " ") + " | " + ready.Message
}

func TestAHeldEditEndsSomewhereSensible(t *testing.T) {
	type instance = *appsv1alpha1.ApplicationInstance
	const waits, failed = "Unknown/AwaitingUpgrade Deployed Pending", "False/EditFailed Deployed Failed"
	created := func(i instance) { i.Status.HeldEdit.Operation = "edit" }
	released := func(i instance) { i.Status.HeldEdit.Released = policy.InputsOf(i.DeepCopy()) }
	approval := metav1.Condition{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionTrue, Reason: "AwaitingApproval", Message: "Ask."}
	denial := metav1.Condition{Type: opsv1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Reason: "Denied", Message: "No."}
	for name, c := range map[string]struct {
		change    []func(instance)
		operation *opsv1alpha1.Operation
		want, why string
	}{
		"new":                      {want: waits + " edit:false", why: "Operation edit is waiting"},
		"created before a crash":   {operation: editUpgrade("edit", opsv1alpha1.PhasePending, approval), want: waits + " edit:false", why: "(AwaitingApproval): Ask."},
		"suspended":                {change: []func(instance){func(i instance) { i.Spec.Suspend = true }}, want: waits, why: "spec.suspend is false"},
		"stopped":                  {change: []func(instance){func(i instance) { i.Spec.Stopped = true }}, want: waits, why: "spec.stopped is false"},
		"after one that waits":     {operation: editUpgrade("former", opsv1alpha1.PhasePending), want: waits + " former:true", why: "former has ended"},
		"after one that has begun": {operation: editUpgrade("former", opsv1alpha1.PhaseRunning), want: waits + " former:false", why: "former has ended"},
		"denied":                   {operation: editUpgrade("edit", opsv1alpha1.PhaseFailed, denial), want: failed + " edit:false", why: "(Denied): No. Nothing is tried"},
		"cancelled":                {operation: editUpgrade("edit", opsv1alpha1.PhaseCancelled), want: failed + " edit:false", why: appsv1alpha1.RetryAnnotation},
		"deleted":                  {change: []func(instance){created}, want: failed, why: "edit has been deleted"},
		"released, and running": {
			change: []func(instance){released}, operation: editUpgrade("edit", opsv1alpha1.PhaseRunning),
			want: "Unknown/AwaitingUpgrade Superseded Pending edit:false", why: "edit is running",
		},
		"succeeded": {
			change: []func(instance){released}, operation: editUpgrade("edit", opsv1alpha1.PhaseSucceeded), want: "True/Deployed Superseded Deployed edit:false",
		},
		"succeeded, and gone by its TTL": {change: []func(instance){created, released}, want: "True/Deployed Superseded Deployed"},
		"what is released already":       {change: []func(instance){released}, want: "True/Deployed Superseded Deployed"},
		"failed, and its Upgrade gone": {
			change: []func(instance){func(i instance) {
				i.Status.HeldEdit.Phase, i.Status.Revisions[1].Outcome = appsv1alpha1.HeldEditFailed, appsv1alpha1.RevisionFailed
			}},
			want: failed,
		},
		"taken back": {
			change: []func(instance){func(i instance) {
				i.Status.HeldEdit, i.Status.Revisions = nil, append(i.Status.Revisions, appsv1alpha1.Revision{Number: 3})
			}},
			operation: editUpgrade("edit", opsv1alpha1.PhasePending), want: "True/Deployed Superseded Pending Deployed edit:true",
		},
	} {
		t.Run(name, func(t *testing.T) {
			blog := withHeldEdit()
			for _, change := range c.change {
				change(blog)
			}
			objects := []client.Object{blog}
			if c.operation != nil {
				objects = append(objects, c.operation)
			}
			b := newBench(t, objects...)
			if got := b.followBlog(); !strings.HasPrefix(got, c.want+" |") || !strings.Contains(got, c.why) {
				t.Errorf("\n got %s\nwant %s | %s", got, c.want, c.why)
			}
			stored := b.storedBlog()
			if held := stored.Status.HeldEdit; stored.Spec.Chart.Version != "2.0.0" || held != nil && held.ReleasedReady.Status != metav1.ConditionTrue {
				t.Errorf("the spec has version %s, and heldEdit is %+v", stored.Spec.Chart.Version, held)
			}
		})
	}
}

func refusingCreation(b *bench) (asked *int) {
	asked = new(0)
	b.client = interceptor.NewClient(b.client.(client.WithWatch), interceptor.Funcs{
		Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
			*asked++
			return apierrors.NewForbidden(appsv1.Resource("things"), "", errors.New("exceeded quota"))
		},
	})
	return asked
}

func TestARefusedUpgradeFailsTheEditAndIsNotAskedForAgain(t *testing.T) {
	b := newBench(t, withHeldEdit())
	asked := refusingCreation(b)
	b.followBlog()
	if got := b.followBlog(); !strings.HasPrefix(got, "False/EditFailed") || !strings.Contains(got, "exceeded quota") || *asked != 1 {
		t.Errorf("after %d requests: %s", *asked, got)
	}
}

func TestRecordsAreKeptForListedRevisionsOnly(t *testing.T) {
	blog, former := withHeldEdit(), appsv1alpha1.ReleaseInputs{CatalogID: "former"}
	blog.Finalizers = []string{appsv1alpha1.Finalizer}
	b := newBench(t, gatedNamespace(), blog, revisions.Record(blog, former), revisions.Record(newInstance("other"), former))
	b.caches = newCaches(router{}, false, func(options apiwatch.Options) client.Reader { return indexed{b.client, options} })
	want := func(count int) {
		t.Helper()
		b.at(0, "blog", "Ready")
		var list appsv1.ControllerRevisionList
		if b.must(b.client.List(t.Context(), &list)); len(list.Items) != count {
			t.Errorf("%d ControllerRevisions, want %d", len(list.Items), count)
		}
	}
	want(3)
	for number := range int64(2) {
		_, err := revisions.Inputs(t.Context(), b.client, &appsv1alpha1.ApplicationInstance{ObjectMeta: blog.ObjectMeta,
			Status: appsv1alpha1.ApplicationInstanceStatus{Revisions: blog.Status.Revisions}}, number+1)
		b.must(err)
	}
	b.must(b.client.Delete(t.Context(), blog))
	b.must(b.client.DeleteAllOf(t.Context(), &opsv1alpha1.Operation{}, client.InNamespace("team")))
	want(1)
}

func TestAnInstanceFromBeforeRevisionsIsRecordedOnceAndARefusalBlocksNothing(t *testing.T) {
	b := newBench(t, gatedNamespace(), newInstance("blog"))
	asked := refusingCreation(b)
	for range 2 {
		b.expect(0, "blog", "Ready", "Waiting for ServiceAccount", 0)
	}
	if status := b.storedBlog().Status; *asked != 1 || status.Revisions != nil {
		t.Errorf("%d requests, and revisions %+v", *asked, status.Revisions)
	}
}

func TestAnInstanceTakesTheDefaultsOfTheReleaseThatItTakesOver(t *testing.T) {
	for _, recorded := range []string{"", `{"persistence":true}`} {
		blog := newInstance("blog")
		blog.Status.CatalogValues = &appsv1alpha1.CatalogValues{Defaults: &runtime.RawExtension{Raw: []byte(`{"newer":1}`)}}
		release := flux.Release(inputOf(blog), nil)
		release.Annotations[policy.DefaultsAnnotation] = recorded
		b := newBench(t, gatedNamespace(), blog, release)
		b.expect(0, "blog", "Ready", "Taking over HelmRelease web", 0)
		got := ""
		if defaults := b.storedBlog().Status.CatalogValues.Defaults; defaults != nil {
			got = string(defaults.Raw)
		}
		after := &helmv2.HelmRelease{}
		if b.must(b.client.Get(t.Context(), client.ObjectKeyFromObject(release), after)); got != recorded || after.ResourceVersion != release.ResourceVersion {
			t.Errorf("defaults are %q, want %q and the release as it was", got, recorded)
		}
	}
}

func TestARestoredStoreNeverGivesFluxWhatAHeldEditHasReplacedSince(t *testing.T) {
	for want, since := range map[string]func(*appsv1alpha1.ApplicationInstance){
		"has been handed to Flux since": func(i *appsv1alpha1.ApplicationInstance) { i.Status.HeldEdit = nil },
		"was last given another spec":   func(i *appsv1alpha1.ApplicationInstance) { i.Status.HeldEdit.Released.Chart.Version = "1.5.0" },
	} {
		blog, later := withHeldEdit(), withHeldEdit()
		since(later)
		release := flux.Release(inputOf(policy.Released(later)), nil)
		(&pass{stored: later}).recordOrigin(&release.ObjectMeta)
		blog.Annotations = map[string]string{policy.StoreRestoredAnnotation: policy.RestoreMark(blog)}
		b := newBench(t, gatedNamespace(), blog, release)
		b.expect(0, "blog", "Ready", want, 0)
		if isHeld := b.storedBlog().Status.HeldEdit != nil; isHeld != (later.Status.HeldEdit != nil) {
			t.Errorf("where the edit %s, held is %t", want, isHeld)
		}
	}
}
