package apiserver

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestScreenKnowsEveryLimit(t *testing.T) {
	scheme := serverScheme()
	for _, c := range []struct {
		object runtime.Object
		path   string
		limit  int
	}{
		{&appsv1alpha1.ApplicationInstance{}, "spec.values.inline", 512 << 10},
		{&appsv1alpha1.CatalogEntry{}, "spec.integrations.certManager.values", 64 << 10},
		{&opsv1alpha1.Operation{}, "spec.parameters", 256 << 10},
		{&opsv1alpha1.OperationSchedule{}, "spec.operation.parameters", 256 << 10},
		{&opsv1alpha1.OperationTemplate{}, "spec.parameters", 256 << 10},
		{&opsv1alpha1.OperationTemplate{}, "spec.inputSchema", 64 << 10},
	} {
		keys := strings.Split(c.path, ".")
		document := func(value string) string {
			return `{"` + strings.Join(keys, `":{"`) + `":` + value + strings.Repeat("}", len(keys))
		}
		// The spaces don't count.
		sized := func(size int) string { return `{ "a": "` + strings.Repeat("x", size-len(`{"a":""}`)) + `" }` }
		for _, body := range []struct {
			mediaType types.PatchType
			text      string
			refused   bool
		}{
			{runtime.ContentTypeJSON, document(sized(c.limit)), false},
			{runtime.ContentTypeJSON, document(sized(c.limit + 1)), true},
			{runtime.ContentTypeJSON, document(`{"a":1e999}`), true},
			{runtime.ContentTypeJSON, document(`"text"`), true},
			{runtime.ContentTypeJSON, document(`null`), false},
			{types.ApplyPatchType, "---\n" + document(sized(c.limit+1)), true},
			{types.MergePatchType, document(sized(c.limit + 1)), true},
			{types.MergePatchType, document(`{"` + strings.Repeat("x", c.limit) + `":null}`), false},
			{types.JSONPatchType, fmt.Sprintf(`[{"op":"add","path":"/%s","value":%s}]`, strings.Join(keys, "/"), sized(c.limit+1)), true},
		} {
			errs := screen(scheme, c.object.DeepCopyObject(), string(body.mediaType), []byte(body.text))
			if body.refused != (len(errs) > 0) || body.refused && errs[0].Field != c.path {
				t.Errorf("%T, %s, %.80s: got %v, want refused: %t", c.object, body.mediaType, body.text, errs, body.refused)
			}
		}
	}
}
