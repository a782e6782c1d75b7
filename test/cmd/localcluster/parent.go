package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// followParent returns a context that ends when the parent dies or is interrupted.
//
// make passes SIGTERM on, but not SIGINT: it assumes that a terminal sent that
// to everyone, restores the signal's default action, and waits for its
// children. The change of action is the only sign that they get.
func followParent(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	parent := os.Getppid()
	caught := catchesInterrupt(parent)
	go func() {
		defer cancel()
		for os.Getppid() == parent && (!caught || catchesInterrupt(parent)) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(250 * time.Millisecond):
			}
		}
	}()
	return ctx
}

func catchesInterrupt(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return false
	}
	for line := range strings.Lines(string(status)) {
		if field, ok := strings.CutPrefix(line, "SigCgt:"); ok {
			mask, err := strconv.ParseUint(strings.TrimSpace(field), 16, 64)
			return err == nil && mask&(1<<(syscall.SIGINT-1)) != 0
		}
	}
	return false
}
