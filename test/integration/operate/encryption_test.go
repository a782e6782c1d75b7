package operate

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// It follows docs/install.md. No user can rewrite the built-in templates, so the server's start must.
func TestChangingTheKeyLeavesEverythingReadable(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.yaml")
	useKeys := func(names ...string) {
		var keys []string
		for _, name := range names {
			keys = append(keys, fmt.Sprintf("{name: %s, secret: %q}", name, base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))))
		}
		harness.Must(t, os.WriteFile(config, fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: ["*.*"], providers: [{secretbox: {keys: [%s]}}]}]
`, strings.Join(keys, ", ")), 0o600))
	}
	useKeys("old")
	env := harness.Start(t, cluster.Options{
		Without: append(cluster.Flux(), cluster.KubeControllerManager, cluster.Controller),
		Args:    map[string][]string{cluster.APIServer: {"--encryption-provider-config=" + config}},
	})
	namespace := env.Namespace(t)
	imported := command(namespace, "imported")
	imported.Annotations = map[string]string{opsv1alpha1.ImportedAnnotation: "2026-01-02T03:04:05Z"}
	imported.Status.Phase = opsv1alpha1.PhaseSucceeded
	env.Create(t, placeholder(namespace, "blog"), command(namespace, "pending"), imported)
	all := func(format string) (out string) {
		env.Eventually(t, func() error {
			result := env.TryKubectl(t, "", "get", "applicationinstances,operations,operationtemplates", "--all-namespaces", "--output", format)
			out = result.Stdout
			return result.Err
		})
		return out
	}
	before := all("name")
	harness.WantText(t, before, "/blog", "/pending", "/imported", "/upgrade.helm")

	useKeys("new", "old")
	env.RestartComponent(t, cluster.APIServer)
	for line := range strings.Lines(env.TryKubectl(t, all("json"), "replace", "--filename", "-").Stderr) {
		if strings.HasPrefix(line, "Error") {
			harness.WantText(t, line, "built-in template")
		}
	}
	useKeys("new")
	env.RestartComponent(t, cluster.APIServer)
	if after := all("name"); after != before {
		t.Errorf("without the old key, the store holds:\n%swant:\n%s", after, before)
	}
}
