package tools

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// One differing pin beneath client-go makes Go compile and vet all of it again, which takes minutes.
func TestModulesShareOneClientGo(t *testing.T) {
	const clientGo = "k8s.io/client-go"
	root, err := Root()
	if err != nil {
		t.Fatal(err)
	}
	beneath := strings.Fields(goOutput(t, root, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", clientGo+"/kubernetes"))
	ours := pins(t, root, "go.mod")
	compared := 0
	for _, pattern := range []string{"hack/tools/*/go.mod", "test/*/go.mod"} {
		files, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			theirs := pins(t, root, file)
			if theirs[clientGo] != ours[clientGo] {
				continue
			}
			compared++
			for module, version := range theirs {
				if slices.Contains(beneath, module) && version != ours[module] {
					t.Errorf("%s has %s %s, and the root module %s: raise the older one", file, module, version, ours[module])
				}
			}
		}
	}
	if compared == 0 {
		t.Errorf("no other module has %s %s: raise theirs too", clientGo, ours[clientGo])
	}
}

func pins(t *testing.T, dir, file string) map[string]string {
	t.Helper()
	var parsed struct {
		Require []struct{ Path, Version string }
	}
	if err := json.Unmarshal([]byte(goOutput(t, dir, "mod", "edit", "-json", file)), &parsed); err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, module := range parsed.Require {
		versions[module.Path] = module.Version
	}
	return versions
}

func goOutput(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, _, err := process.Command{Path: "go", Dir: dir, Args: args}.Output(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return out
}
