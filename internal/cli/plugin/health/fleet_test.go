package health

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestFleetOperationsThatWaitForAPerson(t *testing.T) {
	const (
		running  = `{"metadata":{"name":"a"},"status":{"phase":"Running"}}`
		halted   = `{"metadata":{"name":"b"},"status":{"phase":"Halted"}}`
		restored = `{"metadata":{"name":"c"},"status":{"phase":"Failed","conditions":[{"type":"Failed","reason":"StoreRestored"}]}}`
		failed   = `{"metadata":{"name":"d"},"status":{"phase":"Failed","conditions":[{"type":"Failed","reason":"InstancesFailed"}]}}`
	)
	type verdict struct {
		subject string
		is      Verdict
	}
	for name, c := range map[string]struct {
		code  int
		items string
		want  []verdict
	}{
		"none":              {http.StatusOK, "", nil},
		"an earlier server": {http.StatusNotFound, "", nil},
		"a tenant":          {http.StatusForbidden, "", []verdict{{"FleetOperations", Skipped}}},
		"all is well":       {http.StatusOK, running + "," + failed, []verdict{{"FleetOperations", Passed}}},
		"two wait": {
			http.StatusOK, running + "," + halted + "," + restored, []verdict{{"FleetOperation b", Warning}, {"FleetOperation c", Warning}},
		},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, `{"items":[`+c.items+`]}`)
		}))
		var got []verdict
		for _, finding := range (Checker{Kube: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}).fleetOperations(t.Context()) {
			got = append(got, verdict{finding.Subject, finding.Verdict})
		}
		if server.Close(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
