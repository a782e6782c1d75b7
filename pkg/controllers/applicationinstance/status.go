package applicationinstance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const maxMessage = 4096

func (p *pass) set(conditionType string, status metav1.ConditionStatus, reason, message string) {
	// A pass may change its mind, so a transition is measured from what is stored.
	since := metav1.NewTime(p.clock.Now())
	if stored := meta.FindStatusCondition(p.instance.Status.Conditions, conditionType); stored != nil && stored.Status == status {
		since = stored.LastTransitionTime
	}
	meta.SetStatusCondition(&p.status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: oneline.Of(message, maxMessage)})
	meta.FindStatusCondition(p.status.Conditions, conditionType).LastTransitionTime = since
}

func (p *pass) setReady(reason, message string) {
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionTrue, reason, message)
	p.setStable()
}

func (p *pass) setProgress(readyReason, reconcilingReason, message string) {
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionUnknown, readyReason, message)
	p.set(appsv1alpha1.ConditionReconciling, metav1.ConditionTrue, reconcilingReason, message)
}

// setWaiting is for a release that has neither succeeded nor failed, and that nothing is working on.
func (p *pass) setWaiting(message string) {
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionUnknown, appsv1alpha1.ReasonReconciling, message)
	p.setStable()
}

func (p *pass) setFailed(readyReason, degradedReason, message string) {
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionFalse, readyReason, message)
	p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, degradedReason, message)
	p.setStable()
}

func (p *pass) setStable() {
	p.set(appsv1alpha1.ConditionReconciling, metav1.ConditionFalse, appsv1alpha1.ReasonStable, "No work is in progress.")
}

func (p *pass) setHealthy() {
	if before := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionDegraded); before != nil && before.Reason != appsv1alpha1.ReasonHealthy {
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionFalse, appsv1alpha1.ReasonRecovered, "The release has recovered.")
		return
	}
	p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionFalse, appsv1alpha1.ReasonHealthy, "No failure is known.")
}

func (p *pass) setBlocked(reason, message string) {
	p.set(appsv1alpha1.ConditionReady, metav1.ConditionFalse, reason, message)
	p.set(appsv1alpha1.ConditionBlocked, metav1.ConditionTrue, reason, message)
	p.setStable()
}

func (p *pass) setUnblocked() {
	p.set(appsv1alpha1.ConditionBlocked, metav1.ConditionFalse, appsv1alpha1.ReasonUnblocked, "Nothing stands in the way.")
}

func (p *pass) setSuspended() {
	switch holder := flux.HeldBy(p.release); {
	case holder != "" && flux.Owns(p.instance, p.release):
		p.set(appsv1alpha1.ConditionSuspended, metav1.ConditionTrue, appsv1alpha1.ReasonOperationInProgress, fmt.Sprintf("Operation %q holds the release.", holder))
	case p.instance.Spec.Suspend:
		p.set(appsv1alpha1.ConditionSuspended, metav1.ConditionTrue, appsv1alpha1.ReasonManuallySuspended, "spec.suspend is true.")
	default:
		p.set(appsv1alpha1.ConditionSuspended, metav1.ConditionFalse, appsv1alpha1.ReasonActive, "Changes are deployed.")
	}
}

// warningOrder decides whose reason the one Warning condition carries.
var warningOrder = []string{
	appsv1alpha1.ReasonSecretOverwritten, appsv1alpha1.ReasonClaimNotInRelease, appsv1alpha1.ReasonNotStopped,
	appsv1alpha1.ReasonPolicyViolation, appsv1alpha1.ReasonInlineSecret,
	appsv1alpha1.ReasonChartVersionDeprecated, appsv1alpha1.ReasonChartSourceDeprecated,
	policy.ReasonValueEnforced,
	appsv1alpha1.ReasonIntegrationDeprecated, appsv1alpha1.ReasonIntegrationOverridden, appsv1alpha1.ReasonIntegrationNotMapped,
	appsv1alpha1.ReasonIgnoredAnnotation, appsv1alpha1.ReasonUnknownValue, appsv1alpha1.ReasonFluxOutdated,
}

func (p *pass) setWarning() {
	if len(p.warnings) == 0 {
		meta.RemoveStatusCondition(&p.status.Conditions, appsv1alpha1.ConditionWarning)
		return
	}
	// The catalog comes from the cache in any order, and another order would be a write.
	slices.SortFunc(p.warnings, func(a, b policy.Finding) int {
		return cmp.Or(slices.Index(warningOrder, a.Reason)-slices.Index(warningOrder, b.Reason), strings.Compare(a.String(), b.String()))
	})
	messages := make([]string, len(p.warnings))
	for i, warning := range p.warnings {
		messages[i] = warning.String()
	}
	p.set(appsv1alpha1.ConditionWarning, metav1.ConditionTrue, p.warnings[0].Reason, strings.Join(messages, "; "))
}

// storeStatus writes the status if it has changed, and then announces each transition.
func (p *pass) storeStatus(ctx context.Context) error {
	if meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionDegraded) == nil {
		p.setHealthy()
	}
	if err := p.readPolicy(ctx); err != nil {
		return err
	}
	// Every pass ends here, so an instance that is blocked or has failed learns of a new version too.
	p.status.AvailableVersion = p.policy.AvailableVersion(p.instance)
	if p.stored.Status.ObservedGeneration == 0 {
		// The controller of restore points keeps the condition from now on. This spares it a write, and both a conflict.
		policy.ForNamespace(p.policy.Cluster, &p.namespace).SetProtected(p.status, p.stored.CreationTimestamp, p.clock.Now())
	}
	p.status.ObservedGeneration = p.instance.Generation
	for i := range p.status.Conditions {
		p.status.Conditions[i].ObservedGeneration = p.instance.Generation
	}
	p.reportHeldEdit()
	if equality.Semantic.DeepEqual(p.status, &p.stored.Status) {
		return nil
	}
	p.status.LastReconcileTime = ptr.To(metav1.NewTime(p.clock.Now()))
	before := p.stored.Status.Conditions
	p.stored.Status = *p.status
	if err := p.client.Status().Update(ctx, p.stored); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("writing the status: %w", err))
	}
	p.note.wrote(instanceKind, p.stored, p.clock.Now())
	p.announce(before)
	return nil
}
