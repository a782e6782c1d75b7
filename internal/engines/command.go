package engines

import (
	"context"
	"time"
)

// Exec runs a command in a container, and reports on it. A command can outlast many calls of an engine, so the
// first call with its ID starts it, and later ones only ask. A controller that has restarted starts it again.
type Exec func(context.Context, Command) CommandStatus

// Command is a program to run in a container. No shell reads it, and its output is discarded, as it could hold secrets.
type Command struct {
	// ID tells one run from all others, in every Operation.
	ID                        string
	Namespace, Pod, Container string
	Argv                      []string
	Timeout                   time.Duration
}

// CommandStatus is how a Command stands. One that has ended, and has no other field set, has succeeded.
type CommandStatus struct {
	HasEnded bool
	ExitCode int
	// TimedOut says that it is no longer waited for. Kubernetes has no way to end it.
	TimedOut bool
	// Problem says why it could not be started, or followed to its end.
	Problem string
}
