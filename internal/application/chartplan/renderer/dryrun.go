package renderer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

const (
	// asHelm makes a dry run drop the fields that Helm has set and no longer wants.
	asHelm = client.FieldOwner("helm-controller")
	strict = client.FieldValidation(metav1.FieldValidationStrict)

	requestsAtOnce = 4
	// maxTries is how often an object is read anew that someone else changes meanwhile.
	maxTries = 3
)

// ownRefusal is a refusal in our own words.
type ownRefusal string

func (r ownRefusal) Error() string {
	return string(r)
}

const (
	errNotServed ownRefusal = "the cluster doesn't serve this kind in this version; have its CRD installed, or switch it off in the values"
	errOutdated  ownRefusal = "the deployed release has it in a version that the cluster no longer serves, and Helm upgrades no such release"
	errForeign   ownRefusal = "it exists and doesn't belong to this release, so Helm will not take it over; delete it, or use another name"
)

// tryAll asks the cluster about each step. It fails only if the cluster doesn't answer.
func (p *planner) tryAll(ctx context.Context, steps []*step) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for _, s := range steps {
		group.Go(func() error {
			if s.refusal = p.try(ctx, s); isOutage(s.refusal) {
				return s.refusal
			}
			if s.podRefusal = p.tryPod(ctx, s); isOutage(s.podRefusal) {
				return s.podRefusal
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, s := range steps {
		p.secrets.add(s.live)
	}
	return nil
}

func (p *planner) try(ctx context.Context, s *step) (err error) {
	if s.former != nil && p.cluster.place(s.former.DeepCopy()) == nil {
		return errOutdated
	}
	if s.mapping == nil {
		return errNotServed
	}
	switch s.role {
	case hooked:
		return p.tryHook(ctx, s)
	case removed:
		return p.tryRemoval(ctx, s)
	default:
		for range maxTries {
			// A difference in versions would show another's write as part of the upgrade.
			if err = p.tryChange(ctx, s); err != nil || s.live == nil || s.live.GetResourceVersion() == s.result.GetResourceVersion() {
				break
			}
		}
	}
	if err != nil || s.again == nil || reflect.DeepEqual(s.again, s.wanted) {
		return err
	}
	s.resultAgain, err = p.tryApply(ctx, s, s.again)
	return err
}

func (p *planner) tryChange(ctx context.Context, s *step) (err error) {
	if s.live, err = p.cluster.live(ctx, s.wanted); err != nil {
		return err
	}
	if s.live != nil && s.role == applied && s.former == nil {
		if !helmstore.Manages(p.job.Release, p.job.Namespace, s.live) || s.live.GetLabels()[managedByLabel] != managedByHelm {
			// What is in it is none of this plan's business.
			s.live = nil
			return errForeign
		}
	}
	s.result, err = p.tryApply(ctx, s, s.wanted)
	return err
}

// tryApply returns what the cluster would hold after Helm has applied an object.
func (p *planner) tryApply(ctx context.Context, s *step, wanted *unstructured.Unstructured) (result *unstructured.Unstructured, err error) {
	result = wanted.DeepCopy()
	switch {
	case p.deployed.appliesServerSide():
		var whole []byte
		if whole, err = json.Marshal(wanted); err == nil {
			patch := client.RawPatch(types.ApplyPatchType, whole)
			err = p.cluster.Patch(ctx, result, patch, client.DryRunAll, asHelm, strict, client.ForceOwnership)
		}
	case s.live == nil:
		err = p.cluster.Create(ctx, result, client.DryRunAll, asHelm)
	case s.role == defined:
		return s.live, nil
	default:
		var patch client.Patch
		if patch, err = clientSidePatch(s, wanted); err == nil {
			err = p.cluster.Patch(ctx, result, patch, client.DryRunAll, asHelm)
		}
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// clientSidePatch returns the patch that Helm sends for a release which Helm 3 began.
func clientSidePatch(s *step, wanted *unstructured.Unstructured) (client.Patch, error) {
	former := s.former
	if former == nil {
		former = wanted
	}
	original, originalErr := json.Marshal(former)
	modified, modifiedErr := json.Marshal(wanted)
	current, currentErr := json.Marshal(s.live)
	if err := errors.Join(originalErr, modifiedErr, currentErr); err != nil {
		return nil, err
	}
	typed, err := scheme.Scheme.New(wanted.GroupVersionKind())
	if err != nil {
		// For a custom resource Helm compares the two manifests alone.
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, original)
		return client.RawPatch(types.MergePatchType, patch), err
	}
	fields, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, fields, true)
	if err != nil {
		return nil, fmt.Errorf("no patch leads there: %w", err)
	}
	return client.RawPatch(types.StrategicMergePatchType, patch), nil
}

func (p *planner) tryHook(ctx context.Context, s *step) (err error) {
	if s.wanted.GetName() != "" {
		if s.live, err = p.cluster.live(ctx, s.wanted); err != nil {
			return err
		}
	}
	options := []client.CreateOption{client.DryRunAll, asHelm}
	if p.deployed.appliesServerSide() {
		options = append(options, strict)
	}
	err = p.cluster.Create(ctx, s.wanted.DeepCopy(), options...)
	// Helm first deletes what the hook's last run has left.
	if apierrors.IsAlreadyExists(err) || s.live != nil && exceedsQuota(err) {
		return nil
	}
	return err
}

func (p *planner) tryRemoval(ctx context.Context, s *step) (err error) {
	if s.live, err = p.cluster.live(ctx, s.wanted); isOutage(err) {
		return err
	}
	// Helm passes over an object that it can't read.
	if s.live == nil || s.isKept() {
		return nil
	}
	return client.IgnoreNotFound(p.cluster.tryDelete(ctx, s.mapping, s.live))
}

// isKept reports whether Helm would leave the live object where it is.
func (s *step) isKept() bool {
	return s.live != nil && s.live.GetAnnotations()[helmstore.ResourcePolicyAnnotation] == helmstore.Keep
}
