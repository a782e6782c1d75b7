package store

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// Namespaces looks up the host's namespaces.
type Namespaces struct {
	Cache  corev1listers.NamespaceLister
	Client corev1client.NamespaceInterface
}

// cached returns nil for a namespace that is being deleted: it may be gone, and its name taken, before the cache shows that.
func (n Namespaces) cached(name string) *corev1.Namespace {
	if namespace, err := n.Cache.Get(name); err == nil && namespace.DeletionTimestamp == nil {
		return namespace
	}
	return nil
}

// live returns nil if there is no such namespace.
func (n Namespaces) live(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace, err := n.Client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, refusal.Unavailable("the namespace can't be read", err)
	}
	return namespace, nil
}

func (n Namespaces) get(ctx context.Context, name string) (*corev1.Namespace, error) {
	if namespace := n.cached(name); namespace != nil {
		return namespace, nil
	}
	return n.live(ctx, name)
}

func (n Namespaces) belongs(object Object, namespace *corev1.Namespace) bool {
	return policy.BelongsTo(object, namespace, n.cached(metav1.NamespaceSystem))
}

// judge returns a test of whether objects that have already been read belong to their
// namespaces. Only the host's own word condemns one, and it is asked once for each namespace.
func (n Namespaces) judge(ctx context.Context) func(runtime.Object) (bool, error) {
	asked := map[string]*corev1.Namespace{}
	return func(stored runtime.Object) (_ bool, err error) {
		object := stored.(Object)
		name := object.GetNamespace()
		if n.belongs(object, n.cached(name)) {
			return true, nil
		}
		namespace, known := asked[name]
		if !known {
			if namespace, err = n.live(ctx, name); err != nil {
				return false, err
			}
			asked[name] = namespace
		}
		return n.belongs(object, namespace), nil
	}
}
