package admissiontest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Parse returns an object of our kinds with its defaults, made of YAML documents that are each laid over the one before.
func Parse[T any, P interface {
	*T
	client.Object
}](t *testing.T, documents ...string) P {
	t.Helper()
	object := P(new(T))
	for _, document := range documents {
		if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
			t.Fatal(err)
		}
	}
	ourScheme.Default(object)
	return object
}

var ourScheme = scheme.New()

// Write is a request to the server. Object is nil for a deletion, and Old for a creation.
type Write struct {
	Caller      string
	Object, Old client.Object
	DryRun      bool
	// Apply makes it a server-side apply.
	Apply bool
	// Options replaces the options that are made for it.
	Options runtime.Object
}

// Attributes returns the write as admission sees it.
func (w Write) Attributes() admission.Attributes {
	const manager = "test"
	subject, verb, options := w.Object, admission.Update, runtime.Object(&metav1.UpdateOptions{FieldManager: manager})
	switch {
	case w.Old == nil:
		verb, options = admission.Create, &metav1.CreateOptions{FieldManager: manager}
	case w.Object == nil:
		subject, verb, options = w.Old, admission.Delete, &metav1.DeleteOptions{}
	}
	if w.Apply {
		subject.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, Operation: metav1.ManagedFieldsOperationApply}})
	}
	kind := opsv1alpha1.SchemeGroupVersion.WithKind(reflect.TypeOf(subject).Elem().Name())
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return admission.NewAttributesRecord(w.Object, w.Old, kind, subject.GetNamespace(), subject.GetName(), resource, "",
		verb, cmp.Or(w.Options, options), w.DryRun, &user.DefaultInfo{Name: cmp.Or(w.Caller, "ann")})
}

// Send passes the write through a plugin, and returns the Outcome.
func (w Write) Send(ctx context.Context, plugin admission.Interface) string {
	var warnings recorder
	ctx, chain, attributes := warning.WithWarningRecorder(ctx, &warnings), admission.NewChainHandler(plugin), w.Attributes()
	err := chain.Admit(ctx, attributes, nil)
	if err == nil {
		err = chain.Validate(ctx, attributes, nil)
	}
	return Outcome(err, warnings)
}

type recorder []string

func (r *recorder) AddWarning(_, text string) {
	*r = append(*r, text)
}

// Outcome words an answer as "admitted", as "warned: " and the warnings, or as the status, the cause and the message.
func Outcome(err error, warnings []string) string {
	if own := refusal.Own(err); own != nil {
		err = own.About(schema.GroupKind{}, schema.GroupResource{}, "")
	}
	var status apierrors.APIStatus
	switch {
	case errors.As(err, &status):
		cause := refusal.Cause(err)
		return strings.Join(strings.Fields(fmt.Sprint(status.Status().Code, " ", cause.Type, " ", cause.Field)), " ") + ": " + err.Error()
	case err != nil:
		return "error: " + err.Error()
	case len(warnings) > 0:
		return "warned: " + strings.Join(warnings, "\n")
	}
	return "admitted"
}

// Want checks an Outcome. The parts of want are separated by "|": the first is all before its colon, and it must contain the others.
func Want(t *testing.T, got, want string) {
	t.Helper()
	parts := strings.Split(want, "|")
	verdict, _, _ := strings.Cut(got, ":")
	if verdict != parts[0] || slices.ContainsFunc(parts[1:], func(part string) bool { return !strings.Contains(got, part) }) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}
