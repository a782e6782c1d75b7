// Package admissiontest is a cluster in memory for the tests of admission rules.
package admissiontest

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Namespace is the name of a World's one namespace.
const Namespace = "team"

// World is a lookup.Reader and an authorizer. It begins with a gated namespace and no objects.
type World struct {
	Catalog *templates.Catalog
	// Objects are the stored objects of our kinds, and the namespace.
	Objects []client.Object
	// Cached, if set, is what the cache holds in place of Objects.
	Cached []client.Object
	// Denied lists the rights that are not held, each as the beginning of a line of Asked. All others are.
	Denied []string
	// Tenants lists the users who hold no right outside Namespace.
	Tenants []string
	// Asked has a line for each question to the authorizer, such as "ann create operations/backup backup.velero".
	Asked []string
	// LastUser is who the last question was about.
	LastUser user.Info
	// Reads has a line for each object that was read by name, such as "app".
	Reads []string
}

// NewWorld returns a World in which only the user "controller" is a delegate.
func NewWorld(catalog *templates.Catalog) *World {
	labels := map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace, Labels: labels}}
	return &World{Catalog: catalog, Objects: []client.Object{namespace}}
}

// Add stores objects.
func (w *World) Add(objects ...client.Object) {
	w.Objects = append(w.Objects, objects...)
}

// FreezeCache has the cache keep the objects as they are now.
func (w *World) FreezeCache() {
	for _, object := range w.Objects {
		w.Cached = append(w.Cached, object.DeepCopyObject().(client.Object))
	}
}

// StoredNamespace returns the namespace, for a test to change.
func (w *World) StoredNamespace() *corev1.Namespace {
	return w.Objects[0].(*corev1.Namespace)
}

// Checker returns a checker that asks this World.
func (w *World) Checker() *access.Checker {
	return &access.Checker{Authorizer: authorizer.AuthorizerFunc(w.authorize)}
}

func (w *World) authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	name := a.GetUser().GetName()
	question := strings.TrimSpace(fmt.Sprint(name, " ", a.GetVerb(), " ", path.Join(a.GetResource(), a.GetSubresource()), " ", a.GetName()))
	w.Asked, w.LastUser = append(w.Asked, question), a.GetUser()
	denied := slices.ContainsFunc(w.Denied, func(right string) bool { return strings.HasPrefix(question, right) })
	isBeyondTenant := slices.Contains(w.Tenants, name) && a.GetNamespace() != Namespace
	if denied || isBeyondTenant || a.GetVerb() == "delegate" && name != "controller" {
		return authorizer.DecisionNoOpinion, "", nil
	}
	return authorizer.DecisionAllow, "", nil
}

// Reader returns a reader that uses the cache wherever a lookup.Reader may.
func (w *World) Reader() lookup.Reader {
	return reader{world: w}
}
