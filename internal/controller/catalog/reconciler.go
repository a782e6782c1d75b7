package catalog

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The reasons of an entry's condition Ready.
const (
	reasonReading    = "ReadingRepository"
	reasonListed     = "VersionsListed"
	reasonUnreadable = "RepositoryUnreadable"
)

// firstRetry doubles with each failure in a row, up to the interval.
const firstRetry = 10 * time.Second

// reconciler has one worker, which never waits for a repository: each read has a goroutine of its own.
type reconciler struct {
	client   client.Client
	reader   reader
	clock    clock.PassiveClock
	interval time.Duration
	// lifetime ends all reads. One that has ended calls enqueue.
	lifetime context.Context
	enqueue  func(reconcile.Request)
	// entries is by name. Only the worker touches it.
	entries map[string]*tracked
}

// target is all that a read depends on, but for the content of Secrets. A change of it is read at once.
type target struct {
	uid                            types.UID
	url, chart, secret, certSecret string
	allowPlainHTTP                 bool
}

// tracked is what the controller remembers of one entry.
type tracked struct {
	target target
	// running is nil unless a read is under way, which cancel ends.
	running <-chan outcome
	cancel  context.CancelFunc
	// listing is that of the last read that succeeded, and failure is set if a later one did not.
	listing listing
	failure error
	retry   time.Duration
	due     time.Time
}

type outcome struct {
	listing listing
	err     error
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	entry := &appsv1alpha1.CatalogEntry{}
	if err := r.client.Get(ctx, request.NamespacedName, entry); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if entry.Spec.Chart == nil {
		// It is gone, or the server has emptied its status.
		r.forget(request.Name)
		return reconcile.Result{}, nil
	}
	wanted, err := r.targetOf(ctx, entry)
	if err != nil {
		return reconcile.Result{}, err
	}
	state := r.track(entry, wanted)
	r.collect(state)
	var result reconcile.Result
	switch wait := state.due.Sub(r.clock.Now()); {
	case state.running != nil:
	case wait > 0:
		result.RequeueAfter = wait
	default:
		r.start(state, request)
	}
	if err := r.report(ctx, entry, state); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

func (r *reconciler) targetOf(ctx context.Context, entry *appsv1alpha1.CatalogEntry) (target, error) {
	var clusters opsv1alpha1.ClusterList
	if err := r.client.List(ctx, &clusters, client.UnsafeDisableDeepCopy); err != nil {
		return target{}, err
	}
	rules, chart := policy.Instances{Cluster: policy.Oldest(policy.Pointers(clusters.Items))}, entry.Spec.Chart
	var none appsv1alpha1.SecretReference
	return target{
		uid: entry.UID, url: chart.URL, chart: chart.Name, allowPlainHTTP: rules.Insecure(policy.PinnedChart(entry)),
		secret: ptr.Deref(chart.SecretRef, none).Name, certSecret: ptr.Deref(chart.CertSecretRef, none).Name,
	}, nil
}

// track begins anew when the target has changed. After a restart it goes on from the status, so that a restart reads nothing early.
func (r *reconciler) track(entry *appsv1alpha1.CatalogEntry, wanted target) *tracked {
	state, isKnown := r.entries[entry.Name]
	if isKnown && state.target == wanted {
		return state
	}
	r.forget(entry.Name)
	status := &entry.Status
	state = &tracked{target: wanted, listing: listing{versions: status.Versions}}
	isCurrent := status.ObservedGeneration == entry.Generation && meta.IsStatusConditionTrue(status.Conditions, appsv1alpha1.ConditionReady)
	if checked := status.LastCheckedTime; !isKnown && isCurrent && checked != nil && !checked.After(r.clock.Now()) {
		state.listing.at, state.due = checked.Time, checked.Add(r.interval)
	}
	r.entries[entry.Name] = state
	return state
}

func (r *reconciler) forget(name string) {
	if state := r.entries[name]; state != nil && state.running != nil {
		state.cancel()
	}
	delete(r.entries, name)
}

func (r *reconciler) start(state *tracked, request reconcile.Request) {
	ctx, cancel := context.WithCancel(r.lifetime)
	ended := make(chan outcome, 1)
	state.running, state.cancel = ended, cancel
	go func(wanted target, before listing) {
		defer cancel()
		listing, err := r.reader.read(ctx, wanted, before)
		if ctx.Err() == nil {
			ended <- outcome{listing, err}
			r.enqueue(request)
		}
	}(state.target, state.listing)
}

// collect takes the outcome of a read that has ended, and sets the time of the next.
func (r *reconciler) collect(state *tracked) {
	select {
	case ended := <-state.running:
		now := r.clock.Now()
		state.running, state.failure = nil, ended.err
		if ended.err != nil {
			state.retry = min(max(2*state.retry, firstRetry), r.interval)
			state.due = now.Add(state.retry)
			return
		}
		state.listing, state.retry, state.due = ended.listing, 0, now.Add(r.interval)
		// The API keeps whole seconds, and anything finer would look like a change.
		state.listing.at = now.Truncate(time.Second)
	default:
	}
}

// report writes what is remembered into the status, if that differs.
func (r *reconciler) report(ctx context.Context, entry *appsv1alpha1.CatalogEntry, state *tracked) error {
	status := entry.Status.DeepCopy()
	status.ObservedGeneration = entry.Generation
	ready := metav1.Condition{
		Type: appsv1alpha1.ConditionReady, ObservedGeneration: entry.Generation, LastTransitionTime: metav1.NewTime(r.clock.Now()),
	}
	hasListing := !state.listing.at.IsZero()
	if hasListing {
		status.Versions, status.LastCheckedTime = state.listing.versions, new(metav1.NewTime(state.listing.at))
	}
	hasFailedBefore := entry.Status.ObservedGeneration == entry.Generation && meta.IsStatusConditionFalse(status.Conditions, ready.Type)
	switch {
	case state.failure != nil:
		ready.Status, ready.Reason = metav1.ConditionFalse, reasonUnreadable
		ready.Message = fmt.Sprintf("The versions of chart %s can't be listed: %v.", state.target.chart, state.failure)
	case hasListing:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonListed, "status.versions is as the repository had it."
	case hasFailedBefore:
		return nil
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionUnknown, reasonReading, "The repository is being read."
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if equality.Semantic.DeepEqual(status, &entry.Status) {
		return nil
	}
	// The client decodes its answer into the entry, which must not share the versions with a running read.
	entry.Status = *status.DeepCopy()
	// After a conflict, the newer entry's event brings us back.
	if err := r.client.Status().Update(ctx, entry); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("writing the status: %w", err)
	}
	return nil
}
