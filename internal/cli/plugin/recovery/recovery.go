// Package recovery plans which applications come back from which restore points, and writes their objects.
// It reads nothing of a backup but its RestorePoint and that point's manifest, which only the controller writes.
package recovery

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
)

// Cluster is where a recovery reads and writes, with the recoverer's rights.
type Cluster struct {
	Client versioned.Interface
	Kube   kubernetes.Interface
	Clock  clock.Clock
}

// Request says what to recover. An empty text narrows nothing.
type Request struct {
	Namespace, Instance, Point string
	// FormerUID chooses among the former namespaces of one name, and ClusterID among the clusters that share a bucket.
	FormerUID types.UID
	ClusterID string
	// Classes maps the backups' StorageClasses to this cluster's.
	Classes map[string]string

	// AnnotateExisting lets a namespace that exists have the points of a former one.
	AnnotateExisting bool
	// IncludeDeleted also brings back the instances that seem to have been deleted on purpose.
	IncludeDeleted bool
	// OverrideCatalog allows versions that the catalog no longer does.
	OverrideCatalog bool
}

// Plan is what a recovery will write, and what it won't.
type Plan struct {
	Namespaces   []Namespace
	Applications []Application
	Omissions    []Omission
	// Present counts the instances that have points, and were never lost.
	Present int
}

// Namespace is one to create, or to annotate.
type Namespace struct {
	// Object has the resourceVersion that was read, if the namespace exists.
	Object *corev1.Namespace
	// Former is the source of the points that it will get.
	Former opsv1alpha1.RestorePointSource
}

// Exists reports whether the namespace is only to be annotated.
func (n Namespace) Exists() bool { return n.Object.ResourceVersion != "" }

// Application is an instance to bring back.
type Application struct {
	Point    *opsv1alpha1.RestorePoint
	Instance *appsv1alpha1.ApplicationInstance
	// Exists tells that an earlier recovery has created the instance.
	Exists bool
	// Schedules are those of Backups that are missing. ToReview are the other missing ones, which are not written.
	Schedules, ToReview []*opsv1alpha1.OperationSchedule
	Notes               []string

	manifest *opsv1alpha1.RestorePointManifest
}

// String returns the namespace and the name.
func (a Application) String() string { return a.Instance.Namespace + "/" + a.Instance.Name }

// Omission is something that a recovery passes over.
type Omission struct {
	// Subject is a namespace, or an instance in one.
	Subject, Why string
	// IsFailure tells that an application which was asked for stays lost until someone acts.
	IsFailure bool
}

// Objects returns all that the plan writes, in order.
func (p *Plan) Objects() []runtime.Object {
	var objects []runtime.Object
	for _, namespace := range p.Namespaces {
		objects = append(objects, namespace.Object)
	}
	for _, application := range p.Applications {
		if !application.Exists {
			objects = append(objects, application.Instance)
		}
		for _, schedule := range application.Schedules {
			objects = append(objects, schedule)
		}
	}
	return objects
}
