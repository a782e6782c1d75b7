package velero

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

func serving(stored results) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		compressed := gzip.NewWriter(response)
		_ = json.NewEncoder(compressed).Encode(stored)
		_ = compressed.Close()
	}
}

func inTenant(entries ...string) findings {
	return findings{Namespaces: map[string][]string{ct.Namespace: entries, "stranger": {"a stranger's trouble"}}}
}

func signed(name, link string) string {
	return inVelero("DownloadRequest", name, "", fmt.Sprintf("status: {downloadURL: %q}", link))
}

func TestBackupNamesVelerosErrors(t *testing.T) {
	store := httptest.NewTLSServer(serving(results{Errors: inTenant(" name: /web-0 message: /Error running pre hooks for pod error: /exit code 3")}))
	defer store.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw}))
	w := newWorld(t, inVelero("BackupStorageLocation", "private", "", "spec: {default: true, objectStorage: {caCert: "+authority+"}}"))
	nightly, _ := begun(w, "nightly", "storageLocation: private")
	w.Patch(withStatus(nightly, "phase: PartiallyFailed, errors: 2"))
	w.Want(nightly.Observe(), "Running/VeleroBackupInProgress: reading the warnings and errors")
	w.Patch(signed(nightly.ObjectName(), store.URL))
	result := nightly.Observe()
	w.Want(result, "Failed/VeleroBackupPartiallyFailed: errors: [web-0: Error running pre hooks for pod: exit code 3]")
	if strings.Contains(result.Message, "stranger") || w.Exists(signed(nightly.ObjectName(), "")) {
		t.Errorf("it shows another namespace's entry, or leaves its request: %s", result.Message)
	}
}

func TestRestoresWarningsAreJudged(t *testing.T) {
	const (
		immutable = `Secret "db" is invalid: data: Forbidden: field is immutable when ` + "`immutable`" + ` is set`
		existing  = `could not restore, Secret:db already exists. Warning: the in-cluster version is different than the backed-up version`
		claim     = `PersistentVolumeClaim "data" is invalid: spec: Forbidden: spec is immutable after creation`
	)
	huge := results{Warnings: inTenant(strings.Repeat("x", maxResultsBytes))}
	tests := []struct {
		name, policy string
		// store is nil where Velero signs no link.
		store http.HandlerFunc
		want  string
	}{
		{"a refused update", "update", serving(results{Warnings: inTenant(claim, immutable)}),
			`Failed/UpdateRefused: again: [Secret "db" is invalid: data: Forbidden (immutable)]`},
		{"an existing claim", "update", serving(results{Warnings: inTenant(claim)}), `Succeeded/Done: warnings: [PersistentVolumeClaim "data"`},
		{"an object left alone", "none", serving(results{Warnings: inTenant(existing)}), "Succeeded/Done: the backup's differ: Secret db"},
		{"no link", "none", nil, "Succeeded/Done: no link to them came from Velero"},
		{"no proof of an update", "update", http.NotFound, "Failed/UpdateRefused: refused the controller with status 404"},
		{"a store that hangs up", "none", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "Succeeded/Done: can't reach"},
		{"a redirect", "none", http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP, "Succeeded/Done: with status 302"},
		{"too much", "none", serving(huge), "Succeeded/Done: too large"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, inVelero("Restore", "r", "", "spec: {backupName: b, existingResourcePolicy: "+test.policy+"}"))
			run := w.Operation("back", typeRestore, "backupName: b").Run
			judge := func() engines.Result {
				result, err := installed.judge(t.Context(), run, restoreKind, metav1.ObjectMeta{Name: "r"},
					status{Phase: phaseCompleted, Warnings: 1}, engines.Report(engines.Succeeded, "Done", "done"), ct.Namespace)
				w.Must(err)
				return result
			}
			w.Want(judge(), "Running/VeleroRestoreInProgress")
			if test.store == nil {
				w.Clock.SetTime(w.Clock.Now().Add(linkPatience))
			} else {
				store := httptest.NewServer(test.store)
				defer store.Close()
				w.Patch(signed("r", store.URL+"/results?signature=hunter2"))
			}
			result := judge()
			w.Want(result, test.want)
			if strings.Contains(result.Message, "hunter2") {
				t.Errorf("it shows the signed link: %s", result.Message)
			}
		})
	}
}

func TestFindingsQuoteNoContent(t *testing.T) {
	for entry, want := range map[string]string{
		`error restoring secrets/t/db: Secret "db" is invalid: [data[key]: Invalid value: "hunter2": bad, type: Required value]`: "" +
			`error restoring secrets/t/db: Secret "db" is invalid: data[key]: Invalid value`,
		`Pod "p" is invalid: spec: Forbidden: pod updates may not change` + "\n- Value: hunter2":  `Pod "p" is invalid: spec: Forbidden`,
		`admission webhook "w" denied the request: hunter2 is weak`:                               `admission webhook "w" denied the request`,
		`error restoring secrets/t/db: secrets "db" is forbidden: policy denied request: hunter2`: `error restoring secrets/t/db: secrets "db" is forbidden: policy denied request`,
		`error restoring pods/t/p: admission webhook "w" denied the request: no limits`:           `error restoring pods/t/p: admission webhook "w" denied the request: no limits`,
		`Put "https://store.test/b?signature=hunter2": EOF`:                                       `Put "<address>": EOF`,
		strings.Repeat("é", 400): strings.Repeat("é", maxFindingRunes) + "…",
	} {
		if got := wordFinding(entry); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
