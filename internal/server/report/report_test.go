package report

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// failingHost answers every read of one object with an error.
type failingHost struct {
	client.Reader
	err error
}

func (h failingHost) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return h.err
}

func TestWhenFluxCannotBeRead(t *testing.T) {
	const managed, placeholder = `{spec: {chart: {name: app}, release: {name: app}}}`, `{spec: {mode: placeholder}}`
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "app", errors.New("no"))
	for name, c := range map[string]struct {
		spec string
		err  error
		want string
	}{
		"Flux isn't installed":      {managed, &meta.NoKindMatchError{}, "admitted"},
		"the server lacks a right":  {managed, forbidden, "503 CheckUnavailable"},
		"a placeholder has no Flux": {placeholder, forbidden, "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			world.Add(admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, `{metadata: {namespace: team, name: app}}`, c.spec))
			storage := &reportREST{world.Reader(), world.Checker(), failingHost{err: c.err}}
			_, err := storage.Get(request.WithUser(t.Context(), &user.DefaultInfo{Name: "ann"}), "app", nil)
			admissiontest.Want(t, admissiontest.Outcome(err, nil), c.want)
		})
	}
}
