package bundle

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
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
	if err := c.addSecretValues(ctx); err != nil {
		return err
	}
	isOtherVersion := target.Status.DeployedVersion != "" && !flux.SameVersion(target.Status.DeployedVersion, spec.Chart.Version)
	if isOtherVersion {
		spec.Chart.Version = target.Status.DeployedVersion
	}
	switch {
	case c.revision.Inputs != "" && !c.areDeployed():
		// Helm's record may hold what came from a Secret.
		encoded, err := freeform.Encode(c.deployedOverSecretValues())
		if err != nil {
			return err
		}
		c.moveValuesToSecret(encoded.Raw)
	case spec.Values.Inline != nil && len(compress(spec.Values.Inline.Raw)) > maxInline:
		c.moveValuesToSecret(spec.Values.Inline.Raw)
	}
	// One of them may have been the Secret of spec.values too.
	return c.addSecretValues(ctx)
}

func (c *capture) addSecretValues(ctx context.Context) error {
	for _, value := range c.description.Manifest.Instance.Spec.SecretValues {
		if err := c.add(ctx, KindSecret, value.Name, RoleSecretValues); err != nil {
			return err
		}
	}
	return nil
}

// areDeployed reports whether Helm's revision has the values that the spec asks for. It has those of the integrations too.
func (c *capture) areDeployed() bool {
	target := c.run.Target
	contents, isWhole := c.bundle.contentsOf(flux.ValuesSources(target))
	withoutIntegrations := *target
	withoutIntegrations.Spec.Integrations = nil
	stated, err := layers.StatedBy(&withoutIntegrations, nil)
	if err != nil || !isWhole {
		return false
	}
	// Beside integrations, a value that only the revision has may be theirs, and so may one that differs from a default.
	hasFragments := target.Spec.Integrations != nil
	if hasFragments {
		stated.Below = nil
	}
	wanted, err := stated.Merge(contents)
	ready := meta.FindStatusCondition(target.Status.Conditions, appsv1alpha1.ConditionReady)
	isReady := ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == target.Generation
	if isAtRest := isReady && !flux.Suspends(target); err != nil || isAtRest {
		return err == nil
	}
	deployed, _ := valuesfile.Parse(c.revision.Values)
	return isWithin(wanted, deployed) && (hasFragments || isWithin(deployed, wanted))
}

func isWithin(part, whole freeform.Object) bool {
	return equality.Semantic.DeepEqual(freeform.Merge(whole, part), freeform.Merge(whole, nil))
}

// deployedOverSecretValues returns what spec.values must hold for Helm to get its revision's values again. What spec.secretValues
// gives is left out, so that a later edit of a password still arrives. If it gives more than Helm has, it leaves the manifest.
func (c *capture) deployedOverSecretValues() freeform.Object {
	deployed, _ := valuesfile.Parse(c.revision.Values)
	contents, isWhole := c.bundle.contentsOf(flux.SecretValues(c.run.Target))
	_, secret, err := contents.Over(nil)
	if isWhole && err == nil && isWithin(freeform.Merge(secret, deployed), deployed) {
		return without(deployed, secret)
	}
	c.description.Manifest.Instance.Spec.SecretValues = nil
	return without(deployed, nil)
}

// without returns values less those that a lower layer has as well.
func without(values, lower freeform.Object) freeform.Object {
	rest := freeform.Object{}
	for key, value := range values {
		below, isBelow := lower[key]
		object, isObject := value.(freeform.Object)
		objectBelow, isObjectBelow := below.(freeform.Object)
		switch {
		case isBelow && equality.Semantic.DeepEqual(value, below):
		case isObject && isObjectBelow:
			rest[key] = without(object, objectBelow)
		default:
			rest[key] = value
		}
	}
	return rest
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

// contentsOf returns what the Bundle holds for some sources, and whether that is all of them.
func (b *Bundle) contentsOf(sources []flux.ValuesSource) (contents layers.Contents, isWhole bool) {
	for _, source := range sources {
		object := b.Find(source.Kind, source.Name)
		if object == nil {
			continue
		}
		if text, isText := object.Text[source.Key]; isText {
			contents = append(contents, layers.Content{Source: source, Data: []byte(text)})
		} else if data, isData := object.Data[source.Key]; isData {
			contents = append(contents, layers.Content{Source: source, Data: data})
		}
	}
	return contents, len(contents) == len(sources)
}

// ValuesOf returns, as one document, the values that a spec has or refers to, as far as the Bundle holds them.
// It is nil if one of them can't be read.
func (b *Bundle) ValuesOf(spec *appsv1alpha1.ApplicationInstanceSpec) []byte {
	contents, _ := b.contentsOf(flux.ValuesSources(&appsv1alpha1.ApplicationInstance{Spec: *spec}))
	_, read, readErr := contents.Over(nil)
	inline, inlineErr := freeform.Decode(ptr.Deref(spec.Values, appsv1alpha1.ValuesSpec{}).Inline)
	encoded, err := freeform.Encode(freeform.Merge(read, inline))
	if errors.Join(readErr, inlineErr, err) != nil {
		return nil
	}
	return encoded.Raw
}
