package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// detectDrift sets the Drifted condition, and returns the step that corrects
// the drift if the spec asks for that.
func (r *release) detectDrift(ctx context.Context, stored *releasev1.Release) (*step, error) {
	hr := r.hr
	diffs, err := r.diff(ctx, stored)
	if !diffs.HasChanges() {
		if err != nil {
			return nil, stateError(hr, fmt.Errorf("unable to determine cluster state: %w", err))
		}
		conditions.MarkFalse(hr, helmv2.DriftedCondition, helmv2.NoDriftDetectedReason, "No drift detected against the cluster state")
		return nil, nil
	}
	conditions.MarkTrue(hr, helmv2.DriftedCondition, helmv2.DriftDetectedReason, "Cluster state of release %s has drifted from the desired state:\n%s",
		hr.Status.History.Latest().FullReleaseName(), describeDrift(diffs))
	if hr.GetDriftDetection().GetMode() != helmv2.DriftDetectionEnabled {
		return nil, nil
	}
	return &step{"correct cluster drift", correcting, func(ctx context.Context) error { return r.correct(ctx, diffs) }}, nil
}

func (r *release) diff(ctx context.Context, stored *releasev1.Release) (jsondiff.DiffSet, error) {
	objects, err := r.objects(stored.Manifest)
	if err != nil {
		return nil, err
	}
	if err := normalize.UnstructuredListWithScheme(objects, r.client.Scheme()); err != nil {
		return nil, err
	}
	// Helm adds these when it applies, so the stored manifest lacks them.
	ssautils.SetCommonMetadata(objects, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		map[string]string{"meta.helm.sh/release-name": stored.Name, "meta.helm.sh/release-namespace": stored.Namespace})

	var ignore jsondiff.IgnoreRules
	for _, rule := range r.hr.GetDriftDetection().Ignore {
		var selector *jsondiff.Selector
		if t := rule.Target; t != nil {
			selector = &jsondiff.Selector{
				Group: t.Group, Version: t.Version, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name,
				LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
			}
		}
		ignore = append(ignore, jsondiff.IgnoreRule{Paths: rule.Paths, Selector: selector})
	}
	return jsondiff.UnstructuredList(ctx, client.NewDryRunClient(r.client), objects,
		jsondiff.FieldOwner(fieldManager), jsondiff.Rationalize(true), jsondiff.Graceful(true), ignore,
		jsondiff.ExclusionSelector{helmv2.DriftDetectionMetadataKey: helmv2.DriftDetectionDisabledValue})
}

func describeDrift(diffs jsondiff.DiffSet) string {
	var lines []string
	for _, d := range diffs {
		name := d.GroupVersionKind().Kind + "/" + strings.TrimPrefix(client.ObjectKeyFromObject(d.DesiredObject).String(), "/")
		ops := map[string]int{}
		for _, op := range d.Patch {
			ops[op.Type]++
		}
		switch d.Type {
		case jsondiff.DiffTypeCreate:
			lines = append(lines, name+" removed")
		case jsondiff.DiffTypeUpdate:
			lines = append(lines, fmt.Sprintf("%s changed (%d additions, %d changes, %d removals)", name, ops["add"], ops["replace"], ops["remove"]))
		}
	}
	return strings.Join(lines, "\n")
}

func (r *release) correct(ctx context.Context, diffs jsondiff.DiffSet) error {
	conditions.MarkUnknown(r.hr, meta.ReadyCondition, meta.ProgressingReason, "correcting cluster drift")
	c := client.WithFieldOwner(r.client, fieldManager)
	var errs []error
	for _, d := range diffs {
		switch d.Type {
		case jsondiff.DiffTypeCreate:
			errs = append(errs, c.Create(ctx, d.DesiredObject))
		case jsondiff.DiffTypeUpdate:
			patch, err := json.Marshal(d.Patch)
			if err != nil {
				return err
			}
			errs = append(errs, c.Patch(ctx, d.DesiredObject, client.RawPatch(types.JSONPatchType, patch)))
		}
	}
	return errors.Join(errs...)
}
