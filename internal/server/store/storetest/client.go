package storetest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
)

// Client writes objects of one kind through its storage, as the API's handlers would after admission.
type Client[T store.Object] struct {
	*store.REST
	Memory *Memory
	// Caller is the user of each request.
	Caller user.Info
	t      *testing.T
	scheme *runtime.Scheme
}

// Open returns a Client of a new, empty storage. Its caller is "ann".
func Open[T store.Object](t *testing.T, newREST func(*runtime.Scheme, generic.RESTOptionsGetter) (*store.REST, error)) *Client[T] {
	t.Helper()
	c := &Client[T]{Memory: NewMemory(), Caller: &user.DefaultInfo{Name: "ann"}, t: t, scheme: scheme.New()}
	var err error
	c.REST, err = newREST(c.scheme, c.Memory)
	c.Must(err)
	return c
}

// Must fails the test on an error.
func (c *Client[T]) Must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Context returns the context of a request for a namespace.
func (c *Client[T]) Context(namespace string) context.Context {
	return request.WithUser(request.WithNamespace(c.t.Context(), namespace), c.Caller)
}

// TryCreate creates the object that YAML documents describe, each laid over the one before.
func (c *Client[T]) TryCreate(documents ...string) (T, error) {
	c.t.Helper()
	object := c.change(c.New().(T), documents)
	created, err := c.Create(c.Context(object.GetNamespace()), object, nil, &metav1.CreateOptions{})
	typed, _ := created.(T)
	return typed, err
}

// MustCreate is TryCreate for a valid object.
func (c *Client[T]) MustCreate(documents ...string) T {
	c.t.Helper()
	object, err := c.TryCreate(documents...)
	c.Must(err)
	return object
}

// TryUpdate sends a copy of an object, with a YAML document laid over it, to the main resource.
func (c *Client[T]) TryUpdate(object T, document string) (T, error) {
	c.t.Helper()
	return c.update(c.REST, object, document)
}

// TryUpdateStatus is TryUpdate for the status subresource.
func (c *Client[T]) TryUpdateStatus(object T, document string) (T, error) {
	c.t.Helper()
	return c.update(c.Status.(rest.Updater), object, document)
}

// MustUpdate is TryUpdate for a valid change.
func (c *Client[T]) MustUpdate(object T, document string) T {
	c.t.Helper()
	object, err := c.TryUpdate(object, document)
	c.Must(err)
	return object
}

// MustUpdateStatus is TryUpdateStatus for a valid change.
func (c *Client[T]) MustUpdateStatus(object T, document string) T {
	c.t.Helper()
	object, err := c.TryUpdateStatus(object, document)
	c.Must(err)
	return object
}

// Row returns an object's cells in kubectl get -o wide, but for the age, joined by "|".
func (c *Client[T]) Row(object T) string {
	c.t.Helper()
	table, err := c.ConvertToTable(c.t.Context(), object, nil)
	c.Must(err)
	var cells []string
	for i, column := range table.ColumnDefinitions {
		if column.Name != "Age" {
			cells = append(cells, fmt.Sprint(table.Rows[0].Cells[i]))
		}
	}
	return strings.Join(cells, "|")
}

// Want compares the values, as fmt.Sprintln words them, with a text.
func (c *Client[T]) Want(what, want string, values ...any) {
	c.t.Helper()
	if got := strings.TrimSuffix(fmt.Sprintln(values...), "\n"); got != want {
		c.t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// WantInvalid checks that a write was refused with 422 for a field.
func (c *Client[T]) WantInvalid(err error, path string) {
	c.t.Helper()
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), path) {
		c.t.Errorf("got %v, want %s to be invalid", err, path)
	}
}

func (c *Client[T]) update(updater rest.Updater, object T, document string) (T, error) {
	c.t.Helper()
	info := rest.DefaultUpdatedObjectInfo(c.change(object.DeepCopyObject().(T), []string{document}))
	updated, _, err := updater.Update(c.Context(object.GetNamespace()), object.GetName(), info, nil, nil, false, &metav1.UpdateOptions{})
	typed, _ := updated.(T)
	return typed, err
}

func (c *Client[T]) change(object T, documents []string) T {
	c.t.Helper()
	for _, document := range documents {
		c.Must(yaml.UnmarshalStrict([]byte(document), object))
	}
	c.scheme.Default(object)
	return object
}
