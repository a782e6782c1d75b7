package plugin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
)

func TestCompletionFollowsTheTypeOfASchedule(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"apiVersion": "ops.vworkspace.io/v1alpha1", "kind": "OperationTemplateList", "items": [
			{"metadata": {"name": "backup.velero"}, "spec": {"type": "Backup", "engine": "velero"}},
			{"metadata": {"name": "runCommand.job"}, "spec": {"type": "RunCommand", "engine": "job", "inputSchema": {"properties": {"image": {}}}}}]}`)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(strings.Replace(offline, "https://127.0.0.1:0", server.URL, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(clientcmd.RecommendedConfigPathEnvVar, kubeconfig)
	for line, want := range map[string]string{
		"schedule blog --template":                   "backup.velero\n",
		"schedule blog --type RunCommand --template": "runCommand.job\n",
		"schedule blog --type runcommand --engine":   "job\n",
		"schedule blog --type runcommand --param":    "image=\n",
	} {
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		Main(t.Context(), append(strings.Fields("kubectl_complete-vworkspace "+line), ""), streams)
		if got, _, _ := strings.Cut(out.String(), ":"); got != want {
			t.Errorf("%s offers %q, want %q", line, got, want)
		}
	}
}
