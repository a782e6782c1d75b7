package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// removalInterval is how often an uninstall looks for objects of kinds that aren't watched.
const removalInterval = 2 * time.Second

// deleteReleaseKeepingData uninstalls under deletionPolicy KeepData. Helm's own uninstall can't be told to
// leave anything, so the controller removes the objects, and then deletes the HelmRelease while it is
// suspended, which Flux takes as a request to touch nothing.
func (p *pass) deleteReleaseKeepingData(ctx context.Context) error {
	if err := p.setSuspend(ctx, true); err != nil {
		return err
	}
	// A namespace that is being deleted removes the objects itself.
	if !p.terminating() {
		message, err := p.removeAllButData(ctx)
		if refused(err) {
			message = "The release can't be uninstalled: " + err.Error() + "." + orphanAdvice
			p.wakeAfter(pickUpPatience)
		} else if err != nil {
			return err
		}
		if message != "" {
			return p.setDeleting(ctx, appsv1alpha1.ReasonUninstalling, message)
		}
	}
	if err := p.delete(ctx, p.release); err != nil {
		return err
	}
	return p.setDeleting(ctx, appsv1alpha1.ReasonUninstalling, uninstalling)
}

// removeAllButData says what it waits for, until the release's objects and Helm's records of it are gone.
func (p *pass) removeAllButData(ctx context.Context) (string, error) {
	if !flux.AtRest(p.release) {
		message := "Waiting for Flux to finish what it is doing to the release."
		if !p.within(p.instance.DeletionTimestamp, flux.Timeout(p.instance)+pickUpPatience) {
			message += " Check that helm-controller is running." + orphanAdvice
		}
		return message, nil
	}
	deployer, err := p.deployer(p.instance.Namespace)
	if err != nil {
		return "", err
	}
	// The cache may lack the revision that Helm was at until a moment ago.
	records := metadataListOf(secretKind)
	ofRelease := client.MatchingLabels{helmstore.OwnerLabel: helmstore.Owner, helmstore.NameLabel: p.instance.Spec.Release.Name}
	if err := deployer.List(ctx, records, client.InNamespace(p.instance.Namespace), ofRelease); err != nil {
		return "", fmt.Errorf("listing Helm's Secrets: %w", err)
	}
	if err := p.readRevisions(ctx, records.Items); err != nil {
		return "", err
	}
	var objects helmstore.Objects
	var inputs string
	for _, current := range p.application.revisions {
		if current.problem != nil {
			return fmt.Sprintf("Secret %s should list the release's objects, but %v.%s", current.Secret, current.problem, orphanAdvice), nil
		}
		// The deployed revision comes last.
		objects, inputs = append(objects, current.objects...), current.inputs
	}
	data := p.application.data
	if err := p.changeClaims(ctx, data.Protect); err != nil {
		return "", err
	}
	if err := data.MarkSecrets(ctx, deployer, inputs); err != nil {
		return "", err
	}
	awaited, err := data.DeleteAllButData(ctx, deployer, objects)
	if err != nil || len(awaited) > 0 {
		p.wakeAfter(removalInterval)
		return "Keeping the claims and Secrets, and waiting for " + claims.Join(awaited) + " to be deleted.", err
	}
	for _, record := range records.Items {
		if err := deployer.Delete(ctx, &corev1.Secret{ObjectMeta: record.ObjectMeta}); client.IgnoreNotFound(err) != nil {
			return "", fmt.Errorf("deleting Secret %s: %w", record.Name, err)
		}
	}
	return "", p.changeClaims(ctx, func(claim metav1.Object) {
		if data.Leave(claim); data.Holds(claim) && p.status.DeployedVersion != "" {
			claim.GetAnnotations()[policy.KeptVersionAnnotation] = p.status.DeployedVersion
		}
	})
}

// deleteHelmChart deletes what Flux leaves behind when a HelmRelease is deleted while suspended.
func (p *pass) deleteHelmChart(ctx context.Context) error {
	release := helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: p.instance.Namespace, Name: p.instance.Spec.Release.Name}}
	chart := &sourcev1.HelmChart{}
	found, err := find(ctx, p.caches.helmCharts, release.Namespace, release.GetHelmChartName(), chart)
	if !found || p.status.HelmReleaseRef == nil || !slices.Contains(origin(chart), release.Name) {
		return err
	}
	return p.delete(ctx, chart)
}
