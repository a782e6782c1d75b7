package renderer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
)

func TestRunawayChartsFailTheirOwnPlan(t *testing.T) {
	const memory = "more than the limit of 256 MiB of memory"
	for name, tc := range map[string]struct {
		chart files
		want  string
	}{
		"includes":      {only(`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`), "calls itself"},
		"nests":         {only(`{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}`), "calls itself"},
		"tpl":           {files{"values.yaml": `a: "{{ tpl .Values.a . }}"`, "templates/a.yaml": `{{ tpl .Values.a . }}`}, "calls itself"},
		"map in a map":  {only(`{{ $a := dict }}{{ $_ := set $a "a" $a }}{{ $a }}`), "calls itself"},
		"one huge text": {only(`{{ repeat 2000000000 "x" }}`), memory},
		"many texts":    {only(`{{ $a := repeat 1000000 "x" }}{{ range until 2000 }}{{ $a }}{{ end }}`), memory},
		"large output":  {only(`# {{ repeat 9000000 "x" }}`), "renders more than the limit of 8 MiB"},
		"many objects":  {only("{{ range until 1001 }}\n---\n" + configMap("a{{ . }}", "null") + "{{ end }}"), "1000 objects"},
		"packed zeros":  {files{"zeros": strings.Repeat("0", maxUnpackedBytes+1)}, "32 MiB when unpacked"},
		"many lookups":  {only(`{{ range until 300 }}{{ lookup "v1" "Secret" "team" (print .) }}{{ end }}`), "200 different"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.chart)
			w.request.Timeout = 10 * time.Minute
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			result := w.plan("")
			runtime.ReadMemStats(&after)
			w.want(result.Plan.Failure, tc.want)
			if result.Summary == "" || len(result.Plan.Failure) > maxFailureBytes {
				t.Errorf("summary %q, and a failure of %d bytes", result.Summary, len(result.Plan.Failure))
			}
			if grown := after.TotalAlloc - before.TotalAlloc; grown > 32<<20 {
				t.Errorf("the parent has allocated %d MiB", grown>>20)
			}
		})
	}
}

func TestLoopEndsAtTheTimeLimit(t *testing.T) {
	w := newWorld(t, only(`{{ $n := until 10000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}`))
	w.request.Timeout = 6 * time.Second
	w.want(w.plan("").Summary, "longer than the limit of")
}

func TestRendererEndsWithItsParent(t *testing.T) {
	asked := make(chan struct{}, 1)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		<-r.Context().Done()
	}))
	defer silent.Close()
	w := &world{t: t}
	program, err := os.Executable()
	w.must(err)
	renderer := exec.CommandContext(t.Context(), program, chartplan.Command)
	input, err := renderer.StdinPipe()
	w.must(err)
	w.must(renderer.Start())
	_, err = fmt.Fprintln(input, asJSON(chartplan.Job{Server: silent.URL}))
	w.must(err)
	<-asked
	// The kernel does the same when the parent dies.
	w.must(input.Close())
	if err := renderer.Wait(); err == nil {
		t.Error("the renderer went on until it had an answer")
	}
}

func TestChartsReachNothingOutside(t *testing.T) {
	var requests atomic.Int32
	outside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer outside.Close()
	refusing := filepath.Join(t.TempDir(), "schema.json")
	w := newWorld(t, files{
		"values.schema.json": `{"properties": {"a": {"$ref": "` + outside.URL + `/a.json#/b"},
			"b": {"$ref": "file://` + filepath.ToSlash(refusing) + `"},
			"c": {"$ref": "#/$defs/number"}}, "$defs": {"number": {"type": "integer"}}}`,
		"templates/a.yaml": configMap("a", `{"host": "<{{ getHostByName "localhost" }}>"}`),
	}).deploy(configMap("a", "{}"))
	w.must(os.WriteFile(refusing, []byte("false"), 0o600))
	result := w.plan(`{"a": 1, "b": 1, "c": "text"}`)
	const want = `[{"subject":"c","message":"got string, want integer"}]`
	if got := asJSON(result.Plan.SchemaErrors); got != want || requests.Load() > 0 {
		t.Errorf("%d requests and the errors %s, want none and %s", requests.Load(), got, want)
	}
	w.want(result.Plan.Notes, "refers to other documents")
	if host := w.field(result, "a", "data.host").To; host != `"<>"` {
		t.Errorf("a template has resolved a name to %s", host)
	}
}

func TestLargePlanSaysWhatItCuts(t *testing.T) {
	var deployed []string
	for i := range 60 {
		deployed = append(deployed, configMap(fmt.Sprint("a", i), "{}"))
	}
	data := `{ {{ range until 60 }}"key{{ . }}": "{{ repeat 100 "x" }}",{{ end }} }`
	w := newWorld(t, only("{{ range until 60 }}\n---\n"+configMap("a{{ . }}", data)+"{{ end }}")).deploy(deployed...)
	plan := w.plan("").Plan
	w.want(plan.Notes, "too large to show the values", "no more than 50 fields")
	if size := len(asJSON(plan)); size > chartplan.MaxPlanBytes || len(plan.Objects) != 60 {
		t.Errorf("the plan has %d bytes and %d objects", size, len(plan.Objects))
	}
}
