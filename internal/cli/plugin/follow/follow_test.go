package follow

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

type object = *metav1.PartialObjectMetadata

// state is done in generation 2.
func state(uid types.UID, generation int64) object {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: uid, Generation: generation}}
}

// attempt is the answers to one read and one watch.
type attempt struct {
	object           object
	getErr, watchErr error
	events           []watch.Event
}

type script struct {
	clock.Clock
	current attempt
	next    []attempt
}

func (*script) After(time.Duration) <-chan time.Time { return time.After(0) }

func (s *script) Get(context.Context, string, metav1.GetOptions) (object, error) {
	s.current, s.next = s.next[0], s.next[1:]
	return s.current.object, s.current.getErr
}

func (s *script) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	events := make(chan watch.Event, len(s.current.events))
	for _, event := range s.current.events {
		events <- event
	}
	close(events)
	return watch.NewProxyWatcher(events), s.current.watchErr
}

func TestUntil(t *testing.T) {
	resource := schema.GroupResource{Resource: "operations"}
	pending, done, forbidden := state("1", 1), state("1", 2), apierrors.NewForbidden(resource, "a", errors.New("no"))
	unserved := apierrors.NewGenericServerResponse(http.StatusNotFound, "get", resource, "a", "", 0, true)
	doubted := slices.Repeat([]attempt{{getErr: forbidden}}, doubtedRefusals)
	for name, test := range map[string]struct {
		attempts []attempt
		want     error
		troubles int
	}{
		"an event":               {attempts: []attempt{{object: pending, events: []watch.Event{{Type: watch.Modified, Object: done}}}}},
		"a closed watch":         {attempts: []attempt{{object: pending}, {object: done}}},
		"a watch error":          {attempts: []attempt{{object: pending, events: []watch.Event{{Type: watch.Error, Object: &metav1.Status{}}}}, {object: done}}},
		"no right to watch":      {attempts: []attempt{{object: pending, watchErr: forbidden}, {object: done}}},
		"an outage":              {attempts: []attempt{{getErr: apierrors.NewServiceUnavailable("down")}, {getErr: unserved}, {object: done}}, troubles: 2},
		"deleted once it's done": {attempts: []attempt{{object: pending, events: []watch.Event{{Type: watch.Deleted, Object: done}}}}},
		"deleted":                {attempts: []attempt{{object: pending, events: []watch.Event{{Type: watch.Deleted, Object: pending}}}}, want: ErrDeleted},
		"deleted unseen":         {attempts: []attempt{{getErr: apierrors.NewNotFound(resource, "a")}}, want: ErrDeleted},
		"replaced":               {attempts: []attempt{{object: state("2", 2)}}, want: ErrDeleted},
		"no right to read":       {attempts: []attempt{{getErr: forbidden}}, want: forbidden},
		"a cluster that starts":  {attempts: []attempt{{object: pending}, {getErr: forbidden}, {object: done}}, troubles: 1},
		"two that start":         {attempts: slices.Concat([]attempt{{object: pending}}, doubted, []attempt{{object: pending}}, doubted, []attempt{{object: done}}), troubles: 2 * doubtedRefusals},
		"a right taken away":     {attempts: slices.Concat([]attempt{{object: pending}}, doubted, doubted), want: forbidden, troubles: doubtedRefusals},
	} {
		t.Run(name, func(t *testing.T) {
			server, troubles := &script{next: test.attempts}, 0
			last, err := Follower[object]{
				Client: server, Clock: server, Done: func(o object) bool { return o.Generation == 2 }, Trouble: func(error) { troubles++ },
			}.Until(t.Context(), pending)
			if !errors.Is(err, test.want) || (err == nil) != (last == done) || troubles != test.troubles {
				t.Errorf("got generation %d, error %v and %d troubles; want error %v and %d", last.Generation, err, troubles, test.want, test.troubles)
			}
		})
	}
}
