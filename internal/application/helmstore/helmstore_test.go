package helmstore

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func TestObjects(t *testing.T) {
	release := Release{Hooks: []Hook{{Kind: "Job", Name: "migrate"}}, Manifest: `---
# Source: only a comment
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  labels: {twice: a, twice: b}
  annotations: {helm.sh/resource-policy: " Keep"}
---
apiVersion: v1
kind: List
items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: listed, namespace: other}}]
---
apiVersion: example.test/v1
kind: Database
metadata: {name: mistyped}
spec:
  volumeClaimTemplates: none
  script: |
    ---
    kind: Secret
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  volumeClaimTemplates: [{metadata: {name: data}}]
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
`}
	objects, err := release.Objects()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, fmt.Sprintf("%s %s/%s kept=%t hook=%t %v", o.GroupKind(), o.Namespace, o.Name, o.Kept, o.Hook, o.Templates))
	}
	if want := []string{
		"PersistentVolumeClaim /data kept=true hook=false <nil>",
		"ConfigMap other/listed kept=false hook=false <nil>",
		"Database.example.test /mistyped kept=false hook=false <nil>",
		"StatefulSet.apps /db kept=false hook=false &{[data] true false}",
		"Job.batch /migrate kept=true hook=true <nil>",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHostileManifestsAreReadInBoundedMemory(t *testing.T) {
	for name, c := range map[string]struct {
		manifest string
		want     error
	}{
		"aliases":        {badinput.WideAliases(), nil},
		"many documents": {strings.Repeat("---\n", 3_000_000), ErrTooManyObjects},
		"not YAML":       {"a: [hunter2", ErrMalformed},
		"a huge object":  {strings.Repeat("#", 5<<20), ErrMalformed},
	} {
		t.Run(name, func(t *testing.T) {
			badinput.Within(t, MaxBytes>>20, func() {
				if _, err := (Release{Manifest: c.manifest}).Objects(); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

func TestInputsFollowTheVersionAndTheValuesAlone(t *testing.T) {
	inputs := func(version, values, manifest string) string {
		payload := fmt.Sprintf(`{"chart":{"metadata":{"version":%q}},"config":%s,"manifest":%q}`, version, values, manifest)
		release, err := Decode(&corev1.Secret{Type: SecretType, Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, []byte(payload))}})
		if err != nil {
			t.Fatal(err)
		}
		return release.Inputs
	}
	first := inputs("1.0.0", `{"a":1}`, "one password")
	if first != inputs("1.0.0", `{"a":1}`, "another") || first == inputs("1.0.1", `{"a":1}`, "") || first == inputs("1.0.0", `{"a":2}`, "") {
		t.Error("inputs should change with the version and the values, and with nothing else")
	}
}

func TestCurrent(t *testing.T) {
	for statuses, want := range map[string]string{
		"superseded deployed":         "[2]",
		"deployed pending-upgrade":    "[2 1]",
		"deployed failed failed":      "[3 1]",
		"superseded failed deployed":  "[3]",
		"uninstalled":                 "[]",
		strings.Repeat("failed ", 10): "[10]",
	} {
		secrets := []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "forged", Labels: map[string]string{VersionLabel: "99"}}}}
		for i, status := range strings.Fields(statuses) {
			secrets = append(secrets, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
				Name: SecretName("web", i+1), Labels: map[string]string{VersionLabel: fmt.Sprint(i + 1), StatusLabel: status},
			}})
		}
		var got []int32
		for _, revision := range Current("web", secrets) {
			got = append(got, revision.Number)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", statuses, got, want)
		}
	}
}
