package flux

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// recordings holds, for each watch recording of helm-controller 1.6.3 and source-controller
// 1.9.6 in testdata, the phases that it must go through, each with the version that runs.
var recordings = map[string]string{
	"delete":                             "Installing Deployed:0.1.0",
	"delete-suspended":                   "Fetching Installing Deployed:0.1.0",
	"failed-install":                     "Fetching Installing Failed",
	"failed-upgrade-no-remediation":      "Fetching Installing Deployed:0.1.0 Upgrading Failed Upgrading Deployed:0.1.0",
	"failed-upgrade-render":              "Fetching Installing Deployed:0.1.0 Upgrading Failed",
	"failed-upgrade-rollback-no-retries": "Fetching Installing Deployed:0.1.0 Upgrading RolledBack:0.1.0",
	// Recorded with one retry, which we never ask for.
	"failed-upgrade-rollback":          "Fetching Installing Deployed:0.1.0 Upgrading RolledBack:0.1.0 Upgrading RolledBack:0.1.0 Upgrading Deployed:0.1.0",
	"helmrepository-http":              "Fetching Installing Deployed:0.1.0 Fetching Upgrading Deployed:0.2.0 Fetching Unreachable",
	"helmrepository-oci":               "Fetching Unreachable Fetching Installing Deployed:0.1.0",
	"install":                          "Fetching Installing Deployed:0.1.0",
	"missing-chart-version-on-upgrade": "Fetching Installing Deployed:0.1.0 Fetching Unreachable",
	"missing-chart-version":            "Unreachable Fetching Installing Deployed:0.1.0",
	"missing-valuesfrom-secret":        "Installing Failed Installing Deployed:0.1.0 Upgrading Deployed:0.1.0",
	"plain-http-named-host":            "Unreachable Fetching Installing Deployed:0.1.0",
	"plain-http-without-insecure":      "Installing Deployed:0.1.0",
	"suspend":                          "Fetching Installing Deployed:0.1.0 Paused Upgrading Deployed:0.1.0",
	"unreachable-registry":             "Unreachable",
	"upgrade":                          "Fetching Installing Deployed:0.1.0 Fetching Upgrading Deployed:0.2.0 Upgrading Deployed:0.2.0",
	"values-literal":                   "Fetching Installing Deployed:0.1.0",
	"values-precedence":                "Fetching Installing Deployed:0.1.0",
	"values-targetpath-nested":         "Fetching Installing Deployed:0.1.0",
}

func TestRecordings(t *testing.T) {
	files, err := filepath.Glob("testdata/*.jsonl")
	if err != nil || len(files) != len(recordings) {
		t.Errorf("%d recordings but %d expectations (%v)", len(files), len(recordings), err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".jsonl")
		t.Run(name, func(t *testing.T) {
			var phases []string
			replay(t, name, func(o Observation, state State) {
				phase := string(state.Phase)
				if state.Phase == Deployed || state.Phase == RolledBack {
					phase += ":" + RunningVersion(o.Release)
				}
				if failed := state.Phase == Failed || state.Phase == RolledBack || state.Phase == Unreachable; failed && state.Message == "" {
					t.Errorf("%s has no message", state.Phase)
				}
				phases = append(phases, phase)
			})
			if got := strings.Join(slices.Compact(phases), " "); got != recordings[name] {
				t.Errorf("phases:\n got %s\nwant %s", got, recordings[name])
			}
		})
	}
}

// replay classifies each state of a recording, with the annotations that Release would have set.
func replay(t *testing.T, name string, visit func(Observation, State)) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var o Observation
	for line := range bytes.Lines(content) {
		object := decodeEvent(t, line)
		if object.GetDeletionTimestamp() != nil {
			return
		}
		Trim(object)
		switch object := object.(type) {
		case *helmv2.HelmRelease:
			object.Annotations = map[string]string{sinceAnnotation: strconv.FormatInt(object.Generation, 10)}
			if o.Release != nil && sameInputs(object, o.Release) {
				object.Annotations = maps.Clone(o.Release.Annotations)
			} else {
				o.WasDeployed = false
			}
			o.Release = object
			if object.Spec.Chart != nil {
				o.Version = object.Spec.Chart.Spec.Version
			}
		case *sourcev1.OCIRepository:
			o.WasDeployed = o.WasDeployed && o.Source.GetGeneration() == object.Generation
			o.Source, o.Version = object, object.Spec.Reference.Tag
		case *sourcev1.HelmRepository:
			o.Source = object
		case *sourcev1.HelmChart:
			o.Chart = object
		}
		if o.Release != nil && o.Source != nil {
			state := Classify(o)
			visit(o, state)
			o.WasDeployed = state.Phase == Deployed
		}
	}
}

func decodeEvent(t *testing.T, line []byte) client.Object {
	t.Helper()
	var kind struct{ Object metav1.TypeMeta }
	if err := json.Unmarshal(line, &kind); err != nil {
		t.Fatal(err)
	}
	event := struct{ Object client.Object }{map[string]client.Object{
		helmv2.HelmReleaseKind:      &helmv2.HelmRelease{},
		sourcev1.OCIRepositoryKind:  &sourcev1.OCIRepository{},
		sourcev1.HelmRepositoryKind: &sourcev1.HelmRepository{},
		sourcev1.HelmChartKind:      &sourcev1.HelmChart{},
	}[kind.Object.Kind]}
	if err := json.Unmarshal(line, &event); err != nil {
		t.Fatal(err)
	}
	return event.Object
}
