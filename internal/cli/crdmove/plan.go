package crdmove

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

// plan is what a move will do, and what stands in its way. It quotes no object's values.
type plan struct {
	*inventory
	namespaces map[string]*corev1.Namespace
	flux       map[string]*unstructured.Unstructured
	cluster    *opsv1alpha1.Cluster
	// releases has the instance that uses each release name.
	releases map[string]string

	problems, notes []string
	holds           map[string]string
	// dropped has the objects that lose each field.
	dropped map[string][]string
}

// plan finds, while the old objects can still be edited, whatever the server would refuse to load.
func (m *mover) plan(ctx context.Context, all *inventory) (*plan, error) {
	p := &plan{
		inventory: all, namespaces: map[string]*corev1.Namespace{}, flux: map[string]*unstructured.Unstructured{},
		releases: map[string]string{}, holds: map[string]string{}, dropped: map[string][]string{},
	}
	namespaces, err := m.kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces.Items {
		p.namespaces[namespace.Name] = &namespace
	}
	for _, object := range all.Flux {
		p.flux[describe(object)] = object
	}
	for _, old := range all.Objects {
		name := describe(old)
		object, err := convert(old, false)
		if err != nil {
			p.refuse(name, "%v", err)
			continue
		}
		paths, err := dropped(old, object)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			key := old.GetKind() + " " + path
			p.dropped[key] = append(p.dropped[key], strings.TrimPrefix(name, old.GetKind()+" "))
		}
		p.checkMetadata(name, old)
		for _, ignored := range policy.IgnoredKeys(object) {
			p.notes = append(p.notes, fmt.Sprintf("%s: %s", name, ignored))
		}
		valid := p.check(name, object)
		if instance, ok := object.(*appsv1alpha1.ApplicationInstance); ok && valid && instance.Spec.Mode == appsv1alpha1.ModeManaged {
			if err := m.checkRelease(ctx, p, name, instance); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return p, nil
}

func (p *plan) refuse(name, format string, args ...any) {
	p.problems = append(p.problems, name+": "+fmt.Sprintf(format, args...))
}

func (p *plan) checkMetadata(name string, old *unstructured.Unstructured) {
	if namespace := p.namespaces[old.GetNamespace()]; old.GetDeletionTimestamp() != nil || namespace != nil && namespace.DeletionTimestamp != nil {
		p.refuse(name, "it is being deleted; let the operator finish that")
	}
	for _, finalizer := range old.GetFinalizers() {
		if foreignFinalizer(finalizer) {
			p.refuse(name, "the owner of finalizer %q would take the move for a deletion; remove it for now", finalizer)
		}
	}
}

// check applies the server's defaults and its rules, and reports whether the object is well formed.
func (p *plan) check(name string, object client.Object) bool {
	var errs field.ErrorList
	switch object := object.(type) {
	case *opsv1alpha1.Cluster:
		if p.cluster != nil {
			p.refuse(name, "there can be only one Cluster, and %s exists; delete one", p.cluster.Name)
		}
		opsv1alpha1.SetObjectDefaults_Cluster(object)
		p.cluster, errs = object, opsvalidation.ValidateCluster(object)
	case *opsv1alpha1.Operation:
		metav1.SetMetaDataLabel(&object.ObjectMeta, appsv1alpha1.InstanceLabel, object.Spec.TargetRef.Name)
		errs = opsvalidation.ValidateOperation(object)
		if end := meta.FindStatusCondition(object.Status.Conditions, string(object.Status.Phase)); end.Reason == reasonMoved {
			p.notes = append(p.notes, fmt.Sprintf("%s is unfinished. It is loaded as %s, and never run.", name, object.Status.Phase))
		}
	case *appsv1alpha1.ApplicationInstance:
		appsv1alpha1.SetObjectDefaults_ApplicationInstance(object)
		errs = appsvalidation.ValidateApplicationInstance(object)
		if namespace := p.namespaces[object.Namespace]; namespace != nil && !policy.Gated(namespace) {
			p.refuse(name, "%v", policy.CheckGate(namespace))
		}
		if id := object.Labels[appsv1alpha1.ClusterIDLabel]; id != "" && p.cluster != nil && !slices.Contains([]string{"", id}, p.cluster.Spec.ClusterID) {
			p.refuse(name, "its label %s is not the Cluster's spec.clusterId; correct or remove the label", appsv1alpha1.ClusterIDLabel)
		}
	}
	for _, err := range errs {
		p.refuse(name, "%v", err)
	}
	return len(errs) == 0
}

func (p *plan) refusal() error {
	if len(p.problems) == 0 {
		return nil
	}
	return fmt.Errorf("mend what is listed under Problems (%d), and run the same command again", len(p.problems))
}

// String returns the plan for a person.
func (p *plan) String() string {
	counts := map[string]int{}
	for _, object := range p.Objects {
		counts[object.GetKind()]++
	}
	lines := []string{fmt.Sprintf("To move: %s, %s, %s.",
		counted(counts[instanceKind], instanceKind), counted(counts[operationKind], operationKind), counted(counts[clusterKind], clusterKind))}
	section := func(title string, items []string) {
		if len(items) > 0 {
			lines = append(lines, "", title+":\n  "+strings.Join(items, "\n  "))
		}
	}
	var changes, holds []string
	for _, operator := range p.Operators {
		changes = append(changes, fmt.Sprintf("Scale Deployment %s/%s to zero", operator.Namespace, operator.Name))
	}
	for _, configuration := range p.Webhooks {
		changes = append(changes, "Remove the operator's webhooks from "+configuration.Name)
	}
	for _, d := range p.Dependents {
		changes = append(changes, "Remove the ownerReference of "+d.String())
	}
	slices.Sort(changes)
	for _, definition := range p.Definitions {
		changes = append(changes, "Delete CRD "+definition.GetName())
	}
	section("Changes", changes)

	fields := []string{"Every object gets a new uid, resourceVersion and generation, and all but Operations a new creationTimestamp. Only instances keep their managedFields."}
	for _, key := range sorted(p.dropped) {
		names, more := p.dropped[key], ""
		if len(names) > 3 {
			names, more = names[:3], fmt.Sprintf(" and %d more", len(names)-3)
		}
		fields = append(fields, key+": "+strings.Join(names, ", ")+more)
	}
	section("Dropped fields", fields)
	for _, name := range sorted(p.holds) {
		holds = append(holds, name+": "+p.holds[name])
	}
	section("Loaded with spec.suspend, since Helm would otherwise act", holds)
	section("Notes", p.notes)
	section("Problems", p.problems)
	return strings.Join(lines, "\n") + "\n"
}
