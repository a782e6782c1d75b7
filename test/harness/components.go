package harness

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const mentionLines = 10

// StopComponent ends a component with SIGTERM. It runs again after
// StartComponent, or when the test ends. On the shared cluster only a test
// that doesn't call t.Parallel may do this.
func (e *Env) StopComponent(t testing.TB, name string) {
	t.Helper()
	e.disturb(t, name)
	Must(t, e.Processes.Stop(name))
}

// KillComponent is StopComponent with SIGKILL.
func (e *Env) KillComponent(t testing.TB, name string) {
	t.Helper()
	e.disturb(t, name)
	Must(t, e.Processes.Kill(name))
}

// StartComponent starts a stopped component as it last ran, and waits until it is ready.
func (e *Env) StartComponent(t testing.TB, name string) {
	t.Helper()
	service, err := e.Processes.Service(name)
	Must(t, err)
	Must(t, e.Processes.Start(t.Context(), service))
}

// RestartComponent stops a component and starts it again. Further flags last until the test ends.
func (e *Env) RestartComponent(t testing.TB, name string, args ...string) {
	t.Helper()
	e.StopComponent(t, name)
	service, err := e.Processes.Service(name)
	Must(t, err)
	service.Args = append(service.Args, args...)
	Must(t, e.Processes.Start(t.Context(), service))
}

// disturb arranges for a component to be put back as it is now when the test ends.
func (e *Env) disturb(t testing.TB, name string) {
	t.Helper()
	original, err := e.Processes.Service(name)
	if err != nil {
		t.Fatalf("%v; a test that stops components can't run under %s", err, runDirVariable)
	}
	if e.shared {
		t.Setenv("TEST_DISTURBS_CLUSTER", name) // Panics in a parallel test, which is the point.
	}
	t.Cleanup(func() {
		current, err := e.Processes.Service(name)
		Must(t, err)
		if e.Processes.PID(name) != 0 && slices.Equal(current.Args, original.Args) {
			return
		}
		Must(t, e.Processes.Stop(name))
		Must(t, e.Processes.Start(context.Background(), original))
	})
}

// Log returns all that a component has written.
func (e *Env) Log(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(e.Processes.LogPath(name))
	Must(t, err)
	return string(content)
}

// logPaths lists the logs that most often explain a failure.
func (e *Env) logPaths() []string {
	var paths []string
	for _, name := range []string{cluster.APIServer, cluster.SourceController, cluster.HelmController, cluster.Controller} {
		path := e.Processes.LogPath(name)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func (e *Env) tails() string {
	var out strings.Builder
	for _, path := range e.logPaths() {
		out.WriteString(process.Tail(path) + "\n")
	}
	return out.String()
}

// mentions returns the last lines of each log that name a namespace.
func (e *Env) mentions(namespace string) string {
	out := []string{"What the logs say of namespace " + namespace + ":\n"}
	for _, path := range e.logPaths() {
		content, err := os.ReadFile(path)
		if err != nil {
			out = append(out, err.Error()+"\n")
		}
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(content))), func(line string) bool {
			return !strings.Contains(line, namespace)
		})
		if len(lines) > 0 {
			out = append(append(out, "--- "+path+"\n"), lines[max(0, len(lines)-mentionLines):]...)
		}
	}
	return strings.Join(out, "")
}
