package fairlock

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestNamespacesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Lock
		entered := make(chan string, 4)
		for _, namespace := range []string{"flood", "flood", "flood", "neighbour"} {
			go func() {
				if leave, err := l.Acquire(t.Context(), namespace); err == nil {
					entered <- namespace
					time.Sleep(time.Second)
					leave()
					leave()
				}
			}()
			synctest.Wait()
		}
		var order []string
		for range cap(entered) {
			if synctest.Wait(); len(entered) != 1 {
				t.Fatalf("after %v, %d are in the lock", order, len(entered))
			}
			order = append(order, <-entered)
			time.Sleep(time.Second)
		}
		if !slices.Equal(order, []string{"flood", "neighbour", "flood", "flood"}) {
			t.Errorf("the order was %v", order)
		}
	})
}

func TestWhoeverGivesUpLeavesTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Lock
		leave, err := l.TryAcquire(t.Context(), "first")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := l.TryAcquire(t.Context(), "first"); !errors.Is(err, ErrBusy) || !l.Busy("first") {
			t.Errorf("a second try got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, namespace := range []string{"second", "first"} {
			if _, err := l.Acquire(ctx, namespace); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s got %v", namespace, err)
			}
		}
		if leave(); l.Busy("first") || l.Busy("second") {
			t.Error("a namespace is still in line")
		}
	})
}

func TestWidthLetsSeveralNamespacesIn(t *testing.T) {
	lock := Lock{Width: 2}
	for _, namespace := range []string{"a", "b"} {
		if _, err := lock.Acquire(t.Context(), namespace); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lock.Acquire(ended, "c"); err == nil {
		t.Error("a third namespace holds the lock")
	}
}
