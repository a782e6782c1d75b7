// Package fairlock runs costly work one piece at a time, with namespaces taking turns.
package fairlock

import (
	"context"
	"errors"
	"sync"
)

// ErrBusy means that the namespace already holds the lock, or is waiting for it.
var ErrBusy = errors.New("the namespace is already in line")

// Lock is a mutex whose queue holds each namespace at most once. The zero value is ready to use.
type Lock struct {
	// Width is how many namespaces may hold it at once, if more than one may.
	Width int

	mu sync.Mutex
	// inLine has a channel for each namespace that holds or awaits the lock. It is closed when the namespace leaves.
	inLine map[string]chan struct{}
	// held has room for one value a holder, and serves its senders in order.
	held chan struct{}
}

// Acquire waits for the namespace's turn. Release may be called more than once.
func (l *Lock) Acquire(ctx context.Context, namespace string) (release func(), err error) {
	for {
		left, joined := l.joinLine(namespace)
		if joined {
			return l.hold(ctx, namespace)
		}
		select {
		case <-left:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// TryAcquire waits for other namespaces only, so that one namespace can't tie up a pool of workers.
func (l *Lock) TryAcquire(ctx context.Context, namespace string) (release func(), err error) {
	if _, joined := l.joinLine(namespace); !joined {
		return nil, ErrBusy
	}
	return l.hold(ctx, namespace)
}

// Busy reports whether TryAcquire would return ErrBusy.
func (l *Lock) Busy(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inLine[namespace] != nil
}

func (l *Lock) joinLine(namespace string) (left <-chan struct{}, joined bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.inLine, l.held = map[string]chan struct{}{}, make(chan struct{}, max(l.Width, 1))
	}
	if earlier := l.inLine[namespace]; earlier != nil {
		return earlier, false
	}
	l.inLine[namespace] = make(chan struct{})
	return nil, true
}

func (l *Lock) hold(ctx context.Context, namespace string) (func(), error) {
	select {
	case l.held <- struct{}{}:
		return sync.OnceFunc(func() { <-l.held; l.leaveLine(namespace) }), nil
	case <-ctx.Done():
		l.leaveLine(namespace)
		return nil, ctx.Err()
	}
}

func (l *Lock) leaveLine(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.inLine[namespace])
	delete(l.inLine, namespace)
}
