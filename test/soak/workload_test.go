package soak

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	tenantCount = 2
	// tenantsRoute is the tenants' name at the proxy.
	tenantsRoute = "tenants"
)

// workload is a steady mix of writes and Operations.
type workload struct {
	env         *harness.Env
	admin, user client.Client
	ledger      *ledger
	found       *breaches
	tenants     []*tenant
	pace        time.Duration
	// stopEngines leaves each Job and Workflow as it is.
	stopEngines func()
	// leftovers, if set, finds what else must be gone at rest.
	leftovers func(context.Context) ([]breach, error)
}

// tenantAccount signs in by a token, which passes the proxy, and is subject to RBAC.
func tenantAccount(t *testing.T, env *harness.Env) *rest.Config {
	t.Helper()
	meta := metav1.ObjectMeta{Namespace: cluster.SystemNamespace, Name: tenantsRoute}
	env.Create(t, &corev1.ServiceAccount{ObjectMeta: meta}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: meta.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: meta.Name}},
	})
	return env.ServiceAccount(t, meta.Namespace, meta.Name).Config
}

// connectWorkload returns a workload that has no tenants yet.
func connectWorkload(t *testing.T, env *harness.Env, user *rest.Config, found *breaches) *workload {
	t.Helper()
	kinds := scheme.New()
	harness.Must(t, apiextensionsv1.AddToScheme(kinds))
	connect := func(config *rest.Config) client.Client {
		config = rest.CopyConfig(config)
		config.WarningHandler = rest.NoWarnings{}
		connected, err := client.New(config, client.Options{Scheme: kinds})
		harness.Must(t, err)
		return connected
	}
	return &workload{
		env: env, admin: connect(env.Config), user: connect(user), found: found,
		ledger: &ledger{acknowledged: map[client.ObjectKey]receipt{}, doomed: map[client.ObjectKey]bool{}},
	}
}

// newWorkload starts the engines. Each tenant will take a step at the given pace.
func newWorkload(t *testing.T, env *harness.Env, user *rest.Config, found *breaches, pace time.Duration) *workload {
	t.Helper()
	w := connectWorkload(t, env, user, found)
	w.pace = pace
	for id := range tenantCount {
		w.tenants = append(w.tenants, &tenant{workload: w, id: id, dice: dice(100 + id)})
	}
	env.Create(t, &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{Name: exclusiveTemplate}, Spec: commandTemplate()})
	w.installArgo(t)
	w.stopEngines = repeat(t, pace, (&player{w.admin, dice(200)}).step)
	return w
}

func commandTemplate() opsv1alpha1.OperationTemplateSpec {
	return opsv1alpha1.OperationTemplateSpec{
		Type: opsv1alpha1.TypeRunCommand, Engine: opsv1alpha1.EngineJob, Exclusive: true, Parameters: &runtime.RawExtension{Raw: []byte(commandParameters)},
	}
}

func (w *workload) start(t *testing.T) (stop func()) {
	var steps []func(context.Context)
	for _, tenant := range w.tenants {
		steps = append(steps, tenant.step)
	}
	return repeat(t, w.pace, steps...)
}

// audit holds each tenant's namespace to the ledger. The tenants must be at rest.
func (w *workload) audit(ctx context.Context) error {
	var errs []error
	for _, tenant := range w.tenants {
		_, err := tenant.read(ctx)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
