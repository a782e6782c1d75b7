// Package lane lets costly work through one piece at a time, with namespaces taking turns.
package lane

import (
	"context"
	"errors"
	"sync"
)

// ErrBusy means that the namespace already has work in the lane, or next in line for it.
var ErrBusy = errors.New("the namespace is already in line")

// Lane is ready to use as it is.
type Lane struct {
	mu sync.Mutex
	// inLine has a channel for each namespace, which is closed as it leaves.
	inLine map[string]chan struct{}
	// held serves those who wait for it in order.
	held chan struct{}
}

// Enter waits for the namespace's turn. Leave may be called more than once.
func (l *Lane) Enter(ctx context.Context, namespace string) (leave func(), err error) {
	for {
		left, joined := l.join(namespace)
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

// TryEnter waits for other namespaces only, so that one namespace can't tie up a pool of workers.
func (l *Lane) TryEnter(ctx context.Context, namespace string) (leave func(), err error) {
	if _, joined := l.join(namespace); !joined {
		return nil, ErrBusy
	}
	return l.hold(ctx, namespace)
}

// Busy reports whether TryEnter would return ErrBusy.
func (l *Lane) Busy(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inLine[namespace] != nil
}

func (l *Lane) join(namespace string) (left <-chan struct{}, joined bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.inLine, l.held = map[string]chan struct{}{}, make(chan struct{}, 1)
	}
	if earlier := l.inLine[namespace]; earlier != nil {
		return earlier, false
	}
	l.inLine[namespace] = make(chan struct{})
	return nil, true
}

func (l *Lane) hold(ctx context.Context, namespace string) (func(), error) {
	select {
	case l.held <- struct{}{}:
		return sync.OnceFunc(func() { <-l.held; l.part(namespace) }), nil
	case <-ctx.Done():
		l.part(namespace)
		return nil, ctx.Err()
	}
}

func (l *Lane) part(namespace string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.inLine[namespace])
	delete(l.inLine, namespace)
}
