package report

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxReportedMessage leaves room for the start of Helm's log, which Flux appends to a failure.
const maxReportedMessage = 4096

// fluxObjects are an instance's own. Each is nil if it doesn't exist, or is another's.
type fluxObjects struct {
	release        *helmv2.HelmRelease
	ociRepository  *sourcev1.OCIRepository
	helmRepository *sourcev1.HelmRepository
	chart          *sourcev1.HelmChart
}

// readFluxObjects reads both kinds of source, since an instance has both while it changes from one to the other.
func readFluxObjects(ctx context.Context, host client.Reader, target instance) (objects fluxObjects, err error) {
	namespace, name := target.Namespace, target.Spec.Release.Name
	isOwn := func(object client.Object) bool { return flux.Owns(target, object) }
	if objects.release, err = readOwn[helmv2.HelmRelease](ctx, host, namespace, name, isOwn); err != nil {
		return objects, err
	}
	if objects.release != nil && flux.TakeOverProblem(target, objects.release) != "" {
		// It has the label, but holds another release.
		objects.release = nil
	}
	if objects.ociRepository, err = readOwn[sourcev1.OCIRepository](ctx, host, namespace, name+flux.SourceSuffix, isOwn); err != nil {
		return objects, err
	}
	if objects.helmRepository, err = readOwn[sourcev1.HelmRepository](ctx, host, namespace, name+flux.SourceSuffix, isOwn); err != nil {
		return objects, err
	}
	if objects.release == nil || objects.release.Spec.Chart == nil {
		return objects, nil
	}
	objects.chart, err = readOwn[sourcev1.HelmChart](ctx, host, namespace, objects.release.GetHelmChartName(), func(chart client.Object) bool {
		return chart.GetLabels()[flux.OriginNameLabel] == name && chart.GetLabels()[flux.OriginNamespaceLabel] == namespace
	})
	return objects, err
}

// readOwn returns nil for an object that is missing or isn't the instance's, and where Flux isn't installed.
func readOwn[T any, P interface {
	*T
	client.Object
}](ctx context.Context, host client.Reader, namespace, name string, isOwn func(client.Object) bool) (P, error) {
	object := P(new(T))
	err := host.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("reading Flux's %s: %w", name, err)
	}
	if err != nil || !isOwn(object) {
		return nil, nil
	}
	return object, nil
}

// describe returns the objects' rows. Unless the caller may read Secrets, no message that could quote one is among them.
func (o fluxObjects) describe(mayReadSecrets bool) []appsv1alpha1.FluxObjectReport {
	var rows []appsv1alpha1.FluxObjectReport
	add := func(kind string, object client.Object, suspended bool, conditions []metav1.Condition) {
		if !mayReadSecrets {
			conditions = withoutSecrets(object, conditions)
		}
		row := appsv1alpha1.FluxObjectReport{Kind: kind, Name: object.GetName(), Suspended: suspended}
		for _, condition := range conditions {
			condition.Message = oneline.Of(condition.Message, maxReportedMessage)
			row.Conditions = append(row.Conditions, condition)
		}
		rows = append(rows, row)
	}
	if release := o.release; release != nil {
		add(helmv2.HelmReleaseKind, release, release.Spec.Suspend, release.Status.Conditions)
	}
	if source := o.ociRepository; source != nil {
		add(sourcev1.OCIRepositoryKind, source, source.Spec.Suspend, source.Status.Conditions)
	}
	if source := o.helmRepository; source != nil {
		add(sourcev1.HelmRepositoryKind, source, source.Spec.Suspend, source.Status.Conditions)
	}
	if chart := o.chart; chart != nil {
		add(sourcev1.HelmChartKind, chart, chart.Spec.Suspend, chart.Status.Conditions)
	}
	return rows
}

// withoutSecrets returns an object's conditions in the controller's words, if Flux's could quote values or credentials.
func withoutSecrets(object client.Object, conditions []metav1.Condition) []metav1.Condition {
	release, isRelease := object.(*helmv2.HelmRelease)
	quotesValues := isRelease && flux.Confidential(release)
	quotesCredentials := slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Reason == sourcev1.AuthenticationFailedReason })
	if quotesValues || quotesCredentials {
		trimmed := object.DeepCopyObject().(client.Object)
		flux.Trim(trimmed)
		conditions = trimmed.(interface{ GetConditions() []metav1.Condition }).GetConditions()
	}
	conditions = slices.Clone(conditions)
	for i := range conditions {
		// A HelmRelease repeats its source's message, which the source's own row has in a safe form.
		if isRelease && conditions[i].Reason == "SourceNotReady" {
			conditions[i].Message = "Its chart is not ready."
		}
	}
	return conditions
}
