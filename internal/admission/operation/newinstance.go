package operation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
)

// admitNewInstance checks the writer of a spec.restoreFrom as if they created its Restore, and stamps status.restore.
func (p *Pipeline) admitNewInstance(ctx context.Context, r rule.Request[*appsv1alpha1.ApplicationInstance]) error {
	r.Object.Status.Restore = nil
	if r.Object.Spec.RestoreFrom == nil {
		return nil
	}
	restore := &appsv1alpha1.RestoreStatus{RequestedBy: access.ForInstance(access.Record(r.GetUserInfo()))}
	r.Object.Status.Restore = restore
	// The store gives the instance its UID later, and a name if it has none.
	target := r.Object.DeepCopy()
	target.Namespace, target.UID = r.GetNamespace(), uuid.NewUUID()
	target.Status = appsv1alpha1.ApplicationInstanceStatus{Restore: restore}
	if target.GenerateName != "" {
		target.Name = cmp.Or(target.Name, "generated")
	}
	restoring, err := p.decideRestore(ctx, target, r.GetUserInfo())
	if err != nil || restoring == nil {
		return p.Refusals.Count(restoreFromRule, err)
	}
	restoring.WarnOfWaits = r.IsDryRun()
	decision, err := p.Admit(ctx, *restoring)
	for _, warning := range decision.Warnings {
		rule.Warn(ctx, []string{restoreFromPath.String() + ": " + asRestoreFrom.Replace(warning)})
	}
	return underRestoreFrom(err)
}

// decideRestore fills in a new instance's status.restore. It returns the request for its Restore, or nil if there is to be none.
func (p *Pipeline) decideRestore(ctx context.Context, target *appsv1alpha1.ApplicationInstance, caller user.Info) (*Request, error) {
	if errs := appsvalidation.ValidateApplicationInstance(target); len(errs) > 0 {
		return nil, refusal.Invalid(errs...)
	}
	existing, err := existingApplication(ctx, p.Host, target.Namespace, target.Spec.Release.Name)
	if err != nil {
		return nil, refusal.Unavailable("whether the release or kept claims exist can't be told", err)
	}
	restore, rights := target.Status.Restore, p.Checker.NewSession()
	if existing != "" {
		restore.Phase = appsv1alpha1.RestoreSkipped
		rule.Warn(ctx, []string{fmt.Sprintf("%s: nothing is restored, because of %s", restoreFromPath, existing)})
		// What exists may go before the install. The controller then restores after all, if there is a point to be bound to.
		checkQuietly := func(need access.Need) error { return rights.Check(ctx, caller, need.Right) }
		if point, err := p.readRestorePoint(ctx, target, checkQuietly); err == nil {
			restore.RestorePointUID = point.UID
		}
		return nil, nil
	}
	point, err := p.readRestorePoint(ctx, target, func(need access.Need) error { return rights.Require(ctx, caller, need) })
	if err != nil {
		return nil, err
	}
	restore.Phase, restore.RestorePointUID = appsv1alpha1.RestorePending, point.UID
	op := policy.RestoreFor(target, point.Status.Engine)
	op.Name = target.Name + "-restore"
	return &Request{Operation: op, NewTarget: target, Caller: caller, Via: restoreFromPath.String()}, nil
}

// existingApplication names the release or the kept claims that a new instance would take over, or nothing.
// The server may not read Helm's records, which are Secrets, so it knows a release without a HelmRelease by its workloads.
func existingApplication(ctx context.Context, host client.Reader, namespace, release string) (string, error) {
	helmRelease := &metav1.PartialObjectMetadata{}
	helmRelease.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	if err := host.Get(ctx, client.ObjectKey{Namespace: namespace, Name: release}, helmRelease); err == nil {
		return "the existing HelmRelease " + release, nil
	} else if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return "", fmt.Errorf("reading the HelmRelease: %w", err)
	}
	var all corev1.PersistentVolumeClaimList
	if err := host.List(ctx, &all, client.InNamespace(namespace)); err != nil {
		return "", fmt.Errorf("listing claims: %w", err)
	}
	if kept := keptdata.KeptClaims(release, all.Items); len(kept) > 0 {
		return "the kept data in claim " + claims.Join(kept), nil
	}
	for _, kind := range []string{workloads.KindDeployment, workloads.KindStatefulSet, workloads.KindDaemonSet} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(kind + "List"))
		if err := host.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return "", fmt.Errorf("listing %ss: %w", kind, err)
		}
		if slices.ContainsFunc(list.Items, func(workload metav1.PartialObjectMetadata) bool {
			return workload.DeletionTimestamp == nil && helmstore.Manages(release, namespace, &workload)
		}) {
			return "the existing Helm release " + release, nil
		}
	}
	return "", nil
}

// asRestoreFrom rewords what is said about the Restore for the writer of the instance, who has seen no Operation.
var asRestoreFrom = strings.NewReplacer(
	"spec.parameters.restorePoint", "spec.restoreFrom.name", "inPlace: ", "", "this Operation", "its Restore",
)

// underRestoreFrom has a refusal of the Restore name the instance's fields.
func underRestoreFrom(err error) error {
	refused := refusal.Own(err)
	if refused == nil {
		return err
	}
	move := func(path string) string {
		path = asRestoreFrom.Replace(path)
		for _, ofInstance := range []string{"spec.restoreFrom", "spec.release.", "spec.chart."} {
			if strings.HasPrefix(path, ofInstance) {
				return path
			}
		}
		return restoreFromPath.String()
	}
	for _, wrong := range refused.Fields {
		wrong.Field = move(wrong.Field)
	}
	if len(refused.Fields) == 0 {
		refused.Cause.Field = move(refused.Cause.Field)
		refused.Cause.Message = "spec.restoreFrom runs a Restore in the writer's name: " + asRestoreFrom.Replace(refused.Cause.Message)
	}
	return err
}
