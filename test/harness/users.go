package harness

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// User is an identity and its clients, none of which caches.
type User struct {
	Name       string
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	Kube       kubernetes.Interface
	Clientset  versioned.Interface

	cluster *cluster.Cluster
}

func newUser(c *cluster.Cluster, name string, config *rest.Config, kubeconfig string) (*User, error) {
	u := &User{Name: name, Config: config, Kubeconfig: kubeconfig, cluster: c}
	var err error
	if u.Client, err = client.NewWithWatch(config, client.Options{Scheme: scheme.New()}); err != nil {
		return nil, err
	}
	if u.Kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	u.Clientset, err = versioned.NewForConfig(config)
	return u, err
}

// NewUser returns a user with no rights of its own. Our API server caches
// authorization for a few seconds, so grant rights before the first request.
func (e *Env) NewUser(t testing.TB, name string, groups ...string) *User {
	t.Helper()
	config, err := e.UserConfig(name, groups...)
	Must(t, err)
	return e.userFor(t, name, config)
}

// ServiceAccount returns the clients of an existing ServiceAccount.
func (e *Env) ServiceAccount(t testing.TB, namespace, name string) *User {
	t.Helper()
	config, err := e.ServiceAccountConfig(t.Context(), namespace, name)
	Must(t, err)
	return e.userFor(t, "system:serviceaccount:"+namespace+":"+name, config)
}

func (e *Env) userFor(t testing.TB, name string, config *rest.Config) *User {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, cluster.WriteKubeconfig(kubeconfig, config))
	user, err := newUser(e.Cluster, name, config, kubeconfig)
	Must(t, err)
	return user
}

// UserWithRoles returns a user who holds ClusterRoles in a namespace.
func (e *Env) UserWithRoles(t testing.TB, namespace, name string, clusterRoles ...string) *User {
	t.Helper()
	for _, role := range clusterRoles {
		e.Bind(t, namespace, name, role)
	}
	return e.NewUser(t, name)
}

// UserWithRules returns a user who holds rules in a namespace.
func (e *Env) UserWithRules(t testing.TB, namespace, name string, rules ...rbacv1.PolicyRule) *User {
	t.Helper()
	e.Grant(t, namespace, name, rules...)
	return e.NewUser(t, name)
}

// Grant gives a user rules in a namespace, or everywhere if namespace is empty, until the test ends.
func (e *Env) Grant(t testing.TB, namespace, user string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}, Rules: rules}
	e.CreateForTest(t, role)
	e.Bind(t, namespace, user, role.Name)
}

// Bind gives a user a ClusterRole in a namespace, or everywhere if namespace
// is empty, until the test ends. It returns once kube-apiserver honours that.
func (e *Env) Bind(t testing.TB, namespace, user, clusterRole string) {
	t.Helper()
	role, err := e.Kube.RbacV1().ClusterRoles().Get(t.Context(), clusterRole, metav1.GetOptions{})
	Must(t, err)
	// The witness holds this binding alone, so its rights show that the binding has arrived.
	witness := "witness-" + rand.String(10)
	meta := metav1.ObjectMeta{GenerateName: "test-", Namespace: namespace}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}, {Kind: rbacv1.UserKind, Name: witness}}
	if namespace == "" {
		e.CreateForTest(t, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	} else {
		e.CreateForTest(t, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	}
	if i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) > 0 }); i >= 0 {
		e.Eventually(t, func() error { return e.checkAllowed(t.Context(), namespace, witness, role.Rules[i]) })
	}
}

func (e *Env) checkAllowed(ctx context.Context, namespace, user string, rule rbacv1.PolicyRule) error {
	attributes := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
	}
	if len(rule.ResourceNames) > 0 {
		attributes.Name = rule.ResourceNames[0]
	}
	review := &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: attributes},
	}
	if err := e.Client.Create(ctx, review); err != nil {
		return err
	}
	if !review.Status.Allowed {
		return fmt.Errorf("the binding doesn't yet allow %s", attributes)
	}
	return nil
}
