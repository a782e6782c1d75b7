package podexec

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	utilexec "k8s.io/client-go/util/exec"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

func TestCommandOutlivesTheCallThatStartsItAndRunsOnce(t *testing.T) {
	for _, test := range []struct {
		takes time.Duration
		err   error
		want  engines.CommandStatus
	}{
		{5 * time.Minute, nil, engines.CommandStatus{HasEnded: true}},
		{5 * time.Minute, utilexec.CodeExitError{Err: errors.New("failed"), Code: 7}, engines.CommandStatus{HasEnded: true, ExitCode: 7}},
		{5 * time.Minute, errors.New("no route"), engines.CommandStatus{HasEnded: true, Problem: "no route"}},
		{time.Hour, nil, engines.CommandStatus{HasEnded: true, TimedOut: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			runs := 0
			runner := &Runner{stream: func(ctx context.Context, _ engines.Command) error {
				runs++
				select {
				case <-time.After(test.takes):
					return test.err
				case <-ctx.Done():
					return ctx.Err()
				}
			}}
			command := engines.Command{ID: "one", Timeout: 6 * time.Minute}
			call, end := context.WithCancel(t.Context())
			if status := runner.Exec(call, command); status.HasEnded {
				t.Fatalf("the first call waited for %+v", status)
			}
			end()
			time.Sleep(7 * time.Minute)
			if got := runner.Exec(t.Context(), command); got != test.want || runs != 1 {
				t.Errorf("got %+v after %d runs, want %+v", got, runs, test.want)
			}
		})
	}
}
