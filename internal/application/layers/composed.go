package layers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Flux gets spec.secretValues in one Secret that the controller composes, together with the layers below them.
// Flux's own targetPath would put a string above the inline values, and would read its commas and braces as syntax.

// ComposedInfix follows the release's name in the name of a composed Secret.
const ComposedInfix = "-secret-values-"

// maxComposedBytes leaves a little room in a Secret.
const maxComposedBytes = 1000 << 10

// ForFlux returns the document to list in a HelmRelease's valuesFrom, before the one that spec.values may refer to,
// and its inline values. Composed is Below with spec.secretValues laid over it.
//
// Flux merges each layer into the sum of those below. Merging the two upper ones beforehand gives the same, except where
// the inline values wipe out a mapping that the enforced values then fill. There the document gets a null.
func (s Stated) ForFlux(composed freeform.Object) (document, inline freeform.Object) {
	for _, keys := range freeform.Overlaps(s.Inline, s.Enforced) {
		composed = freeform.Merge(composed, valuespath.Nest(keys, nil))
	}
	return composed, freeform.Merge(s.Inline, s.Enforced)
}

// ComposedName returns the name of the Secret for a Revision of spec.secretValues. It changes with all that goes into
// the Secret, so that a HelmRelease moves to new values and to the rest of a new spec in one write.
func (s Stated) ComposedName(instance *appsv1alpha1.ApplicationInstance, revision string) (string, error) {
	public, _ := s.ForFlux(s.Below)
	encoded, err := freeform.Encode(public)
	if err != nil {
		return "", err
	}
	sources := fmt.Sprintf("%q", instance.Spec.SecretValues)
	wiped := fmt.Sprintf("%q", freeform.Overlaps(s.Inline, s.Enforced))
	return composedPrefix(instance, revision) + flux.Digest(instance.Name, sources, wiped, string(encoded.Raw)), nil
}

func composedPrefix(instance *appsv1alpha1.ApplicationInstance, revision string) string {
	return instance.Spec.Release.Name + ComposedInfix + revision + "-"
}

// HasSecretValuesOf reports whether a HelmRelease has what the Secrets of an instance's spec.secretValues hold now.
// An edit of them changes no generation, and reaches Flux a moment later.
func HasSecretValuesOf(
	ctx context.Context, reader client.Reader, instance *appsv1alpha1.ApplicationInstance, release *helmv2.HelmRelease,
) (bool, error) {
	if len(instance.Spec.SecretValues) == 0 {
		return true, nil
	}
	contents, err := Read(ctx, reader, instance.Namespace, flux.SecretValues(instance))
	if _, isProblem := errors.AsType[*Problem](err); isProblem {
		return false, nil
	} else if err != nil {
		return false, err
	}
	prefix := composedPrefix(instance, contents.Revision())
	return slices.ContainsFunc(release.Spec.ValuesFrom, func(reference helmv2.ValuesReference) bool {
		return strings.HasPrefix(reference.Name, prefix)
	}), nil
}

func checkComposedSize(composed freeform.Object, last flux.ValuesSource) error {
	encoded, err := freeform.Encode(composed)
	if err == nil && len(encoded.Raw) > maxComposedBytes {
		return &Problem{Message: fmt.Sprintf("With %s, spec.secretValues and the layers below it come to more than %d KiB, "+
			"and Flux gets them in one Secret. Let the chart mount large files from a Secret of their own.", last.Field, maxComposedBytes>>10)}
	}
	return err
}
