// Package velero backs up a namespace and restores from such a backup with Velero.
//
// Velero runs as a cluster administrator, keeps every tenant's objects in one namespace,
// and says Completed whether or not it has moved any data. So this engine confines
// each request to the Operation's namespace, and counts the volumes itself.
package velero

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Engine is the velero engine.
type Engine struct {
	claims.ByType
}

// New returns the engine for the Velero that watches a namespace, by default velero.
func New(namespace string) Engine {
	v := velero{namespace: cmp.Or(namespace, engines.DefaultVeleroNamespace)}
	return Engine{claims.ByType{Backup: quiesce.Wrap(backup{v}), Restore: inplace.Wrap(restore{v}, stager{v})}}
}

// Name returns velero.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineVelero
}

// APIs returns the kinds that the engine creates.
func (Engine) APIs() []engines.API {
	return []engines.API{
		{GroupVersionKind: backupKind, Watch: true},
		{GroupVersionKind: restoreKind, Watch: true},
		{GroupVersionKind: deleteRequestKind, Watch: true},
	}
}

// velero is one installation of Velero.
type velero struct {
	namespace string
}

func (v velero) ref(kind schema.GroupVersionKind, name string) *opsv1alpha1.ObjectReference {
	return &opsv1alpha1.ObjectReference{Kind: kind.Kind, Namespace: v.namespace, Name: name}
}

// find reads an object in Velero's namespace. It returns nil for one that doesn't exist.
func find[T any](ctx context.Context, v velero, reader client.Reader, kind schema.GroupVersionKind, name string) (*T, error) {
	object, err := engines.Get[T](ctx, reader, kind, client.ObjectKey{Namespace: v.namespace, Name: name})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Velero %s %s: %w", kind.Kind, name, err)
	}
	return object, nil
}
