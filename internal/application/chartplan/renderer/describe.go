package renderer

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fielddiff"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// describe writes the steps into the plan.
func (p *planner) describe(steps []*step) {
	for _, s := range steps {
		if object, isAffected := p.describeStep(s); isAffected {
			p.plan.Objects = append(p.plan.Objects, object)
		}
		p.addRefusals(s, steps)
	}
}

func (p *planner) describeStep(s *step) (object opsv1alpha1.PlannedObject, isAffected bool) {
	object = opsv1alpha1.PlannedObject{
		APIVersion: p.name(s.wanted.GetAPIVersion()), Kind: p.name(s.wanted.GetKind()), Name: p.name(s.name()),
	}
	if namespace := s.wanted.GetNamespace(); namespace != p.job.Namespace {
		object.Namespace = p.name(namespace)
	}
	from, to := s.ends()
	switch {
	case s.role == hooked:
		object.Action = opsv1alpha1.PlanRunHook
	case s.role == removed:
		object.Action = opsv1alpha1.PlanRemove
		p.noteKept(s)
	case from == nil:
		object.Action = opsv1alpha1.PlanAdd
		if s.is(secretKind) {
			isNoKey := func(field opsv1alpha1.PlannedField) bool { return !isSecretData(field.Path) }
			object.Fields = slices.DeleteFunc(p.fields(s, nil, to), isNoKey)
		}
	default:
		object.Action, object.Fields = opsv1alpha1.PlanChange, p.fields(s, from, to)
	}
	if s.again == nil {
		object.Fields = append(object.Fields, opsv1alpha1.PlannedField{Path: "metadata.name", Volatile: true})
	}
	for _, image := range changedImages(from, to) {
		image.Container, image.From, image.To = p.name(image.Container), p.name(image.From), p.name(image.To)
		object.Images = append(object.Images, image)
	}
	isUnchanged := object.Action == opsv1alpha1.PlanChange && len(object.Fields) == 0
	isGone := s.role == removed && s.live == nil
	return object, !isUnchanged && !isGone
}

func (s *step) name() string {
	return cmp.Or(s.wanted.GetName(), s.wanted.GetGenerateName())
}

// ends returns the object before and after the upgrade. Where the cluster refuses to say, it compares the manifests.
func (s *step) ends() (from, to *unstructured.Unstructured) {
	switch {
	case s.role == hooked:
		return nil, s.wanted
	case s.result != nil || s.role == removed:
		return s.live, s.result
	case s.live != nil && s.former == nil:
		return s.live, s.wanted
	case s.live == nil:
		return nil, s.wanted
	}
	// Helm and Flux add these to what they apply, and not all of them to what they store.
	from = s.former.DeepCopy()
	for field, entries := range map[string]map[string]string{"labels": s.wanted.GetLabels(), "annotations": s.wanted.GetAnnotations()} {
		for key, value := range entries {
			if key == managedByLabel || strings.HasPrefix(key, "meta.helm.sh/") || strings.HasPrefix(key, "helm.toolkit.fluxcd.io/") {
				setMetadata(from, field, key, value)
			}
		}
	}
	return from, s.wanted
}

func (p *planner) noteKept(s *step) {
	switch {
	case s.is(claimKind) || !s.isKept():
	case s.is(secretKind):
		p.note("A Secret that leaves the release stays in the namespace if a claim leaves with it, or if its chart says to keep it.")
	default:
		p.note("An object that leaves the release stays in the cluster if it has the annotation helm.sh/resource-policy: keep.")
	}
}

// fields lists what differs between two ends, and what differs between the two renders.
func (p *planner) fields(s *step, from, to *unstructured.Unstructured) []opsv1alpha1.PlannedField {
	var volatile []fielddiff.Change
	if s.resultAgain != nil {
		volatile = fielddiff.Between(content(s.result), content(s.resultAgain))
	} else if s.result == nil && s.again != nil {
		volatile = fielddiff.Between(content(s.wanted), content(s.again))
	}
	changes := fielddiff.Between(content(from), content(to))
	overlaps := func(change fielddiff.Change) func(fielddiff.Change) bool {
		return func(other fielddiff.Change) bool {
			return fielddiff.Within(change.Path, other.Path) || fielddiff.Within(other.Path, change.Path)
		}
	}
	// The first render can equal the live object by chance, as one of today's date does.
	for _, change := range volatile[:min(len(volatile), maxFields)] {
		if change.From != nil && !slices.ContainsFunc(changes, overlaps(change)) {
			changes = append(changes, change)
		}
	}
	var fields []opsv1alpha1.PlannedField
	for _, change := range changes[:min(len(changes), maxFields+1)] {
		field := opsv1alpha1.PlannedField{Path: p.name(change.Path), Volatile: slices.ContainsFunc(volatile, overlaps(change))}
		if field.Volatile {
			// What the chart has made up may be a credential.
			change.From, change.To = nil, nil
		}
		field.Hidden = s.is(secretKind) && !isOpenInSecret(change.Path) || p.quotesSecret(change.From) || p.quotesSecret(change.To)
		if !field.Hidden {
			field.From, field.To = shown(change.From, change.To)
		}
		fields = append(fields, field)
	}
	return fields
}

// content returns an object without what the cluster keeps in it for itself.
func content(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	fields := object.DeepCopy().Object
	delete(fields, "status")
	for _, name := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	return fields
}
