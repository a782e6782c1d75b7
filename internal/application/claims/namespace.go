// Package claims finds an application's PersistentVolumeClaims, and holds what
// the engines that back them up and restore them have in common.
package claims

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The labels that Flux puts on the objects of a release. Pods and a StatefulSet's claims lack them.
const (
	ReleaseNameLabel      = "helm.toolkit.fluxcd.io/name"
	ReleaseNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

// Namespace is the claims of one namespace and what uses them, as read at one time.
type Namespace struct {
	Claims    []corev1.PersistentVolumeClaim
	Pods      []corev1.Pod
	Workloads []Workload
	// jobs are those that no CronJob made. Nothing starts or stops them, so they are no Workloads.
	jobs []batchv1.Job
	// inventories holds the objects of each HelmRelease.
	inventories map[string]helmstore.Objects
}

// Read reads a namespace.
func Read(ctx context.Context, reader client.Reader, name string) (*Namespace, error) {
	var (
		claims   corev1.PersistentVolumeClaimList
		pods     corev1.PodList
		jobs     batchv1.JobList
		releases helmv2.HelmReleaseList
	)
	if err := reader.List(ctx, &claims, client.InNamespace(name)); err != nil {
		return nil, fmt.Errorf("listing claims: %w", err)
	}
	if err := reader.List(ctx, &pods, client.InNamespace(name)); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	if err := reader.List(ctx, &jobs, client.InNamespace(name)); err != nil {
		return nil, fmt.Errorf("listing Jobs: %w", err)
	}
	// A placeholder has claims on a cluster without Flux.
	if err := reader.List(ctx, &releases, client.InNamespace(name)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing HelmReleases: %w", err)
	}
	workloads, err := readWorkloads(ctx, reader, name, pods.Items)
	if err != nil {
		return nil, err
	}
	namespace := &Namespace{Claims: claims.Items, Pods: pods.Items, Workloads: workloads, inventories: map[string]helmstore.Objects{}}
	namespace.jobs = slices.DeleteFunc(jobs.Items, func(job batchv1.Job) bool {
		owner := metav1.GetControllerOf(&job)
		return owner != nil && owner.Kind == "CronJob"
	})
	for _, release := range releases.Items {
		objects, err := inventory(ctx, reader, &release)
		if err != nil {
			return nil, err
		}
		namespace.inventories[release.Name] = objects.Beside(name)
	}
	return namespace, nil
}

// Claim returns the claim of that name, or nil.
func (n *Namespace) Claim(name string) *corev1.PersistentVolumeClaim {
	i := slices.IndexFunc(n.Claims, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == name })
	if i < 0 {
		return nil
	}
	return &n.Claims[i]
}

// HoldsGroup reports whether a release has an object of an API group.
func (n *Namespace) HoldsGroup(group string) bool {
	for _, objects := range n.inventories {
		if slices.ContainsFunc(objects, func(object helmstore.Object) bool { return object.Group == group }) {
			return true
		}
	}
	return false
}

// Users returns the Pods that mount a claim, or wait to, and have not ended.
func (n *Namespace) Users(claim string) []corev1.Pod {
	var users []corev1.Pod
	for _, pod := range n.Pods {
		if !Ended(pod) && slices.Contains(Mounted(pod.Spec), claim) {
			users = append(users, pod)
		}
	}
	return users
}

// Application is the part of a namespace that belongs to one instance.
type Application struct {
	Workloads []Workload
	// Claims names its claims that exist, in order.
	Claims []string
	// Missing names the claims that its workloads need and that don't exist, in order.
	Missing []string
	// Lost is those of Missing that no StatefulSet will create. A backup without them is incomplete.
	Lost []string
}

// Application finds an instance's workloads and claims. An object is the instance's if it
// is in the release, is owned by an object of the release (as an operator's are), or is
// labelled with the instance's name. So is every claim that such a workload or Job uses, or that the release once held.
func (n *Namespace) Application(instance *appsv1alpha1.ApplicationInstance) Application {
	var application Application
	existing, needed, named := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, workload := range n.Workloads {
		if n.belongs(&workload.ObjectMeta, instance) {
			application.Workloads = append(application.Workloads, workload)
			needed.Insert(workload.needs()...)
			named.Insert(Mounted(workload.Pod)...)
		}
	}
	ofJobs := sets.New[string]()
	for _, job := range n.jobs {
		if n.belongs(&job.ObjectMeta, instance) {
			ofJobs.Insert(Mounted(job.Spec.Template.Spec)...)
		}
	}
	for _, claim := range n.Claims {
		used := slices.ContainsFunc(application.Workloads, func(w Workload) bool { return w.Uses(claim.Name) })
		if used || ofJobs.Has(claim.Name) || n.belongs(&claim.ObjectMeta, instance) {
			existing.Insert(claim.Name)
		}
	}
	application.Claims = sets.List(existing)
	application.Missing = sets.List(needed.Difference(existing))
	application.Lost = sets.List(named.Difference(existing))
	return application
}

// splitByBinding parts an application's claims into those to back up, and those that never had a volume and so hold no data.
func (n *Namespace) splitByBinding(application Application) (toBackUp, neverBound []string) {
	for _, name := range application.Claims {
		if n.Claim(name).Spec.VolumeName == "" {
			neverBound = append(neverBound, name)
		} else {
			toBackUp = append(toBackUp, name)
		}
	}
	return toBackUp, neverBound
}

func (n *Namespace) belongs(object *metav1.ObjectMeta, instance *appsv1alpha1.ApplicationInstance) bool {
	// What an Operation made, such as a Job or a restored copy, carries the instance's label too.
	byOperation := object.Labels[opsv1alpha1.OperationLabel] != "" && object.Annotations[originalAnnotation] == ""
	if object.Labels[appsv1alpha1.InstanceLabel] == instance.Name && !byOperation {
		return true
	}
	release := releaseName(instance)
	if release == "" {
		return false
	}
	if object.Labels[ReleaseNameLabel] == release && object.Labels[ReleaseNamespaceLabel] == instance.Namespace {
		return true
	}
	return object.Annotations[appsv1alpha1.ClaimOfAnnotation] == release || n.inventories[release].OwnerOf(object) != nil
}

func releaseName(instance *appsv1alpha1.ApplicationInstance) string {
	if instance.Spec.Release == nil {
		return ""
	}
	return instance.Spec.Release.Name
}
