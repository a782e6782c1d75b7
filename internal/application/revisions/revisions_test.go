package revisions

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func inputs(version string) appsv1alpha1.ReleaseInputs {
	values := &runtime.RawExtension{Raw: []byte(`{"big":9007199254740993,"unset":null}`)}
	return appsv1alpha1.ReleaseInputs{Chart: &appsv1alpha1.ChartSpec{Version: version}, Values: &appsv1alpha1.ValuesSpec{Inline: values}}
}

// holding returns an instance that has had versions 1 to 5, and whose edit to 5 is held over 4.
func holding() *appsv1alpha1.ApplicationInstance {
	instance := policy.WithInputs(&appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}}, inputs("5"))
	for i, version := range []string{"1", "2", "3", "4", "5"} {
		instance.Status.Revisions = append(instance.Status.Revisions, appsv1alpha1.Revision{Number: int64(i + 1), Digest: policy.InputsDigest(inputs(version))})
	}
	instance.Status.HeldEdit = &appsv1alpha1.HeldEdit{Revision: 5, Released: inputs("4")}
	return instance
}

func store(objects ...client.Object) client.Client {
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).WithStatusSubresource(&appsv1alpha1.ApplicationInstance{}).Build()
}

func TestInputs(t *testing.T) {
	instance, marked := holding(), inputs("1")
	marked.Enforced = &runtime.RawExtension{Raw: []byte(`{"html":"<a&b>"}`)}
	instance.Status.Revisions[0].Digest = policy.InputsDigest(marked)
	replaced := Record(instance, inputs("2"))
	replaced.Data = Record(instance, inputs("9")).Data
	reader := store(instance, Record(instance, marked), replaced)
	for number, want := range map[int64]appsv1alpha1.ReleaseInputs{1: marked, 2: {}, 3: {}, 4: inputs("4"), 5: inputs("5"), 6: {}} {
		got, err := Inputs(t.Context(), reader, policy.Released(instance), number)
		if diff := cmp.Diff(want, got); diff != "" || errors.Is(err, ErrNotKept) != (want.Chart == nil) {
			t.Errorf("revision %d: %v (-want +got):\n%s", number, err, diff)
		}
	}
}

func TestReleaseLeavesTheSpecAndIsLocked(t *testing.T) {
	instance := holding()
	writer := store(instance)
	target, outdated := policy.Released(instance), policy.Released(instance)
	if err := errors.Join(Release(t.Context(), writer, target, inputs("4.5")), writer.Get(t.Context(), client.ObjectKeyFromObject(instance), instance)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(inputs("4.5"), policy.InputsOf(target)); diff != "" || instance.Spec.Chart.Version != "5" {
		t.Errorf("the spec has version %s, and the target (-want +got):\n%s", instance.Spec.Chart.Version, diff)
	}
	if err := Release(t.Context(), writer, outdated, inputs("3")); !apierrors.IsConflict(err) {
		t.Errorf("with an outdated target: %v", err)
	}
	target.Status.HeldEdit = nil
	if err := Release(t.Context(), writer, target, inputs("3")); !errors.Is(err, ErrNotHeld) {
		t.Errorf("without a hold: %v", err)
	}
}
