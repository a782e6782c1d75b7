package applicationinstance

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuekeys"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// application is what the caches show of an instance's release. Its objects are the caches' own, and must not be changed.
type application struct {
	// revisions holds Helm's newest revision, and after it the deployed one if that is another.
	revisions []revision
	// data knows the objects of those revisions that lie in the instance's namespace.
	data keptdata.Release
	// stoppable holds the Deployments, StatefulSets, DaemonSets and CronJobs. The first three are also in workloads.
	stoppable []client.Object
	workloads []workloads.Workload
	// claims holds all of the namespace's.
	claims []metav1.PartialObjectMetadata
}

// revision is a revision of the Helm release, with what it holds.
type revision struct {
	helmstore.Revision
	contents
}

// contents is what is remembered of a revision's Secret. Helm never changes that part of it.
type contents struct {
	objects helmstore.Objects
	inputs  string
	// unknownValues holds the keys of its values that look mistyped.
	unknownValues []valuekeys.Unknown
	// problem says why the Secret can't be read.
	problem error
}

// newest returns Helm's newest revision, which is empty if there is none.
func (a *application) newest() revision {
	if len(a.revisions) == 0 {
		return revision{}
	}
	return a.revisions[0]
}

// runs reports whether a Pod is of one of the workloads.
func (a *application) runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(a.workloads, func(w workloads.Workload) bool { return w.Runs(pod) })
}

// ownsRelease reports whether what goes by the instance's release name is the instance's, or is about to be adopted.
func (p *pass) ownsRelease() bool {
	switch {
	case !managed(p.instance):
		return false
	case p.release == nil:
		return p.status.HelmReleaseRef != nil
	default:
		adopting := p.instance.Annotations[appsv1alpha1.AdoptAnnotation] == "true" && flux.TakeOverProblem(p.instance, p.release) == ""
		return flux.Owns(p.instance, p.release) || adopting
	}
}

// mayChangeApplication reports whether the release's objects are ours to change now.
func (p *pass) mayChangeApplication() bool {
	return p.release != nil && p.ownsRelease() && policy.Gated(&p.namespace) && flux.HeldBy(p.release) == "" && !policy.AwaitsRestore(p.status)
}

// observeApplication fills p.application from the caches.
func (p *pass) observeApplication(ctx context.Context) error {
	if !managed(p.instance) {
		return nil
	}
	namespace, name := p.instance.Namespace, p.instance.Spec.Release.Name
	p.application.data = keptdata.Release{Name: name, Namespace: &p.namespace}
	if !p.ownsRelease() {
		return nil
	}
	for _, kind := range []struct {
		cache client.Reader
		list  client.ObjectList
	}{
		{p.caches.daemonSets, &appsv1.DaemonSetList{}}, {p.caches.deployments, &appsv1.DeploymentList{}},
		{p.caches.statefulSets, &appsv1.StatefulSetList{}}, {p.caches.cronJobs, &batchv1.CronJobList{}},
	} {
		if err := owned(ctx, kind.cache, namespace, name, kind.list); err != nil {
			return err
		}
		p.application.stoppable = append(p.application.stoppable, workloads.Items(kind.list)...)
	}
	for _, object := range p.application.stoppable {
		if p.note.behind(kindOf(object), object.GetName(), object.GetResourceVersion(), p.clock.Now()) {
			return errBehind
		}
		if kindOf(object) != workloads.KindCronJob {
			p.application.workloads = append(p.application.workloads, workloads.Of(object))
		}
	}
	workloads.Sort(p.application.workloads)

	claims, secrets := metadataListOf(claimKind), metadataListOf(secretKind)
	if err := errors.Join(
		p.caches.claims.List(ctx, claims, client.InNamespace(namespace), client.UnsafeDisableDeepCopy),
		owned(ctx, p.caches.secrets, namespace, name, secrets),
	); err != nil {
		return err
	}
	p.application.claims = claims.Items
	var err error
	if p.volumeRisk, err = p.volumeAtRisk(ctx); err != nil {
		return err
	}
	return p.readRevisions(ctx, secrets.Items)
}

// readRevisions finds the current revisions among the release's Secrets, and reads each live, once.
func (p *pass) readRevisions(ctx context.Context, secrets []metav1.PartialObjectMetadata) error {
	known := map[types.UID]contents{}
	p.application.revisions, p.application.data.Objects = nil, nil
	for _, current := range helmstore.Current(p.instance.Spec.Release.Name, secrets) {
		held, found := p.note.revisions[current.UID]
		if !found {
			var secret corev1.Secret
			if found, err := find(ctx, p.live, p.instance.Namespace, current.Secret, &secret); err != nil {
				return err
			} else if !found || secret.UID != current.UID {
				return errBehind
			}
			held = contentsOf(&secret)
		}
		known[current.UID] = held
		p.application.revisions = append(p.application.revisions, revision{current, held})
		p.application.data.Objects = append(p.application.data.Objects, held.objects.Beside(p.instance.Namespace)...)
	}
	p.note.revisions = known
	return nil
}

func contentsOf(secret *corev1.Secret) contents {
	stored, err := helmstore.Decode(secret)
	if err != nil {
		return contents{problem: err}
	}
	objects, err := stored.Objects()
	return contents{objects: objects, inputs: stored.Inputs, unknownValues: helmstore.UnknownValues(secret), problem: err}
}

// pods returns the namespace's Pods, as workloads.Trim leaves them. They must not be changed.
func (p *pass) pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := p.caches.pods.List(ctx, &pods, client.InNamespace(p.instance.Namespace), client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

func (p *pass) examiner() workloads.Examiner {
	return workloads.Examiner{Now: p.clock.Now(), Withhold: p.release == nil || flux.Confidential(p.release)}
}

// change does something to an object that the release holds. The object comes from a cache, which
// tells whether anything would change; only then is the whole object read and written.
func (p *pass) change(ctx context.Context, cached client.Object, change func(client.Object)) error {
	trial, _ := cached.DeepCopyObject().(client.Object)
	if change(trial); equality.Semantic.DeepEqual(cached, trial) {
		return nil
	}
	writer, err := p.writerOf(cached)
	if err != nil {
		return err
	}
	whole := emptyLike(cached)
	if found, err := find(ctx, p.live, cached.GetNamespace(), cached.GetName(), whole); !found {
		return err
	}
	if err := edit.Object(ctx, writer, whole, func() { change(whole) }); err != nil {
		return client.IgnoreNotFound(err)
	}
	if _, onlyMetadata := whole.(*metav1.PartialObjectMetadata); !onlyMetadata {
		p.note.wrote(kindOf(whole), whole, p.clock.Now())
	}
	return nil
}

// writerOf returns the client that changes an object. The controller itself may write no Secret of a tenant's.
func (p *pass) writerOf(object client.Object) (client.Client, error) {
	if object.GetObjectKind().GroupVersionKind().Kind == secretKind {
		return p.deployer(object.GetNamespace())
	}
	return p.client, nil
}
