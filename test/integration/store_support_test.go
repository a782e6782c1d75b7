package integration

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// storeSite is a cluster whose store a test saves and restores.
type storeSite struct {
	*harness.Env
	t *testing.T
}

func newStoreSite(t *testing.T) storeSite {
	return storeSite{harness.Start(t, cluster.Options{}), t}
}

func (s storeSite) snapshot(args ...string) {
	s.t.Helper()
	server, err := s.Processes.Service(cluster.APIServer)
	harness.Must(s.t, err)
	args = slices.Concat([]string{"snapshot"}, args, []string{"--data-dir", s.Path("data", cluster.APIServer)})
	harness.Must(s.t, s.Run(s.t, process.Command{Path: server.Path, Args: args}).Err)
}

func (s storeSite) save() string {
	s.t.Helper()
	file := filepath.Join(s.t.TempDir(), "snapshot")
	s.snapshot("save", file)
	return file
}

// restore leaves the controller stopped.
func (s storeSite) restore(file string) {
	s.t.Helper()
	s.StopComponent(s.t, cluster.Controller)
	s.StopComponent(s.t, cluster.APIServer)
	s.snapshot("restore", file)
	s.StartComponent(s.t, cluster.APIServer)
}

func (s storeSite) check() string {
	s.t.Helper()
	return strings.Join(strings.Fields(s.TryKubectl(s.t, "", "vworkspace", "check").Stdout), " ")
}

// awaitReleasesWithoutInstance waits until the controller's metric has just the releases of these names.
func (s storeSite) awaitReleasesWithoutInstance(namespace string, names ...string) {
	s.t.Helper()
	var want []string
	for _, name := range names {
		labels := fmt.Sprintf("application_instance=%q,name=%q,namespace=%q", name, name, namespace)
		want = append(want, "vworkspace_release_without_instance{"+labels+"} 1")
	}
	s.Eventually(s.t, func() error {
		response, err := http.Get("http://" + s.Addr(cluster.MetricsPort(cluster.Controller)) + "/metrics")
		if err != nil {
			return err
		}
		content, err := io.ReadAll(response.Body)
		got := slices.DeleteFunc(strings.Split(string(content), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "vworkspace_release_without_instance")
		})
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return errors.Join(err, response.Body.Close())
	})
}
