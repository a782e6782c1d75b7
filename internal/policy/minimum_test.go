package policy

import (
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestShortfall(t *testing.T) {
	// An installation holds the one version of each kind.
	type installation map[string]string
	with := func(version, fields string) string {
		return "{name: " + version + ", served: true, schema: {openAPIV3Schema: {properties: {spec: {" + fields + "}}}}}"
	}
	bare := with("v1alpha1", "x-kubernetes-preserve-unknown-fields: true")
	for _, test := range []struct {
		engine    opsv1alpha1.OperationEngine
		installed installation
		isTooOld  bool
	}{
		{"velero", nil, false},
		{"velero", installation{"PodVolumeRestore": with("v1", "properties: {pod: {}}")}, true},
		{"velero", installation{"PodVolumeRestore": with("v1", "properties: {cancel: {}}")}, false},
		{"volsync", installation{"ReplicationDestination": with("v1alpha1", "properties: {restic: {properties: {previous: {}}}}")}, true},
		{"volsync", installation{"ReplicationDestination": with("v1alpha1", "properties: {restic: {properties: {cleanupCachePVC: {}}}}")}, false},
		{"volsync", installation{"ReplicationDestination": bare}, false},
		{"snapshot", installation{"VolumeSnapshot": with("v1beta1", "")}, true},
		{"snapshot", installation{"VolumeSnapshot": with("v1", "")}, false},
		{"workflow", installation{"Workflow": bare}, false},
		{"job", nil, false},
	} {
		got := MinimumOf(test.engine).Shortfall(func(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
			version, exists := test.installed[kind.Kind]
			if !exists {
				return nil
			}
			definition := &apiextensionsv1.CustomResourceDefinition{}
			if err := yaml.UnmarshalStrict([]byte("spec: {versions: ["+version+"]}"), definition); err != nil {
				t.Fatal(err)
			}
			return definition
		})
		if (got != "") != test.isTooOld {
			t.Errorf("%s with %v: got %q", test.engine, test.installed, got)
		}
	}
}
