package applicationinstance

import (
	"context"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const instanceKind = "ApplicationInstance"

// errBehind ends a pass that would act on a cache that lacks our own last write.
var errBehind = errors.New("a cache is behind")

// errTaken is returned for a name that someone else's object has.
var errTaken = errors.New("it exists and is not this instance's; delete it")

type reconciler struct {
	// client reads our own kinds and namespaces from the manager's cache.
	client         client.Client
	live           client.Reader
	caches         caches
	served         func(schema.GroupVersionKind) bool
	events         events.EventRecorder
	clock          clock.PassiveClock
	trackInventory bool
	memory         memory
	fluxActivity   fluxActivity
	// logs may be nil.
	logs LogKeeper
	// deployer returns a client with Helm's rights in a namespace.
	deployer func(namespace string) (client.Client, error)
	// bulky keeps the workers from parsing several large documents at once.
	bulky fairlock.Lock
	// definition returns the CustomResourceDefinition of a kind, or nil.
	definition func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition
}

// pass is one reconciliation of one instance.
type pass struct {
	*reconciler
	note *note
	// stored is the object, and instance what Flux is to have of it. They differ while an edit is held, and only stored may be written.
	stored, instance *appsv1alpha1.ApplicationInstance
	// status begins as a copy of the instance's, and is stored at the end if it differs.
	status    *appsv1alpha1.ApplicationInstanceStatus
	namespace corev1.Namespace
	policy    policy.Instances
	hasPolicy bool
	warnings  []policy.Finding

	// release is nil, and sources lacks a type, where there is no object of our name. They may be someone else's.
	// The keys of sources are those of flux.SourceType.
	release     *helmv2.HelmRelease
	sources     map[appsv1alpha1.ChartSourceType]client.Object
	application application

	// lastRestore is read while spec.restoreFrom has yet to be settled.
	lastRestore restoreAttempt

	// editWait is a sentence on what a held edit is waiting for.
	editWait string

	// volumeRisk says which claims are being deleted, and go when their Pods do. Nothing may restart those Pods.
	volumeRisk string
	// awaitsWorkloads tells that Helm has deployed the release without waiting, and that a workload is not available yet.
	awaitsWorkloads bool
	// starting, stopping and stopped tell how far this pass has come with spec.stopped.
	starting, stopping, stopped bool

	// wake asks for another pass after a time, for a change that no event will announce.
	wake time.Duration
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	instance := &appsv1alpha1.ApplicationInstance{}
	if err := r.client.Get(ctx, request.NamespacedName, instance); err != nil {
		if apierrors.IsNotFound(err) {
			r.memory.forget(request.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	released := policy.Released(instance)
	p := &pass{reconciler: r, note: r.memory.of(instance), stored: instance, instance: released, status: released.Status.DeepCopy()}
	switch err := p.run(ctx); {
	case errors.Is(err, errBehind), apierrors.IsConflict(err):
		// The newer object's event comes sooner than this.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case errors.Is(err, fairlock.ErrBusy):
		return reconcile.Result{RequeueAfter: wait.Jitter(200*time.Millisecond, 4)}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: p.wake}, nil
	}
}

func (p *pass) run(ctx context.Context) error {
	if p.note.behind(instanceKind, p.instance.Name, p.instance.ResourceVersion, p.clock.Now()) {
		return errBehind
	}
	if err := p.observe(ctx); err != nil {
		return err
	}
	if err := p.observeApplication(ctx); err != nil {
		return err
	}
	if held, err := p.holdOutdated(ctx); held || err != nil {
		return err
	}
	if p.instance.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}
	if p.terminating() {
		// Nothing can be created there, and the instance's own deletion is about to follow.
		return nil
	}
	if waits, err := p.awaitsNewNamespace(ctx); waits || err != nil {
		return err
	}
	err := p.act(ctx)
	if refused(err) {
		p.setFailed(appsv1alpha1.ReasonHelmReleaseFailed, appsv1alpha1.ReasonHelmReleaseDegraded, "The release can't be brought up to date: "+err.Error())
	} else if err != nil {
		return err
	}
	if err := p.setHealth(ctx); err != nil {
		return err
	}
	p.setSuspended()
	p.warnOfUnknownValues()
	p.setWarning()
	if err := p.followEdit(ctx); err != nil {
		return err
	}
	if err := p.settleRevisions(ctx); err != nil {
		return err
	}
	// The records come before the status, so that a revision that is seen to be deployed can be rolled back to.
	return errors.Join(err, p.keepRecords(ctx), p.storeStatus(ctx))
}

// act makes all the changes that the spec asks for, in the order that keeps data safe.
func (p *pass) act(ctx context.Context) error {
	for _, step := range []func(context.Context) error{p.followRestore, p.protectClaims, p.protectSecrets, p.start, p.materialize, p.stop} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// refused tells an error that a user has to hear of from one that will pass.
func refused(err error) bool {
	return errors.Is(err, errTaken) || refusal.Final(err)
}

func (p *pass) observe(ctx context.Context) error {
	// A namespace that is gone, as after a restore of our store, counts as not gated.
	found, err := find(ctx, p.client, "", p.instance.Namespace, &p.namespace)
	if err == nil && !found {
		_, err = find(ctx, p.live, "", p.instance.Namespace, &p.namespace)
	}
	if err != nil || !managed(p.instance) {
		return err
	}
	name := p.instance.Spec.Release.Name
	release := &helmv2.HelmRelease{}
	if found, err = p.read(ctx, p.caches.releases, helmv2.HelmReleaseKind, name, release); err != nil {
		return err
	} else if found {
		p.release = release
	}
	p.sources = map[appsv1alpha1.ChartSourceType]client.Object{}
	for _, source := range []struct {
		sourceType appsv1alpha1.ChartSourceType
		cache      client.Reader
		object     client.Object
	}{
		{appsv1alpha1.ChartSourceOCI, p.caches.ociRepositories, &sourcev1.OCIRepository{}},
		{appsv1alpha1.ChartSourceHelm, p.caches.helmRepositories, &sourcev1.HelmRepository{}},
	} {
		if found, err = p.read(ctx, source.cache, kindOf(source.object), name+flux.SourceSuffix, source.object); err != nil {
			return err
		} else if found {
			p.sources[source.sourceType] = source.object
		}
	}
	return nil
}

// read is find for an object that we write.
func (p *pass) read(ctx context.Context, cache client.Reader, kind, name string, into client.Object) (bool, error) {
	found, err := find(ctx, cache, p.instance.Namespace, name, into)
	if err == nil && p.note.behind(kind, name, into.GetResourceVersion(), p.clock.Now()) {
		return false, errBehind
	}
	return found, err
}

// readPolicy borrows the cache's own objects, because a Cluster can be large.
func (p *pass) readPolicy(ctx context.Context) error {
	if p.hasPolicy {
		return nil
	}
	var clusters opsv1alpha1.ClusterList
	var entries appsv1alpha1.CatalogEntryList
	if err := errors.Join(p.client.List(ctx, &clusters, client.UnsafeDisableDeepCopy), p.client.List(ctx, &entries, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	p.policy.Cluster, p.policy.Entries = policy.Oldest(policy.Pointers(clusters.Items)), policy.Pointers(entries.Items)
	p.hasPolicy = true
	return nil
}

func (p *pass) terminating() bool {
	return p.namespace.DeletionTimestamp != nil
}

// labels returns the labels of what is made for the instance.
func (p *pass) labels() map[string]string {
	labels := map[string]string{appsv1alpha1.InstanceLabel: p.instance.Name, appsv1alpha1.ManagedByLabel: appsv1alpha1.ManagedByOperator}
	if id := p.instance.Labels[appsv1alpha1.ClusterIDLabel]; id != "" {
		labels[appsv1alpha1.ClusterIDLabel] = id
	}
	if cluster := p.policy.Cluster; cluster != nil && cluster.Spec.ClusterID != "" {
		labels[appsv1alpha1.ClusterIDLabel] = cluster.Spec.ClusterID
	}
	return labels
}

func (p *pass) wakeAfter(delay time.Duration) {
	if p.wake == 0 || delay < p.wake {
		p.wake = delay
	}
}

func managed(instance *appsv1alpha1.ApplicationInstance) bool {
	return instance.Spec.Mode != appsv1alpha1.ModePlaceholder && instance.Spec.Release != nil && instance.Spec.Chart != nil
}
