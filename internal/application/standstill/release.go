// Package standstill holds what an Operation needs to keep an application stopped for a while: a
// release that Flux leaves alone, the workloads to stop, and what to wait for or refuse first.
package standstill

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// ReasonNoRelease ends an Operation whose target has no HelmRelease to hold.
const ReasonNoRelease = "ReleaseNotFound"

// Release is an Operation's hold on a HelmRelease. The instance controller
// suspends a held release, and neither starts nor stops its workloads.
type Release struct {
	Run engines.Run
	// Name is empty for a placeholder, which has nothing to hold.
	Name string
	// Owner is not the instance controller, whose next apply would remove the mark.
	Owner client.FieldOwner
}

// Read returns the HelmRelease, or nil.
func (r Release) Read(ctx context.Context) (*helmv2.HelmRelease, error) {
	if r.Name == "" {
		return nil, nil
	}
	release := &helmv2.HelmRelease{}
	err := r.Run.Client.Get(ctx, client.ObjectKey{Namespace: r.Run.Operation.Namespace, Name: r.Name}, release)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading HelmRelease %s: %w", r.Name, err)
	}
	return release, nil
}

// Hold marks the release as held. It returns a Result until Flux has let go of it.
func (r Release) Hold(ctx context.Context) (*engines.Result, error) {
	if r.Name == "" {
		return nil, nil
	}
	release, err := r.Read(ctx)
	if err != nil {
		return nil, err
	}
	if release == nil || !flux.Owns(r.Run.Target, release) {
		return new(engines.Report(engines.Failed, ReasonNoRelease,
			"instance %s has no HelmRelease of its own to suspend; its conditions say why", r.Run.Target.Name)), nil
	}
	mark := func() { metav1.SetMetaDataAnnotation(&release.ObjectMeta, flux.HeldByAnnotation, r.Run.Operation.Name) }
	if err := edit.Object(ctx, r.Run.Client, release, mark, r.Owner); err != nil {
		return nil, err
	}
	// The instance's condition keeps an earlier Ready from being believed at the end.
	if !flux.AtRest(release) || !policy.IsHeld(r.Run.Target) {
		return new(steps.Wait("waiting for Flux to suspend HelmRelease %s", r.Name)), nil
	}
	return nil, nil
}

// LetGo has the instance controller resume the release, if this Operation holds it.
func (r Release) LetGo(ctx context.Context) error {
	release, err := r.Read(ctx)
	if err != nil || flux.HeldBy(release) != r.Run.Operation.Name {
		return err
	}
	return edit.Object(ctx, r.Run.Client, release, func() { delete(release.Annotations, flux.HeldByAnnotation) }, r.Owner)
}

// Watches names the release, and the workloads, Jobs and Pods of its namespace.
func (r Release) Watches() []engines.Watch {
	apps, batch := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	watches := r.Run.WatchAll(engines.PodKind, batch.WithKind(workloads.KindJob),
		apps.WithKind(workloads.KindDeployment), apps.WithKind(workloads.KindStatefulSet),
		apps.WithKind(workloads.KindDaemonSet), batch.WithKind(workloads.KindCronJob))
	if r.Name != "" {
		releaseKind := helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
		watches = append(watches, engines.Watch{Kind: releaseKind, Namespace: r.Run.Operation.Namespace, NamePrefix: r.Name})
	}
	return watches
}
