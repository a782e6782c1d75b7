package crdmove

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// checkRelease compares what a valid instance asks for with what is running.
func (m *mover) checkRelease(ctx context.Context, p *plan, name string, instance *appsv1alpha1.ApplicationInstance) error {
	key := instance.Namespace + "/" + instance.Spec.Release.Name
	if other := p.releases[key]; other != "" {
		p.refuse(name, "%s has the same spec.release.name; remove the finalizer of one, and delete that one with --cascade=orphan", other)
	}
	p.releases[key] = name
	for _, violation := range (policy.Instances{Cluster: p.cluster}).Violations(instance) {
		p.notes = append(p.notes, fmt.Sprintf("%s loads only once the new Cluster allows it: %s.", name, violation))
	}

	object := p.flux[helmv2.HelmReleaseKind+" "+key]
	if object == nil {
		p.holds[name] = "it has no HelmRelease with its label, so its chart would be installed"
		return nil
	}
	release := &helmv2.HelmRelease{}
	if err := decode(object, release); err != nil {
		return err
	}
	if problem := flux.TakeOverProblem(instance, release); problem != "" {
		p.notes = append(p.notes, fmt.Sprintf("%s will be Blocked, and its HelmRelease left alone: %s.", name, problem))
		return nil
	}
	values, err := m.values(ctx, instance)
	if why := wouldChange(instance, values, release); why != "" {
		p.holds[name] = why
	}
	return client.IgnoreNotFound(err)
}

// values returns an instance's values document, from wherever it keeps it.
func (m *mover) values(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) ([]byte, error) {
	switch values := instance.Spec.Values; {
	case values.SecretRef != nil:
		secret, err := m.kube.CoreV1().Secrets(instance.Namespace).Get(ctx, values.SecretRef.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return secret.Data[values.SecretRef.Key], nil
	case values.ConfigMapRef != nil:
		configMap, err := m.kube.CoreV1().ConfigMaps(instance.Namespace).Get(ctx, values.ConfigMapRef.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return []byte(configMap.Data[values.ConfigMapRef.Key]), nil
	default:
		return values.Inline.Raw, nil
	}
}

// wouldChange says why the controller's take-over would make a new Helm revision, if it would.
func wouldChange(instance *appsv1alpha1.ApplicationInstance, values []byte, release *helmv2.HelmRelease) string {
	spec, latest, wanted := release.Spec, release.Status.History.Latest(), instance.Spec
	version := func(text string) string {
		text, _, _ = strings.Cut(strings.TrimPrefix(text, "v"), "+")
		return text
	}
	switch {
	case instance.Annotations[policy.ReconcileAnnotation] == "disabled":
		return "it was paused with the annotation " + policy.ReconcileAnnotation
	case spec.Suspend:
		return "its HelmRelease is suspended"
	case latest == nil:
		// Nothing is installed, so there is nothing to keep.
		return ""
	case latest.Status != "deployed" || version(latest.ChartVersion) != version(wanted.Chart.Version):
		return "spec.chart.version is not what Helm last deployed"
	case integrated(wanted.Integrations):
		return "spec.integrations, which the operator ignored, would add values"
	case (spec.ChartRef != nil) != (flux.SourceType(instance) == appsv1alpha1.ChartSourceOCI):
		return "its chart would come through another kind of source, which Flux counts as a new version"
	case len(spec.PostRenderers) > 0 || spec.CommonMetadata != nil || spec.Chart != nil && len(spec.Chart.Spec.ValuesFiles) > 0:
		return "its HelmRelease would lose its postRenderers, commonMetadata or valuesFiles"
	case !sameValues(instance, values, spec):
		return "its values differ from its HelmRelease's"
	}
	return ""
}

func integrated(i *appsv1alpha1.Integrations) bool {
	return i != nil && (i.Ingress != nil && i.Ingress.Enabled || i.CertManager != nil && i.CertManager.Enabled || i.ExternalSecrets != nil && i.ExternalSecrets.Enabled)
}

// sameValues allows for the operator's way of copying a Secret's or ConfigMap's content into the HelmRelease.
func sameValues(instance *appsv1alpha1.ApplicationInstance, document []byte, spec helmv2.HelmReleaseSpec) bool {
	parse := func(document []byte) freeform.Object {
		if yamlsize.Check(document, yamlsize.Max) != nil {
			return nil
		}
		content, err := yaml.YAMLToJSON(document)
		if err != nil {
			return nil
		} else if string(content) == "null" {
			return freeform.Object{}
		}
		// What doesn't decode is nil, and equals nothing.
		object, _ := freeform.Decode(&runtime.RawExtension{Raw: content})
		return object
	}
	copied := freeform.Object{}
	if spec.Values != nil {
		copied = parse(spec.Values.Raw)
	}
	if len(spec.ValuesFrom) > 0 {
		reference, _ := flux.ValuesReference(instance)
		return len(copied) == 0 && slices.Equal(spec.ValuesFrom, []helmv2.ValuesReference{reference})
	}
	return copied != nil && reflect.DeepEqual(parse(document), copied)
}
