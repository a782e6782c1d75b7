package plugin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
)

func TestRestoreFromAVolSyncBackup(t *testing.T) {
	// Each Operation is in the phase that it is named after.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "ops.vworkspace.io/v1alpha1", "kind": "Operation", "metadata": {"name": %q},
			"spec": {"type": "Backup", "engine": "volsync"},
			"status": {"phase": %[1]q, "finishedAt": "2026-01-31T04:00:00Z", "admitted": {"parameters": {"repository": {"secretName": "restic"}}}}}`,
			path.Base(r.URL.Path))
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(strings.Replace(offline, "https://127.0.0.1:0", server.URL, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(clientcmd.RecommendedConfigPathEnvVar, kubeconfig)
	for from, want := range map[string]string{
		"Succeeded": "kubectl vworkspace restore blog --engine volsync -p repository.secretName=restic -p restoreAsOf=2026-01-31T04:00:00Z --in-place -n team",
		"Failed":    "has not succeeded",
	} {
		streams, _, _, errOut := genericiooptions.NewTestIOStreams()
		status := Main(t.Context(), []string{"kubectl-vworkspace", "restore", "blog", "--from", from, "--in-place", "--yes"}, streams)
		if status != 1 || !strings.Contains(errOut.String(), want) {
			t.Errorf("exit status %d with %q, want 1 with %q", status, errOut, want)
		}
	}
}
