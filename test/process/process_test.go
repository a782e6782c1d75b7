package process

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func shell(name, script string) Service {
	return Service{Name: name, Command: Command{Path: "sh", Args: []string{"-c", script}}}
}

func supervisor(t *testing.T) *Supervisor {
	s := NewSupervisor(t.TempDir())
	t.Cleanup(s.StopAll)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func logged(s *Supervisor, name string) func(context.Context) error {
	return func(context.Context) error {
		if content, err := os.ReadFile(s.LogPath(name)); len(content) == 0 {
			return errors.Join(errors.New("the log is empty"), err)
		}
		return nil
	}
}

func TestDeathIsReportedWithTheLog(t *testing.T) {
	s := supervisor(t)
	must(t, s.Start(t.Context(), shell("victim", "seq 1000 1100; echo last words; exit 3")))
	<-s.Health().Done()
	err := context.Cause(s.Health())
	wantError(t, err, "victim ended unexpectedly (exit status 3)", "\n1100\nlast words")
	if strings.Contains(err.Error(), "\n1001\n") {
		t.Errorf("more than the tail is quoted: %v", err)
	}
}

func TestDeathEndsTheWaitForReadiness(t *testing.T) {
	service := shell("victim", "echo bad flag")
	service.Ready = func(context.Context) error { return errors.New("not yet") }
	wantError(t, supervisor(t).Start(t.Context(), service), "exit status 0", "bad flag")
}

func TestStopKillAndStartAgain(t *testing.T) {
	s := supervisor(t)
	service := shell("sleeper", "exec sleep 600")
	for _, end := range []func(string) error{s.Stop, s.Kill} {
		must(t, s.Start(t.Context(), service))
		wantError(t, s.Start(t.Context(), service), "already running")
		pid := s.PID(service.Name)
		must(t, end(service.Name))
		if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) || s.PID(service.Name) != 0 {
			t.Errorf("process %d is still there: %v", pid, err)
		}
	}
	if err := context.Cause(s.Health()); err != nil {
		t.Errorf("an intended end was reported: %v", err)
	}
	wantError(t, s.Stop("other"), "other was not started")
}

func TestStopAllGoesBackwards(t *testing.T) {
	s := supervisor(t)
	order := filepath.Join(t.TempDir(), "order")
	for _, name := range []string{"first", "second"} {
		service := shell(name, `trap 'echo $NAME >>"$ORDER"; exit' TERM; echo up; while :; do sleep 0.1; done`)
		service.Env = []string{"NAME=" + name, "ORDER=" + order}
		service.Ready = logged(s, name)
		must(t, s.Start(t.Context(), service))
	}
	s.StopAll()
	got, err := os.ReadFile(order)
	must(t, err)
	if string(got) != "second\nfirst\n" {
		t.Errorf("stopped in order %q", got)
	}
}

func TestOutput(t *testing.T) {
	command := shell("", "cat; echo complaint >&2; exit 1").Command
	command.Stdin = "input"
	stdout, _, err := command.Output(t.Context())
	wantError(t, err, "exit status 1\ncomplaint")
	if stdout != "input" {
		t.Errorf("got output %q", stdout)
	}
}

// cancelOnWrite cancels a context as soon as a command has said anything.
type cancelOnWrite context.CancelFunc

func (c cancelOnWrite) Write(p []byte) (int, error) {
	c()
	return len(p), nil
}

func TestCancellingKillsDescendants(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// Run can return only once the grandchild has let go of the output pipe.
	err := shell("", "sleep 6000 & echo up; wait").Run(ctx, cancelOnWrite(cancel), io.Discard)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
