package applicationinstance

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// reasonSuperseded is the helm engine's, for an Upgrade that another change has overtaken.
const reasonSuperseded = "HelmUpgradeSuperseded"

var recordKind = appsv1.SchemeGroupVersion.WithKind("ControllerRevision")

// settleRevisions sets the outcomes in status.revisions, but for that of a held edit.
func (p *pass) settleRevisions(ctx context.Context) error {
	current := p.releasedRevision()
	for i := range p.status.Revisions {
		revision := &p.status.Revisions[i]
		isHeld := p.status.HeldEdit != nil && p.status.HeldEdit.Revision == revision.Number
		switch {
		case isHeld, revision.Outcome == appsv1alpha1.RevisionDeployed:
		case revision == current:
			// One that has failed can still be deployed, by a retry or once its chart can be fetched.
			ready := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionReady)
			if outcome := policy.OutcomeOf(ready); outcome != appsv1alpha1.RevisionPending {
				revision.Outcome = outcome
			}
		case revision.Outcome == appsv1alpha1.RevisionPending:
			var err error
			if revision.Outcome, err = p.outcomeOfReplaced(ctx, revision); err != nil {
				return err
			}
		}
	}
	return nil
}

// releasedRevision returns the revision that Flux has, or nil while that is a stop on an edit's way.
func (p *pass) releasedRevision() *appsv1alpha1.Revision {
	held, digest := p.status.HeldEdit, ""
	if held != nil {
		digest = policy.InputsDigest(held.Released)
	}
	for i, revision := range slices.Backward(p.status.Revisions) {
		if held == nil || revision.Digest == digest && revision.Number != held.Revision {
			return &p.status.Revisions[i]
		}
	}
	return nil
}

// outcomeOfReplaced judges a revision that was replaced before it had an outcome. Its Operation may still come to one.
func (p *pass) outcomeOfReplaced(ctx context.Context, revision *appsv1alpha1.Revision) (appsv1alpha1.RevisionOutcome, error) {
	if revision.Operation == "" {
		return appsv1alpha1.RevisionSuperseded, nil
	}
	var op opsv1alpha1.Operation
	found, err := find(ctx, p.live, p.instance.Namespace, revision.Operation, &op)
	failure := delegated{operation: &op}.condition(opsv1alpha1.ConditionFailed)
	switch phase := op.Status.Phase; {
	case err != nil, found && !phase.Terminal():
		return appsv1alpha1.RevisionPending, err
	case phase == opsv1alpha1.PhaseSucceeded:
		return appsv1alpha1.RevisionDeployed, nil
	case phase == opsv1alpha1.PhaseFailed && op.Status.StartedAt != nil && failure.Reason != reasonSuperseded:
		return appsv1alpha1.RevisionFailed, nil
	}
	return appsv1alpha1.RevisionSuperseded, nil
}

// keepRecords keeps a ControllerRevision for the inputs that the instance has, and deletes those of revisions that have left the list.
// An instance from before revisions gets one too: its first edit makes that spec a revision, when it is too late to read it.
func (p *pass) keepRecords(ctx context.Context) error {
	listed, newest := p.stored.Status.Revisions, int64(0)
	if len(listed) > 0 {
		newest = listed[len(listed)-1].Number
	}
	if !managed(p.stored) || !policy.Gated(&p.namespace) || ptr.Equal(p.note.recorded, &newest) {
		return nil
	}
	existing := &metav1.PartialObjectMetadataList{}
	existing.SetGroupVersionKind(recordKind.GroupVersion().WithKind(recordKind.Kind + "List"))
	if err := owned(ctx, p.caches.records, p.instance.Namespace, p.instance.Name, existing); err != nil {
		return err
	}
	isWanted := map[string]bool{}
	for _, revision := range listed {
		isWanted[revisions.Name(p.stored, revision.Digest)] = true
	}
	records := []*appsv1.ControllerRevision{revisions.Record(p.stored, policy.InputsOf(p.stored))}
	if held := p.stored.Status.HeldEdit; held != nil {
		records = append(records, revisions.Record(p.stored, held.Released))
	} else if len(listed) == 0 {
		isWanted[records[0].Name] = true
	}
	for _, item := range existing.Items {
		records = slices.DeleteFunc(records, func(record *appsv1.ControllerRevision) bool { return record.Name == item.Name })
		if !isWanted[item.Name] {
			if err := goOnIfRefused(ctx, p.delete(ctx, &appsv1.ControllerRevision{ObjectMeta: *item.ObjectMeta.DeepCopy()})); err != nil {
				return err
			}
		}
	}
	for _, record := range records {
		if !isWanted[record.Name] {
			continue
		}
		if err := p.client.Create(ctx, record); !apierrors.IsAlreadyExists(err) && goOnIfRefused(ctx, err) != nil {
			return fmt.Errorf("creating ControllerRevision %s: %w", record.Name, err)
		}
	}
	p.note.recorded = &newest
	return nil
}

// deleteRecords needs no cache, which may lack the newest.
func (p *pass) deleteRecords(ctx context.Context) error {
	if !managed(p.instance) || p.terminating() {
		return nil
	}
	ofInstance := client.MatchingLabels{revisions.Label: p.instance.Name}
	err := p.client.DeleteAllOf(ctx, &appsv1.ControllerRevision{}, client.InNamespace(p.instance.Namespace), ofInstance)
	if goOnIfRefused(ctx, client.IgnoreNotFound(err)) != nil {
		return fmt.Errorf("deleting the ControllerRevisions: %w", err)
	}
	return nil
}

// goOnIfRefused drops a refusal, such as a quota's. All that it costs is a revision that can't be rolled back to.
func goOnIfRefused(ctx context.Context, err error) error {
	if refused(err) {
		log.FromContext(ctx).Info("A write of a ControllerRevision was refused", "reason", err.Error())
		return nil
	}
	return err
}
