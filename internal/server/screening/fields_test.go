package screening

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestScreenKnowsEveryLimit(t *testing.T) {
	scheme := scheme.New()
	for _, c := range []struct {
		object runtime.Object
		path   string
		limit  int
	}{
		{&appsv1alpha1.ApplicationInstance{}, "spec.values.inline", 512 << 10},
		{&appsv1alpha1.CatalogEntry{}, "spec.integrations.certManager.values", 64 << 10},
		{&appsv1alpha1.CatalogEntry{}, "spec.values.defaults", 64 << 10},
		{&appsv1alpha1.CatalogEntry{}, "spec.values.enforced", 64 << 10},
		{&appsv1alpha1.ApplicationInstance{}, "status.catalogValues.defaults", 64 << 10},
		{&appsv1alpha1.ApplicationInstance{}, "status.catalogValues.enforced", 512 << 10},
		{&appsv1alpha1.ApplicationInstance{}, "status.heldEdit.released.enforced", 512 << 10},
		{&appsv1alpha1.ApplicationInstance{}, "status.heldEdit.released.values.inline", 512 << 10},
		{&opsv1alpha1.Operation{}, "spec.parameters", 256 << 10},
		{&opsv1alpha1.OperationSchedule{}, "spec.operation.parameters", 256 << 10},
		{&opsv1alpha1.FleetOperation{}, "spec.operation.parameters", 32 << 10},
		{&opsv1alpha1.OperationTemplate{}, "spec.parameters", 256 << 10},
		{&opsv1alpha1.OperationTemplate{}, "spec.inputSchema", 64 << 10},
	} {
		keys := strings.Split(c.path, ".")
		document := func(value string) string {
			return `{"` + strings.Join(keys, `":{"`) + `":` + value + strings.Repeat("}", len(keys))
		}
		header := http.Header{}
		if err := allowFreeFormPatch(header, []byte(document(`{"a":1}`))); err != nil || header.Get("Content-Type") == "" {
			t.Errorf("%s: a strategic merge patch is not made a merge patch: %v", c.path, err)
		}
		// The spaces don't count.
		sized := func(size int) string { return `{ "a": "` + strings.Repeat("x", size-len(`{"a":""}`)) + `" }` }
		for _, body := range []struct {
			mediaType string
			text      string
			refused   bool
		}{
			{runtime.ContentTypeJSON, document(sized(c.limit)), false},
			{runtime.ContentTypeJSON, document(sized(c.limit + 1)), true},
			{runtime.ContentTypeJSON, document(`{"a":1e999}`), true},
			{runtime.ContentTypeJSON, document(`"text"`), true},
			{runtime.ContentTypeJSON, document(`null`), false},
			{string(types.ApplyPatchType), "---\n" + document(sized(c.limit+1)), true},
			{string(types.MergePatchType), document(sized(c.limit + 1)), true},
			{string(types.MergePatchType), document(`{"` + strings.Repeat("x", c.limit) + `":null}`), false},
			{string(types.JSONPatchType), fmt.Sprintf(`[{"op":"add","path":"/%s","value":%s}]`, strings.Join(keys, "/"), sized(c.limit+1)), true},
		} {
			errs := screen(scheme, c.object.DeepCopyObject(), body.mediaType, []byte(body.text))
			if body.refused != (len(errs) > 0) || body.refused && errs[0].Field != c.path {
				t.Errorf("%T, %s, %.80s: got %v, want refused: %t", c.object, body.mediaType, body.text, errs, body.refused)
			}
		}
	}
}

// A time that doesn't parse ends the decoding, which would leave the values after it unseen.
func TestAnApplyWithABadTimeIsRefused(t *testing.T) {
	for path, body := range map[string]string{
		"metadata.creationTimestamp":             `{"metadata":{"creationTimestamp":"hunter2"},"spec":{"values":{"inline":{"a":1e999}}}}`,
		"status.conditions.0.lastTransitionTime": "status: {conditions: [{lastTransitionTime: hunter2}]}",
	} {
		errs := screen(scheme.New(), &appsv1alpha1.ApplicationInstance{}, string(types.ApplyPatchType), []byte(body))
		if len(errs) == 0 || errs[0].Field != path || strings.Contains(errs[0].Error(), "hunter2") {
			t.Errorf("%s: got %v", path, errs)
		}
	}
}

// What the screen lets through reaches the field manager with values that are within the limits.
func FuzzScreen(f *testing.F) {
	const head = `{"apiVersion":"apps.vworkspace.io/v1alpha1","kind":"ApplicationInstance","spec":{`
	f.Add(head+`"values":{"inline":{"a":[1,null]}}}}`, false)
	f.Add(head+`"suspend":1,"values":{"inline":{"a":1e999}}}}`, false)
	f.Add(head+`"values":{"inline":{}},"values":{"inline":"hunter2"}}}`, true)
	f.Add("spec:\n  values:\n    inline: &a {b: "+strings.Repeat("[", 63)+strings.Repeat("]", 63)+"}", true)
	scheme := scheme.New()
	codecs := serializer.NewCodecFactory(scheme)
	f.Fuzz(func(t *testing.T, body string, asYAML bool) {
		mediaType := runtime.ContentTypeJSON
		if asYAML {
			mediaType = runtime.ContentTypeYAML
		}
		if yamlsize.Check([]byte(body), yamlsize.Max) != nil {
			return
		}
		// As a patch or as protobuf, it must at least not panic.
		for _, other := range []string{string(types.JSONPatchType), string(types.MergePatchType), runtime.ContentTypeProtobuf} {
			screen(scheme, &appsv1alpha1.ApplicationInstance{}, other, []byte(body))
		}
		if errs := screen(scheme, &appsv1alpha1.ApplicationInstance{}, mediaType, []byte(body)); len(errs) > 0 {
			if strings.Contains(errs[0].ErrorBody(), "hunter2") {
				t.Errorf("the refusal quotes a value: %v", errs)
			}
			return
		}
		decoder, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
		instance := &appsv1alpha1.ApplicationInstance{}
		if _, _, err := decoder.Serializer.Decode([]byte(body), nil, instance); err != nil || instance.Spec.Values == nil {
			return
		}
		freeform.Normalize(instance.Spec.Values.Inline, nil)
		if errs := freeform.Validate(instance.Spec.Values.Inline, freeform.MaxValuesBytes, nil); len(errs) > 0 {
			t.Errorf("the screen missed: %v", errs)
		}
	})
}
