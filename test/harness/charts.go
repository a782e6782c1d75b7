package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Chart is the path of a packaged chart.
type Chart string

// Chart packages a chart of test/charts at a version.
func (e *Env) Chart(t testing.TB, name, version string) Chart {
	t.Helper()
	return e.packageChart(t, e.ChartDir(name), version)
}

// ChartFromFiles packages files, by their paths such as "templates/job.yaml". Chart.yaml is optional.
func (e *Env) ChartFromFiles(t testing.TB, name, version string, files map[string]string) Chart {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	writeFile(t, filepath.Join(dir, "Chart.yaml"), fmt.Sprintf("apiVersion: v2\nname: %q\nversion: %q\n", name, version))
	for path, content := range files {
		writeFile(t, filepath.Join(dir, path), content)
	}
	return e.packageChart(t, dir, version)
}

func (e *Env) packageChart(t testing.TB, dir, version string) Chart {
	t.Helper()
	archive, err := e.PackageChart(t.Context(), dir, version, t.TempDir())
	Must(t, err)
	return Chart(archive)
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
}
