package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestDiscoveryAndOpenAPI(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	harness.WantText(t, env.Kubectl(t, "api-resources", "--categories=vworkspace"), "appinst", "CatalogEntry", " op ", "OperationTemplate", "Cluster")
	if crds := env.Kubectl(t, "get", "crd", "-o", "name"); strings.Contains(crds, "vworkspace") {
		t.Errorf("a CRD of ours exists:\n%s", crds)
	}
	explain := func(path string) string { return strings.Join(strings.Fields(env.Kubectl(t, "explain", path)), " ") }
	harness.WantText(t, explain("appinst.spec.release"), "Correct", "Defaults to 5m", "-required-", "Immutable")
	harness.WantText(t, explain("operation.spec.parameters.targetVersion"), "<string>", "upgrade.helm")
	harness.WantText(t, explain("fleetop.spec.operation.parameters.toLatest"), "<boolean>", "upgrade.helm")
	harness.WantText(t, explain("operation.spec.parameters"), "csiSnapshotClassName", "hookName", "mounts")

	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/apps.vworkspace.io/v1alpha1", "/openapi/v3/apis/ops.vworkspace.io/v1alpha1"} {
		var body []byte
		env.Eventually(t, func() (err error) {
			body, err = env.Kube.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(t.Context())
			if err == nil && !bytes.Contains(body, []byte("io.vworkspace.")) {
				return errors.New("not aggregated yet")
			}
			return err
		})
		checkDocument(t, path, body)
	}
}

// checkDocument looks for what has broken other programs that read a cluster's OpenAPI.
func checkDocument(t *testing.T, path string, body []byte) {
	t.Helper()
	var document struct {
		Definitions map[string]json.RawMessage
		Components  struct{ Schemas map[string]json.RawMessage }
	}
	harness.Must(t, json.Unmarshal(body, &document))
	schemas := document.Definitions
	if schemas == nil {
		schemas = document.Components.Schemas
	}
	reference := regexp.MustCompile(`"\$ref":"#/[\w/]+/([^"]+)"`)
	for name, text := range schemas {
		if !strings.HasPrefix(name, "io.vworkspace.") {
			continue
		}
		for _, trap := range []string{`"anyOf"`, `"additionalProperties":true`, "__internal"} {
			if bytes.Contains(text, []byte(trap)) {
				t.Errorf("%s: %s holds %s", path, name, trap)
			}
		}
		for _, match := range reference.FindAllSubmatch(text, -1) {
			if schemas[string(match[1])] == nil {
				t.Errorf("%s: %s refers to the missing %s", path, name, match[1])
			}
		}
		var described struct {
			Properties map[string]struct{ Description string }
		}
		harness.Must(t, json.Unmarshal(text, &described))
		for field, property := range described.Properties {
			if property.Description == "" {
				t.Errorf("%s: %s.%s has no description", path, name, field)
			}
		}
	}
}
