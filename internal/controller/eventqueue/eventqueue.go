// Package eventqueue sends Events at a bounded cost. client-go's recorder starts a request for
// every Event at once, and keeps each for up to twelve minutes, so a wave of changes both
// crowds out the controller's own writes and multiplies its memory.
package eventqueue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const (
	reporter = "vworkspace-controller"
	// capacity holds three Events for each of 10,000 instances.
	capacity = 30000
	senders  = 2
	// A repeat is sent again after repeatAfter, so that the cluster, which keeps an Event for an hour, always has one.
	repeatAfter, remembered = 30 * time.Minute, 1024
	longBacklog             = 50
	maxYield, yieldPoll     = 3 * time.Minute, 250 * time.Millisecond
	callTimeout             = 10 * time.Second
)

// retries span about two minutes.
var retries = wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: 8}

// report is what makes an Event a repeat, as in client-go: the object's version counts, and the note doesn't.
type report struct {
	regarding, related   corev1.ObjectReference
	kind, reason, action string
}

type entry struct {
	report
	note string
	at   time.Time
}

// Queue is an events.EventRecorder.
type Queue struct {
	client   client.Client
	instance string
	retries  wait.Backoff
	waiting  chan *entry
	recent   *cache.LRUExpireCache
	dropped  atomic.Int64
	// backlog counts the work that Events yield to.
	backlog atomic.Pointer[func() int]
}

// Add returns a recorder that sends for as long as the manager leads.
func Add(mgr manager.Manager) (*Queue, error) {
	q := newQueue(mgr.GetClient(), capacity)
	return q, mgr.Add(q)
}

func newQueue(c client.Client, size int) *Queue {
	host, _ := os.Hostname()
	return &Queue{client: c, instance: reporter + "-" + host, retries: retries, waiting: make(chan *entry, size), recent: cache.NewLRUExpireCache(remembered)}
}

// Yield returns a source that adds no requests. In a controller that watches it, Events
// wait for a long backlog to clear, so that a wave of changes is carried out first.
func (q *Queue) Yield() source.Source {
	return source.Func(func(_ context.Context, work workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		q.backlog.Store(new(work.Len))
		return nil
	})
}

// Eventf implements events.EventRecorder. It never blocks.
func (q *Queue) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	about, err := reference.GetReference(q.client.Scheme(), regarding)
	other := &corev1.ObjectReference{}
	if err == nil && related != nil {
		other, err = reference.GetReference(q.client.Scheme(), related)
	}
	if err != nil {
		klog.ErrorS(err, "Could not name the object of an Event", "reason", reason)
		return
	}
	r := report{*about, *other, kind, reason, action}
	if _, repeated := q.recent.Get(r); repeated {
		return
	}
	select {
	case q.waiting <- &entry{r, fmt.Sprintf(note, args...), time.Now()}:
		q.recent.Add(r, nil, repeatAfter)
	default:
		q.dropped.Add(1)
	}
}

// Start implements manager.Runnable.
func (q *Queue) Start(ctx context.Context) error {
	var group sync.WaitGroup
	for range senders {
		group.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case next := <-q.waiting:
					q.yield(ctx, next.at.Add(maxYield))
					if err := q.send(ctx, next); err != nil && ctx.Err() == nil {
						klog.ErrorS(err, "Could not send an Event", "object", klog.KRef(next.regarding.Namespace, next.regarding.Name), "reason", next.reason)
					}
				}
				if count := q.dropped.Swap(0); count > 0 {
					klog.ErrorS(nil, "Dropped Events, because too many were waiting", "count", count)
				}
			}
		})
	}
	group.Wait()
	return nil
}

func (q *Queue) yield(ctx context.Context, until time.Time) {
	// The only error is the end of the context.
	_ = wait.PollUntilContextCancel(ctx, yieldPoll, true, func(context.Context) (bool, error) {
		backlog := q.backlog.Load()
		return backlog == nil || (*backlog)() < longBacklog || len(q.waiting) > cap(q.waiting)/2 || !time.Now().Before(until), nil
	})
}

func (q *Queue) send(ctx context.Context, e *entry) error {
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: recordutil.GenerateEventName(e.regarding.Name, e.at.UnixNano()), Namespace: cmp.Or(e.regarding.Namespace, metav1.NamespaceDefault)},
		EventTime:  metav1.NewMicroTime(e.at), ReportingController: reporter, ReportingInstance: q.instance,
		Regarding: e.regarding, Type: e.kind, Reason: e.reason, Action: e.action, Note: e.note,
	}
	if e.related.Name != "" {
		event.Related = &e.related
	}
	var last error
	err := wait.ExponentialBackoffWithContext(ctx, q.retries, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		last = q.client.Create(ctx, event)
		// Any answer is final: a webhook that fails on one tenant's Events must not hold up another's.
		var answer apierrors.APIStatus
		return last == nil || errors.As(last, &answer), nil
	})
	// It exists if the answer to an earlier try was lost.
	if apierrors.IsAlreadyExists(last) || apierrors.IsNotFound(last) || apierrors.HasStatusCause(last, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return cmp.Or(last, err)
}
