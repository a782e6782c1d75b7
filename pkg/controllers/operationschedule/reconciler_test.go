package operationschedule

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// world is a cluster in memory with one schedule, created on 1 March 2026 at 00:30 UTC.
type world struct {
	t        *testing.T
	clock    *clocktesting.FakePassiveClock
	client   client.WithWatch
	schedule *opsv1alpha1.OperationSchedule
	// refusal answers the creation of an Operation, deleteErr its deletion, and statusErr a write of the status.
	refusal, deleteErr, statusErr error
	// targetUncached keeps the instance out of the controller's cache.
	targetUncached bool
	// rival creates an Operation, or one of its name, just before the controller does.
	rival func(client.Object) client.Object
}

func newWorld(t *testing.T, spec string) *world {
	t.Helper()
	w := &world{t: t, clock: clocktesting.NewFakePassiveClock(time.Date(2026, 3, 1, 0, 30, 0, 0, time.UTC))}
	w.schedule = &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "s", UID: "uid", Generation: 1, CreationTimestamp: metav1.NewTime(w.clock.Now())},
		Spec:       opsv1alpha1.OperationScheduleSpec{Schedule: "0 * * * *", Operation: opsv1alpha1.OperationSpec{Type: "Backup", TargetRef: opsv1alpha1.TargetReference{Name: "app"}}},
		Status:     opsv1alpha1.OperationScheduleStatus{RequestedBy: &opsv1alpha1.Requester{Username: "ann"}},
	}
	w.must(yaml.UnmarshalStrict([]byte(spec), &w.schedule.Spec))
	opsv1alpha1.SetObjectDefaults_OperationSchedule(w.schedule)
	builder := fake.NewClientBuilder().WithScheme(scheme.New()).WithStatusSubresource(w.schedule).
		WithObjects(w.schedule, &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}})
	for _, i := range indexes {
		builder.WithIndex(i.object, i.name, i.keys)
	}
	w.client = builder.WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			if w.refusal != nil {
				return w.refusal
			}
			if w.rival != nil {
				w.must(c.Create(ctx, w.rival(object.DeepCopyObject().(client.Object))))
			}
			return c.Create(ctx, object)
		},
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			if w.deleteErr != nil {
				return w.deleteErr
			}
			return c.Delete(ctx, object, options...)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, object client.Object, _ ...client.SubResourceUpdateOption) error {
			if w.statusErr != nil {
				return w.statusErr
			}
			return c.Status().Update(ctx, object)
		},
	}).Build()
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) cache() client.Client {
	return interceptor.NewClient(w.client, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if _, isTarget := object.(*appsv1alpha1.ApplicationInstance); isTarget && w.targetUncached {
				return apierrors.NewNotFound(appsv1alpha1.Resource("applicationinstances"), key.Name)
			}
			return c.Get(ctx, key, object)
		},
	})
}

func (w *world) wantMessage(part string) {
	w.t.Helper()
	if message := readyOf(w.schedule).Message; !strings.Contains(message, part) {
		w.t.Errorf("the message %q lacks %q", message, part)
	}
}

func (w *world) operations() []opsv1alpha1.Operation {
	var list opsv1alpha1.OperationList
	w.must(w.client.List(w.t.Context(), &list, client.HasLabels{opsv1alpha1.ScheduleLabel}))
	return list.Items
}

// at reconciles with a new controller at a time of 2026, and checks the reason and which ticks have an Operation.
func (w *world) at(when, reason, ticks string) {
	w.t.Helper()
	now, err := time.Parse("2006-01-02 15:04", "2026-"+when)
	w.must(err)
	w.clock.SetTime(now)
	key := client.ObjectKeyFromObject(w.schedule)
	for range 2 {
		r := &reconciler{client: w.cache(), live: w.client, events: &events.FakeRecorder{}, clock: w.clock}
		_, err := r.Reconcile(w.t.Context(), reconcile.Request{NamespacedName: key})
		isRetried := reason == "TickFailing" && errors.Is(err, w.refusal) || reason == "TrimFailing" && errors.Is(err, w.deleteErr)
		if !isRetried && !errors.Is(err, w.statusErr) {
			w.t.Fatal(err)
		}
	}
	w.must(w.client.Get(w.t.Context(), key, w.schedule))
	var got []string
	for _, op := range w.operations() {
		got = append(got, op.Name[len("s-2026"):len("s-20260301-0100")])
	}
	if ready := w.schedule.Status.Conditions[0]; ready.Reason != reason || strings.Join(got, " ") != ticks {
		w.t.Fatalf("at %s: %s (%s) with %q, want %s with %q", when, ready.Reason, ready.Message, got, reason, ticks)
	}
}

func (w *world) finish(phase opsv1alpha1.OperationPhase) {
	for _, op := range w.operations() {
		if !op.Status.Phase.Terminal() {
			op.Status.Phase, op.Status.FinishedAt = phase, &metav1.Time{Time: w.clock.Now()}
			op.Status.Conditions = []metav1.Condition{{Type: string(phase), Status: metav1.ConditionTrue, Reason: "Cause", Message: "in detail"}}
			w.must(w.client.Update(w.t.Context(), &op))
		}
	}
}

func (w *world) edit(spec string) {
	w.must(yaml.UnmarshalStrict([]byte(spec), &w.schedule.Spec))
	w.schedule.Generation++
	w.must(w.client.Update(w.t.Context(), w.schedule))
}

func TestOneOperationATickAndNoneWhileTheLastRuns(t *testing.T) {
	w := newWorld(t, `{}`)
	w.at("03-01 00:59", "Scheduled", "")
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.at("03-01 02:59", "Scheduled", "0301-0100")
	w.at("03-01 03:10", "TickOverdue", "0301-0100")
	w.wantMessage("since 2026-03-01T02:00:00Z for Operation s-20260301-0100")
	w.finish("Succeeded")
	w.at("03-01 03:20", "Scheduled", "0301-0100 0301-0300")
	if got := w.schedule.Status; got.NextScheduleTime.UTC().Hour() != 4 || got.LastScheduleTime.UTC().Hour() != 3 || got.LastSuccessfulTime.Minute() != 10 {
		t.Errorf("status: %+v", got)
	}
}

func TestTickWithNothingToDoIsNoFailure(t *testing.T) {
	kind, resource := opsv1alpha1.Kind("Operation"), opsv1alpha1.Resource("operations")
	w := newWorld(t, `{}`)
	w.refusal = refusal.Forbidden(opsv1alpha1.CauseNoNewerVersion, "nothing is newer").About(kind, resource, "")
	w.at("03-01 01:00", "TickSkipped", "")
	w.wantMessage("was skipped: nothing is newer")
	if ready := readyOf(w.schedule); ready.Status != metav1.ConditionTrue || outcomeOf(w.schedule).Type != "" {
		t.Errorf("the conditions are %+v", w.schedule.Status.Conditions)
	}
	w.refusal = refusal.Forbidden(opsv1alpha1.CauseVersionHasFailed, "it has failed").About(kind, resource, "")
	w.at("03-01 02:00", "TickSkipped", "")

	w.refusal = nil
	w.at("03-01 03:00", "Scheduled", "0301-0300")
	w.finish("Failed")
	w.refusal = refusal.Forbidden(opsv1alpha1.CauseVersionHasFailed, "it has failed").About(kind, resource, "")
	w.at("03-01 04:00", "OperationFailed", "0301-0300")
	w.refusal = refusal.Forbidden(opsv1alpha1.CauseNoNewerVersion, "nothing is newer").About(kind, resource, "")
	w.at("03-01 05:00", "TickSkipped", "0301-0300")
}

func TestOneOperationAfterAnOutage(t *testing.T) {
	newWorld(t, `{schedule: "* * * * *"}`).at("12-24 17:45", "Scheduled", "1224-1745")
	late := newWorld(t, `{startingDeadlineSeconds: 600}`)
	late.at("03-05 07:11", "TickMissed", "")
	late.at("03-05 08:10", "Scheduled", "0305-0800")
}

func TestNoSecondOperationAfterACrashBeforeTheRecord(t *testing.T) {
	w := newWorld(t, `{successfulHistoryLimit: 0, operation: {type: Runbook}}`)
	w.at("03-01 00:59", "Scheduled", "")
	w.statusErr = errors.New("killed")
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Succeeded")
	w.at("03-01 01:01", "Scheduled", "0301-0100")
	w.statusErr = nil
	w.at("03-01 01:02", "Scheduled", "")
	w.at("03-01 01:03", "Scheduled", "")
}

func TestTickThatAFormerLeaderCreatesMeanwhileCounts(t *testing.T) {
	w := newWorld(t, `{}`)
	w.rival = func(op client.Object) client.Object { return op }
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Succeeded")
	w.rival = func(op client.Object) client.Object {
		op.SetLabels(nil)
		return op
	}
	w.at("03-01 02:00", "OperationRefused", "0301-0100")
}

func TestDaylightSavingNeitherDropsNorDoublesATick(t *testing.T) {
	w := newWorld(t, `{schedule: "30 2 29,25 3,10 *", timeZone: Europe/Berlin}`)
	w.at("03-25 01:30", "Scheduled", "0325-0130")
	w.finish("Succeeded")
	w.at("03-29 01:00", "Scheduled", "0325-0130 0329-0100")
	w.finish("Succeeded")
	w.at("10-25 00:30", "Scheduled", "0325-0130 0329-0100 1025-0030")
	w.finish("Succeeded")
	w.at("10-25 01:30", "Scheduled", "0325-0130 0329-0100 1025-0030")
}

func TestSuspendingAndEditingOweNothing(t *testing.T) {
	w := newWorld(t, `{suspend: true}`)
	w.at("03-01 05:00", "Suspended", "")
	w.edit(`{suspend: false}`)
	w.at("03-01 05:30", "Scheduled", "")
	w.edit(`{schedule: "15 * * * *"}`)
	w.at("03-01 06:10", "Scheduled", "")
	w.at("03-01 06:15", "Scheduled", "0301-0615")
}

func TestRefusalAndLostTargetAreShown(t *testing.T) {
	w := newWorld(t, `{}`)
	w.refusal = apierrors.NewForbidden(opsv1alpha1.Resource("operations"), "", errors.New("no right"))
	w.at("03-01 01:00", "OperationRefused", "")
	w.refusal = nil
	w.at("03-01 01:30", "OperationRefused", "")
	w.at("03-01 02:00", "Scheduled", "0301-0200")
	w.must(w.client.Delete(t.Context(), &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}}))
	w.at("03-01 02:30", "TargetNotFound", "0301-0200")
}

func TestLastingErrorIsShownAndTheTickStaysOwed(t *testing.T) {
	resource := opsv1alpha1.Resource("operations")
	for _, err := range []error{
		apierrors.NewConflict(resource, "", errors.New("a webhook's conflict")),
		refusal.Conflict(opsv1alpha1.CauseTickOutdated, "outdated").About(opsv1alpha1.Kind("Operation"), resource, ""),
		apierrors.NewInternalError(errors.New("a webhook is down")),
	} {
		w := newWorld(t, `{}`)
		w.refusal = err
		w.at("03-01 01:00", "TickFailing", "")
		w.wantMessage(err.Error())

		version := w.schedule.ResourceVersion
		w.refusal = errors.New("the same trouble in other words")
		if w.at("03-01 01:05", "TickFailing", ""); w.schedule.ResourceVersion != version {
			t.Error("the status was written again, which would undo the back-off")
		}
		w.refusal = nil
		w.at("03-01 01:10", "Scheduled", "0301-0100")
	}
}

func TestMissedTickNamesWhatHeldItUp(t *testing.T) {
	w := newWorld(t, `{startingDeadlineSeconds: 60}`)
	w.refusal = errors.New("a webhook is down")
	w.at("03-01 01:00", "TickFailing", "")
	w.at("03-01 01:02", "TickMissed", "")
	w.wantMessage("a webhook is down")
}

func TestRefusedRequesterIsToldHowToRenew(t *testing.T) {
	for cause, reason := range map[metav1.CauseType]string{
		opsv1alpha1.CauseRequesterLapsed: "RequesterLapsed", opsv1alpha1.CauseRequesterRightMissing: "OperationRefused",
	} {
		w := newWorld(t, `{}`)
		w.refusal = refusal.Forbidden(cause, "no").About(opsv1alpha1.Kind("Operation"), opsv1alpha1.Resource("operations"), "")
		w.at("03-01 01:00", reason, "")
		w.wantMessage("kubectl -n team annotate operationschedule s --overwrite ops.vworkspace.io/renew=")
	}
}

func TestTickRunsThoughTheCacheLacksItsTarget(t *testing.T) {
	w := newWorld(t, `{}`)
	w.targetUncached = true
	w.at("03-01 00:59", "TargetNotFound", "")
	w.clock.SetTime(w.clock.Now().Add(time.Minute))
	r := &reconciler{client: w.cache(), live: w.client, events: &events.FakeRecorder{}, clock: w.clock}
	_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w.schedule)})
	w.must(err)
	w.targetUncached = false
	w.at("03-01 01:01", "Scheduled", "0301-0100")
}

func TestHistoryThatCannotBeTrimmedIsShown(t *testing.T) {
	w := newWorld(t, `{failedHistoryLimit: 0}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Failed")
	w.deleteErr = apierrors.NewForbidden(opsv1alpha1.Resource("operations"), "", errors.New("a policy keeps it"))
	w.at("03-01 01:10", "TrimFailing", "0301-0100")
	w.wantMessage("a policy keeps it")
	version := w.schedule.ResourceVersion
	if w.at("03-01 01:20", "TrimFailing", "0301-0100"); w.schedule.ResourceVersion != version {
		t.Error("the status was written again, which would undo the back-off")
	}
	w.at("03-01 02:00", "TrimFailing", "0301-0100 0301-0200")
	w.deleteErr = nil
	w.at("03-01 02:10", "OperationFailed", "0301-0200")
}

func TestHistoryKeepsTheOnlyGoodBackup(t *testing.T) {
	w := newWorld(t, `{successfulHistoryLimit: 0}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Succeeded")
	w.at("03-01 02:00", "Scheduled", "0301-0100 0301-0200")
	w.finish("Failed")
	w.at("03-01 03:00", "OperationFailed", "0301-0100 0301-0200 0301-0300")
	w.finish("Cancelled")
	w.at("03-01 04:00", "OperationFailed", "0301-0100 0301-0300 0301-0400")
	w.finish("Succeeded")

	restore := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "restore"}, Spec: opsv1alpha1.OperationSpec{Type: "Restore"}}
	w.must(w.client.Create(t.Context(), restore))
	w.at("03-01 04:10", "Scheduled", "0301-0100 0301-0300 0301-0400")
	w.must(w.client.Delete(t.Context(), restore))
	w.at("03-01 04:20", "Scheduled", "0301-0300 0301-0400")

	// Other work doesn't push the backup out.
	w.edit(`{successfulHistoryLimit: 1, operation: {type: Runbook, template: runbook.workflow}}`)
	w.at("03-01 05:00", "Scheduled", "0301-0300 0301-0400 0301-0500")
	w.finish("Succeeded")
	w.at("03-01 05:10", "Scheduled", "0301-0300 0301-0400 0301-0500")
}

func TestHistoryKeepsTheBackupsOfAReplacedInstance(t *testing.T) {
	w := newWorld(t, `{successfulHistoryLimit: 1}`)
	backUp := func(instance types.UID) {
		for _, op := range w.operations() {
			if op.Status.Admitted == nil {
				op.Status.Admitted = &opsv1alpha1.Admitted{TargetUID: instance}
				w.must(w.client.Update(t.Context(), &op))
			}
		}
		w.finish("Succeeded")
	}
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	backUp("old")
	w.at("03-01 02:00", "Scheduled", "0301-0100 0301-0200")
	backUp("new")
	w.at("03-01 03:00", "Scheduled", "0301-0100 0301-0200 0301-0300")
	backUp("new")
	w.at("03-01 03:10", "Scheduled", "0301-0100 0301-0300")
}

func TestHistoryDeletesNoDataUnderARetention(t *testing.T) {
	w := newWorld(t, `{successfulHistoryLimit: 1, operation: {deletionPolicy: Delete}}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Succeeded")
	earlier := &w.operations()[0]
	earlier.Finalizers = []string{opsv1alpha1.Finalizer}
	w.must(w.client.Update(t.Context(), earlier))
	w.edit(`{retention: {daily: 7}, operation: {deletionPolicy: Retain}}`)
	w.at("03-01 02:00", "Scheduled", "0301-0100 0301-0200")
	w.finish("Succeeded")
	w.at("03-01 02:10", "Scheduled", "0301-0100 0301-0200")
	w.must(w.client.Get(t.Context(), client.ObjectKeyFromObject(earlier), earlier))
	if earlier.DeletionTimestamp == nil || earlier.Spec.DeletionPolicy != opsv1alpha1.DeletionPolicyRetain {
		t.Errorf("the earlier Backup is deleted at %v, with the policy %s", earlier.DeletionTimestamp, earlier.Spec.DeletionPolicy)
	}
}

func TestTicksGoOnAfterAClockThatWasFarAhead(t *testing.T) {
	w := newWorld(t, `{}`)
	w.at("12-01 01:00", "Scheduled", "1201-0100")
	w.finish("Succeeded")
	w.at("12-01 00:30", "Scheduled", "1201-0100")
	w.at("12-01 01:00", "Scheduled", "1201-0100")
	w.at("03-01 01:30", "Scheduled", "1201-0100")
	w.at("03-01 02:00", "Scheduled", "0301-0200 1201-0100")
}
