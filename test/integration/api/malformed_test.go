package api

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestMalformedWritesQuoteNoValue(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	const secret = "hunter2"
	n.Kubectl(t, "patch", "appinst/app", "-n", n.namespace, "-p", `{"spec":{"values":{"inline":{"password":"`+secret+`"}}}}`)
	inline := func(values string) string { return `{"spec":{"values":{"inline":` + values + `}}}` }
	for _, c := range []struct {
		name       string
		patch      types.PatchType // Without one, the body is created.
		body, want string
	}{
		{"create, wrong type", "", strings.Replace(n.withValues("new", "{}"), "1.0.0", "1.2", 1), "spec.chart.version: Invalid value: must be a string"},
		{"apply, text for values", types.ApplyPatchType, n.withValues("app", secret), "spec.values.inline: Invalid value: must be an object"},
		{"apply, list for values", types.ApplyPatchType, n.withValues("app", "["+secret+"]"), "spec.values.inline: Invalid value: must be an object"},
		{"merge, wrong type", types.MergePatchType, `{"spec":{"suspend":"yes"}}`, "spec.suspend: Invalid value: must be true or false"},
		{"merge, unknown field", types.MergePatchType, `{"spec":{"bogus":1}}`, `unknown field "spec.bogus"`},
		{"merge, huge number", types.MergePatchType, inline(`{"a":1e999}`), "64 bits"},
		{"strategic, unknown field", types.StrategicMergePatchType, `{"spec":{"bogus":"` + secret + `"}}`, `unknown field "spec.bogus"`},
		{"JSON, wrong type", types.JSONPatchType, `[{"op":"add","path":"/spec/suspend","value":"yes"}]`, "spec.suspend"},
		{"JSON, huge number", types.JSONPatchType, `[{"op":"add","path":"/spec/values/inline/a","value":1e999}]`, "64 bits"},
		{"a refusal by validation", types.MergePatchType, `{"spec":{"chart":{"name":"other"}}}`, "immutable"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rest := n.Clientset.AppsV1alpha1().RESTClient()
			request := rest.Post().SetHeader("Content-Type", "application/yaml")
			if c.patch != "" {
				request = rest.Patch(c.patch).Name("app")
			}
			err := request.Namespace(n.namespace).Resource("applicationinstances").UseProtobufAsDefault().
				Param("fieldManager", "test").Param("fieldValidation", "Strict").Body([]byte(c.body)).Do(t.Context()).Error()
			wantRefusal(t, err, 422, c.want)
			if strings.Contains(fmt.Sprint(err), secret) {
				t.Errorf("the refusal quotes a value: %v", err)
			}
		})
	}
}
