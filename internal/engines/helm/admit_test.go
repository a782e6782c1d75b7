package helm

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestAdmit(t *testing.T) {
	type target = appsv1alpha1.ApplicationInstance
	const version, values = `{"targetVersion":"2.0.0"}`, `{"valuesPatch":{"off":true}}`
	flux := func(i *target) { i.ManagedFields[0].Manager = "kustomize-controller" }
	tests := []struct {
		name, parameters string
		fixed            bool
		edit             func(*target)
		want             string
	}{
		{name: "a version needs no right", parameters: version, want: "version 2.0.0"},
		{name: "values need update", parameters: values, want: "version 1.0.0, right update"},
		{name: "unless a template fixes them", parameters: values, fixed: true, want: "version 1.0.0"},
		{name: "nothing to change", parameters: "{}", want: "error spec.parameters.targetVersion"},
		{name: "a range", parameters: `{"targetVersion":"^2"}`, want: "error spec.parameters.targetVersion"},
		{name: "toLatest that is false", parameters: `{"toLatest":false,"planOnly":true}`, want: "error spec.parameters.targetVersion"},
		{name: "two versions", parameters: `{"toLatest":true,"targetVersion":"2.0.0"}`, want: "error spec.parameters.toLatest"},
		{name: "a revision and a version", parameters: `{"toRevision":1,"targetVersion":"2.0.0"}`, want: "error spec.parameters.toRevision"},
		{name: "a revision and the latest", parameters: `{"toRevision":1,"toLatest":true}`, want: "error spec.parameters.toRevision"},
		{name: "a revision and values", parameters: `{"toRevision":1,"valuesPatch":{}}`, want: "error spec.parameters.toRevision"},
		{name: "a revision that isn't kept", parameters: `{"toRevision":1}`, want: "right update, error spec.parameters.toRevision"},
		{name: "a placeholder", parameters: version, edit: func(i *target) { i.Spec.Chart = nil }, want: "error spec.targetRef.name"},
		{name: "values in a Secret", parameters: values, edit: func(i *target) { i.Spec.Values = &appsv1alpha1.ValuesSpec{Source: "secretRef"} },
			want: "right update, error spec.parameters.valuesPatch"},
		{name: "values that grow too large", parameters: fmt.Sprintf(`{"valuesPatch":{"a":%q}}`, strings.Repeat("a", 512<<10)),
			want: "right update, error spec.parameters.valuesPatch"},
		{name: "GitOps owns the version", parameters: version, edit: flux, want: "version 2.0.0, warning spec.chart.version"},
		{name: "GitOps owns the key", parameters: values, edit: flux, want: "version 1.0.0, right update, warning spec.values.inline"},
		{name: "GitOps owns other keys", parameters: `{"valuesPatch":{"new":1}}`, edit: flux, want: "version 1.0.0, right update"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			request := engines.Request{Operation: upgradeWith(test.parameters), Target: instance(), Reader: newCluster(t, "{}").client}
			request.Target.ManagedFields = []metav1.ManagedFieldsEntry{{
				Manager: "kubectl", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:chart":{"f:version":{}},"f:values":{"f:inline":{"f:off":{}}}}}`),
			}}
			parameters := &runtime.RawExtension{Raw: []byte(test.parameters)}
			if !test.fixed {
				request.Supplied = parameters
			}
			if test.edit != nil {
				test.edit(request.Target)
			}
			admission := engines.Admission{Errors: engine{}.Templates()[0].Validate(nil, parameters)}
			if len(admission.Errors) == 0 {
				var err error
				if admission, err = (engine{}).Admit(t.Context(), request); err != nil {
					t.Fatal(err)
				}
			}
			var got []string
			if admission.Becomes != nil {
				got = append(got, "version "+admission.Becomes.Spec.Chart.Version)
			}
			for _, right := range admission.Rights {
				got = append(got, "right "+right.Verb)
			}
			for _, err := range admission.Errors {
				got = append(got, "error "+err.Field)
			}
			for _, warning := range admission.Warnings {
				got = append(got, "warning "+strings.Fields(warning)[0])
			}
			if strings.Join(got, ", ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
