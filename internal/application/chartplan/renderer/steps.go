package renderer

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// The label by which Helm knows an object as its own, beside two annotations.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedByHelm  = "Helm"
)

// role is what an upgrade does with an object.
type role int

const (
	applied role = iota
	// defined is for a CRD from the crds folder, which belongs to no release.
	defined
	hooked
	removed
)

// step is one object of the upgrade.
type step struct {
	role role
	// wanted is the object as it is rendered, or for one that is removed, as it was.
	wanted *unstructured.Unstructured
	// again is the object in the second render. It is nil if that has none of this name.
	again *unstructured.Unstructured
	// former is the object in the deployed manifest, or nil.
	former *unstructured.Unstructured
	// mapping is nil for a kind that the cluster doesn't serve.
	mapping *meta.RESTMapping

	// live is the object now, and result and resultAgain are what the cluster would make of the two renders. Each may be nil.
	live, result, resultAgain *unstructured.Unstructured
	// refusal is why the cluster or Helm would refuse the object, and podRefusal why its Pods would be refused.
	refusal, podRefusal error
}

// identity is what makes two objects one.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identityOf(object *unstructured.Unstructured) identity {
	return identity{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

func (s *step) is(kind schema.GroupKind) bool {
	return s.wanted.GroupVersionKind().GroupKind() == kind
}

// steps lists the upgrade's objects in the order that it comes to them.
func (p *planner) steps(ctx context.Context, first, second *manifest) ([]*step, error) {
	crds, err := p.crds()
	if err != nil {
		return nil, err
	}
	for _, object := range slices.Concat(first.objects, second.objects) {
		setMetadata(object, "labels", managedByLabel, managedByHelm)
		setMetadata(object, "annotations", helmstore.ReleaseNameAnnotation, p.job.Release)
		setMetadata(object, "annotations", helmstore.ReleaseNamespaceAnnotation, p.job.Namespace)
	}
	former := p.index(p.deployed.objects)
	var steps []*step
	add := func(role role, objects, again []*unstructured.Unstructured) {
		others := p.index(again)
		for _, object := range objects {
			s := &step{role: role, wanted: object, mapping: p.cluster.place(object)}
			s.again, s.former = others[identityOf(object)], former[identityOf(object)]
			steps = append(steps, s)
		}
	}
	staying := p.index(first.objects)
	stays := func(object *unstructured.Unstructured) bool { return staying[identityOf(object)] != nil }
	leaving := slices.DeleteFunc(slices.Clone(p.deployed.objects), stays)
	add(defined, crds, crds)
	add(hooked, first.before, second.before)
	add(applied, first.objects, second.objects)
	add(removed, leaving, leaving)
	add(hooked, first.after, second.after)
	return p.withoutHookClaims(ctx, steps)
}

func (p *planner) index(objects []*unstructured.Unstructured) map[identity]*unstructured.Unstructured {
	index := map[identity]*unstructured.Unstructured{}
	for _, object := range objects {
		p.cluster.place(object)
		index[identityOf(object)] = object
	}
	return index
}

// withoutHookClaims leaves out the hooks that have made a claim. Our post-renderer keeps those from running again.
func (p *planner) withoutHookClaims(ctx context.Context, steps []*step) ([]*step, error) {
	var running []*step
	for _, s := range steps {
		if s.role == hooked && s.is(claimKind) && s.wanted.GetName() != "" {
			live, err := p.cluster.live(ctx, s.wanted)
			if isOutage(err) {
				return nil, err
			}
			if live != nil && live.GetAnnotations()[appsv1alpha1.ClaimOfAnnotation] == p.job.Release {
				continue
			}
		}
		running = append(running, s)
	}
	return running, nil
}
