package eventqueue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

var pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "files", UID: "1", ResourceVersion: "7"}}

// start runs a queue of ten whose requests get answer's answer. It returns the Events that were tried since it was last asked.
func start(t *testing.T, answer func(*eventsv1.Event) error) (*Queue, func() []*eventsv1.Event) {
	tries := make(chan *eventsv1.Event, 100)
	q := newQueue(fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			tries <- object.(*eventsv1.Event)
			return answer(object.(*eventsv1.Event))
		},
	}).Build(), 10)
	go func() { _ = q.Start(t.Context()) }()
	return q, func() (all []*eventsv1.Event) {
		for synctest.Wait(); len(tries) > 0; {
			all = append(all, <-tries)
		}
		return all
	}
}

func TestRepeatsAreSentHalfHourly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, tried := start(t, func(*eventsv1.Event) error { return nil })
		for _, step := range []struct {
			after  time.Duration
			reason string
			sent   int
		}{{0, "Started", 1}, {time.Minute, "Started", 0}, {0, "Stopping", 1}, {repeatAfter, "Started", 1}} {
			time.Sleep(step.after)
			q.Eventf(pod, nil, corev1.EventTypeNormal, step.reason, "Run", "%s", "100%s")
			events := tried()
			if len(events) != step.sent {
				t.Fatalf("%+v: sent %d", step, len(events))
			}
			for _, e := range events {
				if e.Note != "100%s" || e.Namespace != "tenant" || e.Regarding.Kind != "Pod" || e.Regarding.UID != "1" || e.Reason != step.reason {
					t.Errorf("%+v: sent %v", step, e)
				}
			}
		}
	})
}

// All that a deleted namespace leaves behind is reported about the namespace.
func TestAnotherRelatedObjectIsNoRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, tried := start(t, func(*eventsv1.Event) error { return nil })
		for _, name := range []string{"first", "second"} {
			q.Eventf(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tenant"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}, corev1.EventTypeWarning, "LeftBehind", "Deleting", "")
			if events := tried(); len(events) != 1 || events[0].Related.Name != name || events[0].Namespace != metav1.NamespaceDefault {
				t.Errorf("for %s, sent %v", name, events)
			}
		}
	})
}

func TestAWaveCostsNoMoreThanTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled := make(chan struct{})
		q, tried := start(t, func(*eventsv1.Event) error { <-stalled; return nil })
		for i := range 50 {
			q.Eventf(pod, nil, corev1.EventTypeNormal, "Step"+strconv.Itoa(i), "Run", "")
			synctest.Wait()
		}
		if count := len(tried()); count != senders {
			t.Errorf("%d requests are in flight, want %d", count, senders)
		}
		close(stalled)
		if count := len(tried()); count != 10 {
			t.Errorf("%d Events had waited, want 10", count)
		}
	})
}

func TestEventsYieldToABacklogForATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, tried := start(t, func(*eventsv1.Event) error { return nil })
		var backlog atomic.Int64
		q.backlog.Store(new(func() int { return int(backlog.Load()) }))
		for i, step := range []struct {
			name           string
			backlog, added int
			after          time.Duration
			sent           int
		}{
			{"a long backlog", longBacklog, 1, time.Minute, 0},
			{"its end", longBacklog - 1, 0, time.Second, 1},
			{"one that never ends", longBacklog, 1, maxYield + time.Second, 1},
			{"a queue that is filling", longBacklog, 8, time.Second, 1},
		} {
			backlog.Store(int64(step.backlog))
			for j := range step.added {
				q.Eventf(pod, nil, corev1.EventTypeNormal, fmt.Sprint(i, j), "Run", "")
			}
			time.Sleep(step.after)
			if sent := min(len(tried()), 1); sent != step.sent {
				t.Errorf("with %s, sent %d", step.name, sent)
			}
		}
	})
}

func TestOnlyOutagesAreWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(2 * time.Second)
		q, tried := start(t, func(e *eventsv1.Event) error {
			switch {
			case e.Reason == "Refused":
				return apierrors.NewForbidden(eventsv1.Resource("events"), e.Name, errors.New("quota"))
			case time.Now().Before(back):
				return errors.New("connection refused")
			}
			return nil
		})
		q.Eventf(pod, nil, corev1.EventTypeNormal, "Refused", "Run", "")
		q.Eventf(pod, nil, corev1.EventTypeNormal, "Delayed", "Run", "")
		time.Sleep(time.Hour)
		var reasons []string
		for _, e := range tried() {
			reasons = append(reasons, e.Reason)
		}
		if slices.Sort(reasons); !slices.Equal(reasons, []string{"Delayed", "Delayed", "Delayed", "Refused"}) {
			t.Errorf("tried %v", reasons)
		}
	})
}
