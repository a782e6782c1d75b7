package inplace

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const reasonReleaseExists = "ReleaseExists"

// startProcedure puts a backup's claims and Secrets in place for an instance that has no release yet.
// Claims that an uninstall has left are replaced, and their volumes retained.
func (r *restore) startProcedure() steps.Procedure {
	procedure := slices.Concat(r.stagingSteps(), steps.Procedure{
		{Name: stepCheck, Do: r.forward(r.checkNamespace)},
		r.retainStep(),
		r.secretsStep(),
		r.swapStep(),
		{Name: claims.StepSettle, Do: r.observing(r.settle), Final: true},
		{Name: stepHooks, Do: r.runHooksAfterInstall, Stop: r.stopHooksAfterInstall},
	})
	return slices.DeleteFunc(procedure, func(step steps.Step) bool { return step.Name == stepHooks && r.Hooks == nil })
}

// adaptToStart maps the backup's classes, and refuses a backup of another release. Claims are named after theirs.
func (r *restore) adaptToStart(contents *staging.Contents) *engines.Result {
	target := r.run.Target
	r.ClassMapping = ptr.Deref(claims.RestoreFrom(r.run.Operation, target), appsv1alpha1.RestoreFrom{}).StorageClassMapping
	contents.Claims = slices.Clone(contents.Claims)
	for i, claim := range contents.Claims {
		if mapped := r.ClassMapping[ptr.Deref(claim.StorageClassName, "")]; mapped != "" {
			// Attributes belong to the former class's driver.
			contents.Claims[i].StorageClassName, contents.Claims[i].VolumeAttributesClassName = &mapped, nil
		}
	}
	if release := contents.Origin.Release; release != "" && target.Spec.Release != nil && release != target.Spec.Release.Name {
		return refuse(reasonVersion, "the backup is of release %s, and instance %s has spec.release.name %s; create it with the backup's",
			release, target.Name, target.Spec.Release.Name)
	}
	return nil
}

// forgetDeparting leaves out what the uninstall of an earlier instance is still removing. checkNamespace waits for that.
func (r *restore) forgetDeparting() {
	r.namespace.Claims = slices.DeleteFunc(r.namespace.Claims, func(c corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil })
	r.namespace.Pods = slices.DeleteFunc(r.namespace.Pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || metav1.GetControllerOf(&pod) != nil
	})
	r.namespace.Workloads = slices.DeleteFunc(r.namespace.Workloads, func(w claims.Workload) bool { return w.DeletionTimestamp != nil })
}

// checkNamespace notes the namespace as it is after staging, which may have taken hours.
func (r *restore) checkNamespace(ctx context.Context) (engines.Result, error) {
	release, err := r.release().Read(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if release != nil {
		return fail(reasonReleaseExists, "HelmRelease %s exists, and restoreFrom replaces no running application's data", r.Release), nil
	}
	// An ended Pod would hold a claim's deletion up for ever.
	awaited, err := r.deletePods(ctx, func(pod *corev1.Pod) bool { return claims.Ended(*pod) && r.mounts(pod) })
	if err != nil {
		return engines.Result{}, err
	}
	for _, c := range r.Claims {
		if live := r.namespace.Claim(c.Name); live != nil && live.DeletionTimestamp != nil {
			awaited = append(awaited, "claim "+c.Name)
		}
		for _, pod := range r.namespace.Users(c.Name) {
			awaited = append(awaited, "Pod "+pod.Name)
		}
	}
	if len(awaited) > 0 {
		return steps.Wait("waiting for %s to go", claims.Join(awaited)), nil
	}
	for _, check := range []func(context.Context) (*engines.Result, error){r.survey, r.checkNewVolumes, r.planWrites, r.adoptDefaults} {
		if result, err := check(ctx); result != nil || err != nil {
			return steps.OrError(result, err)
		}
	}
	r.noteRetained()
	return steps.Done("the namespace has room for the backup"), nil
}

// settle makes the new volumes the instance's for good.
func (r *restore) settle(ctx context.Context) (engines.Result, error) {
	if missing, err := r.adoptNewVolumes(ctx); missing != nil || err != nil {
		return steps.OrError(missing, err)
	}
	if _, err := r.settleVolumes(ctx); err != nil {
		return engines.Result{}, err
	}
	left, err := staging.Discard(ctx, r.run.Client, r.run.Operation.UID)
	if err != nil {
		return engines.Result{}, err
	}
	if len(left) > 0 && r.readyTimeLeft() > 0 {
		return r.awaitRemoval(left), nil
	}
	return r.reportStart(ctx)
}

func (r *restore) reportStart(ctx context.Context) (engines.Result, error) {
	expiry, err := r.setExpiry(ctx)
	restored := cmp.Or(claims.Join(r.claimNames()), "no claim")
	return r.reportSuccess(reasonStarted, []string{"restored " + restored + " for the install"}, expiry), err
}
