// Package podexec runs commands in containers, in the background of the calls that ask for them.
package podexec

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	utilexec "k8s.io/client-go/util/exec"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	// patience is how long the call that starts a command waits for it. Most end within that, which keeps a pause short.
	patience = time.Second
	// memory is how long an ending is remembered, for a caller that failed to store it.
	memory = 10 * time.Minute
)

// Runner remembers the commands that this process has started.
type Runner struct {
	// stream runs a command to its end.
	stream func(context.Context, engines.Command) error
	runs   sync.Map
}

type run struct {
	ended  chan struct{}
	status engines.CommandStatus
}

// New returns a Runner that uses the subresource pods/exec.
func New(config *rest.Config) *Runner {
	return &Runner{stream: func(ctx context.Context, command engines.Command) error { return stream(ctx, config, command) }}
}

// Exec is an engines.Exec.
func (r *Runner) Exec(ctx context.Context, command engines.Command) engines.CommandStatus {
	stored, wasStarted := r.runs.LoadOrStore(command.ID, &run{ended: make(chan struct{})})
	current, _ := stored.(*run)
	if !wasStarted {
		go r.follow(context.WithoutCancel(ctx), command, current)
		select {
		case <-current.ended:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
	select {
	case <-current.ended:
		return current.status
	default:
		return engines.CommandStatus{}
	}
}

func (r *Runner) follow(ctx context.Context, command engines.Command, current *run) {
	ctx, cancel := context.WithTimeout(ctx, command.Timeout)
	defer cancel()
	var exit utilexec.ExitError
	switch err := r.stream(ctx, command); {
	case err == nil:
	case errors.As(err, &exit):
		current.status.ExitCode = exit.ExitStatus()
	case ctx.Err() != nil:
		current.status.TimedOut = true
	default:
		current.status.Problem = err.Error()
	}
	current.status.HasEnded = true
	close(current.ended)
	time.AfterFunc(memory, func() { r.runs.Delete(command.ID) })
}

func stream(ctx context.Context, config *rest.Config, command engines.Command) error {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	options := &corev1.PodExecOptions{Container: command.Container, Command: command.Argv, Stdout: true, Stderr: true}
	url := core.RESTClient().Post().Namespace(command.Namespace).Resource("pods").Name(command.Pod).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: io.Discard, Stderr: io.Discard})
}
