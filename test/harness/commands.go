package harness

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Err is nil after exit status 0, and otherwise quotes Stderr.
	Err error
}

// Kubectl runs kubectl as the user, and returns its output. It must succeed.
func (u *User) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	result := u.TryKubectl(t, "", args...)
	Must(t, result.Err)
	return result.Stdout
}

// TryKubectl runs kubectl as the user with stdin as its input. It may fail.
func (u *User) TryKubectl(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	command := u.cluster.KubectlCommand(args...)
	command.Stdin = stdin
	return u.Run(t, command)
}

// Helm runs helm as the user, and returns its output. It must succeed.
func (u *User) Helm(t testing.TB, args ...string) string {
	t.Helper()
	result := u.Run(t, u.cluster.HelmCommand(args...))
	Must(t, result.Err)
	return result.Stdout
}

// Run runs a command with the user's KUBECONFIG. It may fail.
func (u *User) Run(t testing.TB, command process.Command) Result {
	t.Helper()
	command.Env = append(command.Env, "KUBECONFIG="+u.Kubeconfig)
	stdout, stderr, err := command.Output(t.Context())
	return Result{Stdout: stdout, Stderr: stderr, Err: err}
}
