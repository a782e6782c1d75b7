package operationtemplate

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
)

type installKey struct{}

// installing tells InstallBuiltIns' writes from requests, which can't carry its mark.
func installing(ctx context.Context) bool {
	return ctx.Value(installKey{}) != nil
}

// InstallBuiltIns writes this release's built-in templates. One that is stored as it should be is left alone.
func InstallBuiltIns(ctx context.Context, storage *store.REST, catalog *templates.Catalog) error {
	ctx = context.WithValue(request.WithNamespace(ctx, metav1.NamespaceNone), installKey{}, true)
	for _, builtIn := range catalog.BuiltIns() {
		// Admission asks the catalog, not the store, so it doesn't matter which replica writes last.
		_, _, err := storage.Update(ctx, builtIn.Name, rest.DefaultUpdatedObjectInfo(builtIn.Object), nil, nil, true, &metav1.UpdateOptions{})
		if err != nil {
			return fmt.Errorf("storing template %s: %w", builtIn.Name, err)
		}
	}
	return nil
}
