package operation

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func newFairQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{
		Name: name, Queue: &roundRobin{waiting: map[string][]reconcile.Request{}},
	})
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{
		Name:          name,
		DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: queue}),
	})
}

// roundRobin serves namespaces in turn, so that one tenant's flood delays another by one
// request at most. The work queue around it locks, and drops duplicates.
type roundRobin struct {
	turns   []string
	waiting map[string][]reconcile.Request
	length  int
}

func (q *roundRobin) Touch(reconcile.Request) {}

func (q *roundRobin) Len() int {
	return q.length
}

func (q *roundRobin) Push(request reconcile.Request) {
	if len(q.waiting[request.Namespace]) == 0 {
		q.turns = append(q.turns, request.Namespace)
	}
	q.waiting[request.Namespace] = append(q.waiting[request.Namespace], request)
	q.length++
}

func (q *roundRobin) Pop() reconcile.Request {
	namespace := q.turns[0]
	requests := q.waiting[namespace]
	q.turns = q.turns[1:]
	if len(requests) == 1 {
		delete(q.waiting, namespace)
	} else {
		q.waiting[namespace] = requests[1:]
		q.turns = append(q.turns, namespace)
	}
	q.length--
	return requests[0]
}
