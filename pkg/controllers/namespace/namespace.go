// Package namespace keeps, in each gated namespace, the ServiceAccounts that Helm
// and Operations run as, and their RoleBindings.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// account is a ServiceAccount, and the ClusterRole that a RoleBinding of the same name gives it.
type account struct {
	name, role string
}

var accounts = []account{
	{appsv1alpha1.DeployerServiceAccount, "vworkspace:deployer"},
	{opsv1alpha1.RunnerServiceAccount, "vworkspace:operation-runner"},
}

// Options configures the controller.
type Options struct {
	// APIs runs the controller's watches.
	APIs *apiwatch.Tracker
}

// Add adds the controller to a manager.
func Add(mgr manager.Manager, options Options) error {
	// An object that loses the label looks deleted, and so is applied again.
	watch := func(object client.Object) *apiwatch.Watch {
		return options.APIs.Watch(apiwatch.Options{
			Object:   object,
			Selector: labels.SelectorFromSet(ownLabels()),
			Handler: handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: object.GetNamespace()}}}
			}),
		})
	}
	serviceAccounts, bindings := watch(&corev1.ServiceAccount{}), watch(&rbacv1.RoleBinding{})
	return builder.ControllerManagedBy(mgr).
		For(&corev1.Namespace{}).
		WatchesRawSource(serviceAccounts).
		WatchesRawSource(bindings).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, time.Minute),
		}).
		Complete(&reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), serviceAccounts: serviceAccounts, bindings: bindings})
}

type reconciler struct {
	client                          client.Client
	live, serviceAccounts, bindings client.Reader
}

// Reconcile implements reconcile.Reconciler. The accounts stay when the gate's label
// is removed, because Flux goes on running the namespace's releases as one of them.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var namespace corev1.Namespace
	if err := r.client.Get(ctx, request.NamespacedName, &namespace); err != nil || !policy.Gated(&namespace) || namespace.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var errs []error
	for _, account := range accounts {
		key := client.ObjectKey{Namespace: namespace.Name, Name: account.name}
		for _, err := range []error{r.keepServiceAccount(ctx, key), r.keepBinding(ctx, key, account.role)} {
			if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				errs = append(errs, fmt.Errorf("keeping %s: %w", account.name, err))
			}
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func (r *reconciler) keepServiceAccount(ctx context.Context, key client.ObjectKey) error {
	if err := r.serviceAccounts.Get(ctx, key, &corev1.ServiceAccount{}); !apierrors.IsNotFound(err) {
		return err
	}
	// The cache may only be behind our own write.
	var existing corev1.ServiceAccount
	if err := r.live.Get(ctx, key, &existing); client.IgnoreNotFound(err) != nil || labelled(&existing) {
		return err
	}
	return r.client.Apply(ctx, corev1apply.ServiceAccount(key.Name, key.Namespace).WithLabels(ownLabels()), client.ForceOwnership)
}

func (r *reconciler) keepBinding(ctx context.Context, key client.ObjectKey, role string) error {
	roleRef := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: key.Namespace, Name: key.Name}}
	var existing rbacv1.RoleBinding
	for _, reader := range []client.Reader{r.bindings, r.live} {
		existing = rbacv1.RoleBinding{}
		if err := reader.Get(ctx, key, &existing); client.IgnoreNotFound(err) != nil {
			return err
		}
		if labelled(&existing) && existing.RoleRef == roleRef && slices.Equal(existing.Subjects, subjects) {
			return nil
		}
	}
	if existing.UID != "" && existing.RoleRef != roleRef {
		// A binding's role is immutable.
		if err := r.client.Delete(ctx, &existing, client.Preconditions{UID: &existing.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return r.client.Apply(ctx, rbacv1apply.RoleBinding(key.Name, key.Namespace).
		WithLabels(ownLabels()).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(roleRef.APIGroup).WithKind(roleRef.Kind).WithName(role)).
		WithSubjects(rbacv1apply.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(key.Namespace).WithName(key.Name)),
		client.ForceOwnership)
}

func ownLabels() map[string]string {
	return map[string]string{appsv1alpha1.ManagedByLabel: appsv1alpha1.ManagedByOperator}
}

func labelled(object metav1.Object) bool {
	return object.GetLabels()[appsv1alpha1.ManagedByLabel] == appsv1alpha1.ManagedByOperator
}
