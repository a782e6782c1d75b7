package applicationinstance

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// refusedRestoreInterval is how often a refused Restore is asked for again. No event announces a right that has been granted.
const refusedRestoreInterval = 5 * time.Minute

// The ways on from Blocked/RestoreFailed.
const (
	retryAdvice    = "To try again, set the annotation " + appsv1alpha1.RetryAnnotation + " to a new value."
	recreateAdvice = "To start from another RestorePoint, delete the instance and create it again."
	emptyAdvice    = "To install the application without the backup's data, remove spec.restoreFrom."
)

// restoreAttempt is one Restore Operation for spec.restoreFrom. Its name is <instance>-restore-<request>-<number>: the request
// stands for the instance's UID and its retry annotation, and the number counts from 1. So after a crash the same name is asked for.
type restoreAttempt struct{ delegated }

func (a restoreAttempt) number() int {
	// The empty name has number 0.
	number, _ := strconv.Atoi(a.name[strings.LastIndex(a.name, "-")+1:])
	return number
}

func (a restoreAttempt) isDataInPlace() bool {
	return a.operation != nil && claims.IsDataInPlace(a.operation)
}

// readLastRestore finds the newest attempt. The status lacks one that was created just before a crash.
func (p *pass) readLastRestore(ctx context.Context) (restoreAttempt, error) {
	var list opsv1alpha1.OperationList
	ofInstance := client.MatchingLabels{opsv1alpha1.RestoreFromLabel: string(p.instance.UID)}
	if err := p.live.List(ctx, &list, client.InNamespace(p.instance.Namespace), ofInstance); err != nil {
		return restoreAttempt{}, fmt.Errorf("listing the Restores of spec.restoreFrom: %w", err)
	}
	last := restoreAttempt{delegated{name: p.status.Restore.Operation}}
	for i := range list.Items {
		found := restoreAttempt{delegated{name: list.Items[i].Name, operation: &list.Items[i]}}
		// Imported history has not been admitted, and has done nothing here.
		if found.operation.Status.Admitted != nil && found.number() >= last.number() {
			last = found
		}
	}
	return last, nil
}

// restore takes the place of the install while the phase is Pending. It reports on the last attempt, or makes the next.
func (p *pass) restore(ctx context.Context) error {
	last := p.lastRestore
	request := flux.Digest(string(p.instance.UID), p.instance.Annotations[appsv1alpha1.RetryAnnotation])[:6]
	prefix := fmt.Sprintf("%s-restore-%s-", p.instance.Name, request)
	ending := last.condition(opsv1alpha1.ConditionFailed, opsv1alpha1.ConditionCancelled)
	isNewRequest, wasInterrupted := !strings.HasPrefix(last.name, prefix), ending.Reason == policy.ReasonStoreRestored
	switch wait := last.condition(opsv1alpha1.ConditionBlocked); {
	case last.isUnfinished() && p.instance.Spec.RestoreFrom == nil:
		p.setRestoring(fmt.Sprintf("spec.restoreFrom has been removed. Waiting for Operation %s to stop.", last.name))
	case last.isUnfinished() && wait.Reason != "":
		p.setRestoring(last.describe("is waiting", wait))
	case last.isUnfinished():
		p.setRestoring(last.describe("is restoring the data", last.condition(opsv1alpha1.ConditionRunning)))
	case p.release != nil:
		p.setRestoring("Waiting for Flux to finish deleting HelmRelease " + p.release.Name + ".")
	case !policy.AwaitsRestore(&p.instance.Status):
		// The server admits the Restore only once the phase is stored.
		p.setRestoring("The release or the kept claims that the instance was created over have gone.")
	case isNewRequest || wasInterrupted:
		return p.createRestore(ctx, prefix+strconv.Itoa(last.number()+1))
	case last.operation == nil:
		p.setRestoreFailed(last.describe("has been deleted", ending), retryAdvice)
	default:
		p.setRestoreFailed(last.describe("is "+string(last.operation.Status.Phase), ending), retryAdvice)
	}
	return nil
}

func (p *pass) createRestore(ctx context.Context, name string) error {
	key, uid := policy.RestorePointOf(p.instance), p.status.Restore.RestorePointUID
	if uid == "" {
		// Its creator may have no right to learn whether the point exists.
		p.setRestoreFailed(fmt.Sprintf("The instance was created over a release or kept claims, which have gone, "+
			"and RestorePoint %s was not available to its creator then.", key), recreateAdvice)
		return nil
	}
	var point opsv1alpha1.RestorePoint
	if found, err := find(ctx, p.live, key.Namespace, key.Name, &point); err != nil {
		return err
	} else if !found || point.UID != uid {
		p.setRestoreFailed(fmt.Sprintf("The RestorePoint %s that the instance was created from is gone.", key), recreateAdvice)
		return nil
	}
	operation := policy.RestoreFor(p.instance, point.Status.Engine)
	operation.Name = name
	switch err := p.client.Create(ctx, operation); {
	case refusal.Final(err), apierrors.IsAlreadyExists(err):
		p.setRestoreFailed("The Restore is refused: "+asSentence(err.Error()), retryAdvice)
		p.wakeAfter(refusedRestoreInterval)
	case err != nil:
		return fmt.Errorf("creating Operation %s: %w", name, err)
	default:
		p.status.Restore.Operation = name
		p.setRestoring(delegated{name: name}.describe("is restoring the data", metav1.Condition{}))
	}
	return nil
}

func (p *pass) setRestoring(message string) {
	p.setProgress(appsv1alpha1.ReasonRestoring, appsv1alpha1.ReasonRestoring, message)
}

func (p *pass) setRestoreFailed(cause, advice string) {
	p.setBlocked(appsv1alpha1.ReasonRestoreFailed, strings.Join([]string{cause, "Nothing is installed.", advice, emptyAdvice}, " "))
}
