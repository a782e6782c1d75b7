// Package follow keeps track of one object, through broken watches and outages.
package follow

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

const (
	// Pause is the time between one attempt and the next.
	Pause = 2 * time.Second
	// attemptLimit replaces a connection that has gone silent without closing.
	attemptLimit = 30 * time.Second
	// doubtedRefusals is how many refusals in a row are taken for an outage.
	doubtedRefusals = 15
)

// ErrDeleted says that the object is gone, or that another has taken its name.
var ErrDeleted = errors.New("it was deleted")

// Client reads objects of one kind.
type Client[T metav1.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// Follower follows an object.
type Follower[T metav1.Object] struct {
	Client Client[T]
	Clock  clock.Clock
	// Done is given each state of the object, some of them twice.
	Done func(T) bool
	// Trouble is told of each error after which the follower tries again.
	Trouble func(error)
}

// Until follows an object until Done is true, and returns the last state that it saw.
func (f Follower[T]) Until(ctx context.Context, object T) (T, error) {
	if f.Done(object) {
		return object, nil
	}
	var refusals Refusals
	for first := true; ; first = false {
		done, err := f.attempt(ctx, &object)
		switch {
		case done:
			return object, nil
		case ctx.Err() != nil:
			return object, context.Cause(ctx)
		case errors.Is(err, ErrDeleted) || IsGone(err):
			return object, ErrDeleted
		case refusals.Lasting(err) || first && isRefusal(err):
			return object, err
		case err != nil:
			f.Trouble(err)
		}
		select {
		case <-ctx.Done():
			return object, context.Cause(ctx)
		case <-f.Clock.After(Pause):
		}
	}
}

// attempt reads the object, then watches it. Without a watch, attempts amount to polling.
func (f Follower[T]) attempt(ctx context.Context, last *T) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	name, uid := (*last).GetName(), (*last).GetUID()
	see := func(object T) (bool, error) {
		if object.GetUID() != uid {
			return false, ErrDeleted
		}
		*last = object
		return f.Done(object), nil
	}

	object, err := f.Client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if done, err := see(object); done || err != nil {
		return done, err
	}
	// Without a resourceVersion a watch begins with the present state, so it can't be too old.
	watcher, err := f.Client.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil {
		return false, nil
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			break
		}
		if done, err := see(object); done || err != nil {
			return done, err
		}
		if event.Type == watch.Deleted {
			return false, ErrDeleted
		}
	}
	return false, nil
}

// IsGone tells an object that doesn't exist from an API that isn't served, which is a 404 too.
func IsGone(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Name != ""
}

// Refusals tells a right that was taken away from a kube-apiserver that has just started,
// which refuses everyone until it has read the roles.
type Refusals struct{ inARow int }

// Lasting takes each attempt's outcome, and reports when trying again is no use.
func (r *Refusals) Lasting(err error) bool {
	if r.inARow++; !isRefusal(err) {
		r.inARow = 0
	}
	return r.inARow > doubtedRefusals
}

func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}
