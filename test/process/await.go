package process

import (
	"context"
	"fmt"
	"time"
)

const (
	awaitTimeout = 3 * time.Minute
	probeTimeout = 10 * time.Second
	probePeriod  = 200 * time.Millisecond
)

// Await polls check until it returns nil. It gives up after a few minutes, with the last error.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	deadline := time.After(awaitTimeout)
	for {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := check(probeCtx)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return fmt.Errorf("%s is not ready after %s: %w", what, awaitTimeout, err)
		case <-time.After(probePeriod):
		}
	}
}
