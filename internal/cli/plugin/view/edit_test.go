package view

import (
	"io"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestHeldEditShowsWhatDiffersFromTheRelease(t *testing.T) {
	var instance appsv1alpha1.ApplicationInstance
	if err := yaml.UnmarshalStrict([]byte(`
spec: {chart: {version: 2.0.0}, values: {inline: {same: 1, host: "new\u202e"}}, suspend: true}
status: {heldEdit: {released: {chart: {version: 1.0.0}, values: {inline: {same: 1, gone: true}}}}}`), &instance); err != nil {
		t.Fatal(err)
	}
	page := terminal.NewScreen(io.Discard).NewPage()
	if err := HeldEdit(page, &instance); err != nil {
		t.Fatal(err)
	}
	want := `The edit changes:
  spec.chart.version: "1.0.0" -> "2.0.0"
  spec.values.inline.gone: true -> (none)
  spec.values.inline.host: (none) -> "new\u202e"`
	if got := strings.TrimSpace(page.String()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
