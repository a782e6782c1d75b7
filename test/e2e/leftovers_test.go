//go:build e2e

package e2e

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// retainedVolume creates a claim, and returns its volume with the policy Retain.
func retainedVolume(t *testing.T, env *harness.Env, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	t.Helper()
	env.Create(t, claim)
	env.Await(t, claim, func() error {
		if claim.Status.Phase != corev1.ClaimBound {
			return errors.New("it is not bound")
		}
		return nil
	})
	env.Kubectl(t, "patch", "pv", claim.Spec.VolumeName, `--patch={"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
}

func TestNothingStagedOutlivesItsOperation(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	op := p.submit(p.command(untilStopped, ""))
	staging := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: policy.StagingNamespace(op.UID)}}
	p.Create(t, staging.DeepCopy())
	volume := retainedVolume(t, p.Env, p.Claim(staging.Name, "data"))
	p.wantCondition(op, "Running", "JobRunning", "")
	if deleted := p.Kubectl(t, "get", "namespace", staging.Name, "--output=jsonpath={.metadata.deletionTimestamp}"); deleted != "" {
		t.Fatal("the staging namespace of a running Operation is being deleted")
	}

	p.cancel(op)
	p.AwaitGone(t, volume)
	p.AwaitGone(t, staging.DeepCopy())
	// Velero creates a namespace again if a Restore into it goes on.
	harness.Must(t, p.Client.Delete(t.Context(), op))
	p.AwaitGone(t, op)
	p.Create(t, staging)
	p.AwaitGone(t, staging)
}

func TestARetainedVolumeIsDeletedWhenItsTimeHasPassed(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	claim := env.Claim(env.Namespace(t), "data")
	volume := retainedVolume(t, env, claim)
	harness.Must(t, env.Client.Delete(t.Context(), claim))
	env.Kubectl(t, "label", "pv", volume.Name, inplace.RetainedLabel+"="+claim.Namespace)
	env.Kubectl(t, "annotate", "pv", volume.Name, inplace.RetainUntilAnnotation+"="+time.Now().Add(3*time.Second).Format(time.RFC3339))
	env.AwaitGone(t, volume)
	env.Eventually(t, func() error {
		selector := "--field-selector=reason=RetentionEnded,involvedObject.name=" + volume.Name
		if env.Kubectl(t, "get", "events", "--all-namespaces", selector, "--output=name") == "" {
			return errors.New("no Event tells of the deletion")
		}
		return nil
	})
}
