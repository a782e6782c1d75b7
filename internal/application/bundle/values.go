package bundle

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxInline is the most, compressed, that inline values may take of a Description.
const maxInline = 48 << 10

// valuesKey is the key of the Secret that values are moved into.
const valuesKey = "values.yaml"

// addValues makes the manifest ask for the chart version and the values that wrote the data, which after a failed change are not the spec's.
func (c *capture) addValues(ctx context.Context) error {
	target, spec := c.run.Target, &c.description.Manifest.Instance.Spec
	if spec.Chart == nil || spec.Values == nil {
		return nil
	}
	if reference, isReferenced := flux.ValuesReference(target); isReferenced {
		if err := c.add(ctx, reference.Kind, reference.Name, RoleValues); err != nil {
			return err
		}
	}
	isOtherVersion := target.Status.DeployedVersion != "" && !flux.SameVersion(target.Status.DeployedVersion, spec.Chart.Version)
	if isOtherVersion {
		spec.Chart.Version = target.Status.DeployedVersion
	}
	switch asked := c.bundle.ValuesOf(spec); {
	case c.revision.Inputs != "" && !c.areDeployed(asked):
		// Helm's record may hold what came from a Secret.
		deployed, _ := valuesfile.Parse(c.revision.Values)
		encoded, err := freeform.Encode(freeform.Merge(freeform.Object{}, deployed))
		if err != nil {
			return err
		}
		c.moveValuesToSecret(encoded.Raw)
	case spec.Values.Inline != nil && len(compress(asked)) > maxInline:
		c.moveValuesToSecret(asked)
	}
	return nil
}

// areDeployed reports whether Helm's revision has the values that the spec asks for. It has those of the integrations too.
func (c *capture) areDeployed(asked []byte) bool {
	ready := meta.FindStatusCondition(c.run.Target.Status.Conditions, appsv1alpha1.ConditionReady)
	wanted, problem := valuesfile.Parse(asked)
	deployed, _ := valuesfile.Parse(c.revision.Values)
	isReady := ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == c.run.Target.Generation
	isAtRest := isReady && !flux.Suspends(c.run.Target)
	if problem != "" || isAtRest {
		return problem == ""
	}
	// Beside integrations, a value that only the revision has may be theirs.
	hasFragments := c.run.Target.Spec.Integrations != nil
	isWithin := equality.Semantic.DeepEqual(freeform.Merge(deployed, wanted), freeform.Merge(deployed, nil))
	return isWithin && (hasFragments || equality.Semantic.DeepEqual(freeform.Merge(wanted, deployed), freeform.Merge(wanted, nil)))
}

func (c *capture) moveValuesToSecret(document []byte) {
	// The name follows from the Operation, so it is no Secret of the tenant's, and says nothing of the content.
	name := c.releaseName() + "-values-" + flux.Digest(string(c.run.Operation.UID))[:8]
	c.bundle.Objects = append(slices.DeleteFunc(c.bundle.Objects, func(o Object) bool { return o.Role == RoleValues }),
		Object{Kind: KindSecret, Name: name, Role: RoleValues, Data: map[string][]byte{valuesKey: document}})
	c.description.Manifest.Instance.Spec.Values = &appsv1alpha1.ValuesSpec{
		Source: appsv1alpha1.ValuesSourceSecret, SecretRef: &appsv1alpha1.KeyReference{Name: name, Key: valuesKey},
	}
}

// ValuesOf returns the values document that a spec has or refers to, or nil if the Bundle lacks it.
func (b *Bundle) ValuesOf(spec *appsv1alpha1.ApplicationInstanceSpec) []byte {
	if spec.Values != nil && spec.Values.Inline != nil {
		return spec.Values.Inline.Raw
	}
	reference, _ := flux.ValuesReference(&appsv1alpha1.ApplicationInstance{Spec: *spec})
	object := b.Find(reference.Kind, reference.Name)
	if object == nil {
		return nil
	}
	if text, isText := object.Text[reference.ValuesKey]; isText {
		return []byte(text)
	}
	return object.Data[reference.ValuesKey]
}
