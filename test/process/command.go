// Package process runs child processes that never outlive their parent.
package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Command is a program to run.
type Command struct {
	Path string
	Args []string
	// Env is added to this process's environment.
	Env   []string
	Dir   string
	Stdin string
}

// Output runs the command to its end, and returns what it wrote to standard
// output and standard error. The error of a failed command quotes the latter.
func (c Command) Output(ctx context.Context) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	if err = c.Run(ctx, &out, &errOut); err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(c.Path), strings.Join(c.Args, " "), err, errOut.String())
	}
	return out.String(), errOut.String(), err
}

// Run runs the command to its end. Cancelling ctx kills it and its descendants.
func (c Command) Run(ctx context.Context, stdout, stderr io.Writer) error {
	child, err := c.start(stdout, stderr)
	if err != nil {
		return err
	}
	select {
	case <-child.done:
		return child.err
	case <-ctx.Done():
		child.signal(syscall.SIGKILL)
		<-child.done
		return context.Cause(ctx)
	}
}

// child is a started command, and the leader of a process group.
type child struct {
	pid  int
	done chan struct{}
	// err may be read once done is closed.
	err error
}

func (c Command) start(stdout, stderr io.Writer) (*child, error) {
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	cmd.SysProcAttr = attributes()

	ch := &child{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		ch.pid = cmd.Process.Pid
		started <- nil
		ch.err = cmd.Wait()
		close(ch.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return ch, nil
}

func (c *child) exited() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *child) signal(sig syscall.Signal) {
	if !c.exited() {
		// The only possible error is that the group has just ended.
		_ = syscall.Kill(-c.pid, sig)
	}
}
