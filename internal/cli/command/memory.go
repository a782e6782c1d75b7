package command

import (
	"context"
	"log/slog"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// memoryRefreshInterval is how soon a Pod that is resized in place is noticed.
const memoryRefreshInterval = time.Minute

// LimitMemory sets GOMEMLIMIT to nine tenths of the container's limit, less what its child processes may take.
// It does nothing if the environment sets GOMEMLIMIT, or if there is no limit.
func LimitMemory(ctx context.Context, forChildren uint64) {
	// The library logs a failure, and a program runs well enough without the setting.
	_, _ = memlimit.Set(
		memlimit.WithProvider(leavingRoom(memlimit.FromCgroup, forChildren)),
		memlimit.WithRefreshInterval(ctx, memoryRefreshInterval),
		memlimit.WithLogger(slog.New(logr.ToSlogHandler(klog.Background()))))
}

// leavingRoom gives the children at most half of a small container: they seldom run, and the collector would never rest.
func leavingRoom(container memlimit.Provider, forChildren uint64) memlimit.Provider {
	return func() (uint64, error) {
		limit, err := container()
		return limit - min(forChildren, limit/2), err
	}
}
