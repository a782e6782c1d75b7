package inplace

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// asOurs returns an object of a backup with the marks that it needs in this release.
func (r *restore) asOurs(object bundle.Object) bundle.Object {
	marks := metav1.ObjectMeta{Labels: maps.Clone(object.Labels), Annotations: maps.Clone(object.Annotations)}
	if object.Role == bundle.RoleChart {
		r.moveToThisRelease(&marks)
		keptdata.MarkRestored(&marks, r.Release)
		// The install makes it immutable again, after the controller has had its say.
		object.Immutable = object.Immutable && !r.startsInstance()
	}
	object.Labels, object.Annotations = marks.Labels, marks.Annotations
	return object
}

// replaceSecrets writes the planned objects, but for the values that a Revert has written already.
func (r *restore) replaceSecrets(ctx context.Context) (engines.Result, error) {
	planned := r.writesOf(func(w write) bool { return !isValues(w) || !r.reverts() })
	if len(planned) == 0 {
		return steps.Done("no Secret has to change"), nil
	}
	wanted, err := r.wanted(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	// Other spec.secretValues make Helm run as soon as the release is resumed.
	willHelmRun := r.startsInstance() || r.ChangesRelease || slices.ContainsFunc(planned, isValues)
	return steps.Done("the Secrets are the backup's"), r.apply(ctx, wanted, planned, willHelmRun)
}

// putSecretsBack undoes replaceSecrets. If Helm has deployed the backup's version since, it also has Helm deploy the former one.
func (r *restore) putSecretsBack(ctx context.Context) (engines.Result, error) {
	if isGoing, err := r.isNamespaceGoing(ctx); isGoing || err != nil || len(r.Writes) == 0 && !r.ChangesRelease {
		return steps.Done("no Secret has to change"), err
	}
	hasHelmRun := r.ChangesRelease && r.Exposed && r.run.Target != nil && r.run.Target.DeletionTimestamp == nil
	replaced, err := r.replaced(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if r.Redeploy == nil {
		if err := r.takeBack(ctx, replaced, r.Writes, hasHelmRun); err != nil {
			return engines.Result{}, err
		}
	}
	if !hasHelmRun {
		return steps.Done("the Secrets are as they were"), nil
	}
	if r.Redeploy == nil {
		if err := r.setSpec(ctx, replaced.spec()); err != nil {
			return engines.Result{}, err
		}
	}
	return r.redeploy(ctx, replaced.spec().Chart.Version)
}

func (r *restore) writesOf(test func(write) bool) []write {
	return slices.DeleteFunc(slices.Clone(r.Writes), func(w write) bool { return !test(w) })
}

// apply gives objects the data that they have in a version. A Secret of the chart is guarded first.
func (r *restore) apply(ctx context.Context, from version, writes []write, willHelmRun bool) error {
	deployer, err := r.run.Deployer()
	if err != nil {
		return err
	}
	guard, err := r.guardFor(ctx, from, willHelmRun)
	if err != nil {
		return err
	}
	for _, w := range writes {
		object := from.Find(w.Kind, w.Name)
		if object == nil {
			continue
		}
		if w.Role == bundle.RoleChart {
			live, _, err := bundle.Read(ctx, deployer, guard.Namespace, w.Kind, w.Name)
			if guard.Name, guard.Data = w.Name, object.Data; err == nil && (willHelmRun || live == nil || !live.HasDataOf(*object)) {
				err = guard.Guard(ctx, deployer)
			}
			if err != nil {
				return err
			}
		}
		if err := r.asOurs(*object).Write(ctx, deployer, guard.Namespace); err != nil {
			return err
		}
	}
	return nil
}

// takeBack deletes the objects that the restore has created, with their copies, and gives the others their former data.
func (r *restore) takeBack(ctx context.Context, replaced version, writes []write, willHelmRun bool) error {
	deployer, err := r.run.Deployer()
	if err != nil {
		return err
	}
	namespace := r.run.Operation.Namespace
	for _, w := range writes {
		var doomed []bundle.Object
		if w.Role == bundle.RoleChart {
			doomed = append(doomed, bundle.Object{Kind: w.Kind, Name: keptdata.CopyName(w.Name, r.occasion())})
		}
		if w.IsNew {
			doomed = append(doomed, bundle.Object{Kind: w.Kind, Name: w.Name})
		}
		for _, object := range doomed {
			if err := deployer.Delete(ctx, object.In(namespace)); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s: %w", object, err)
			}
		}
	}
	if r.startsInstance() {
		// Without a release, nothing has to be guarded.
		writes = slices.Clone(writes)
		for i := range writes {
			writes[i].Role = bundle.RoleUsed
		}
	}
	return r.apply(ctx, replaced, writes, willHelmRun)
}

// occasion names this restore's copies of Secrets. Before an install they are the copies that the instance controller would make.
func (r *restore) occasion() string {
	if r.startsInstance() {
		return string(r.run.Operation.Status.Admitted.TargetUID)
	}
	return string(r.run.Operation.UID)
}

// guardFor returns what the copies of all the chart's Secrets have in common.
func (r *restore) guardFor(ctx context.Context, from version, willHelmRun bool) (guard keptdata.Restored, err error) {
	guard = keptdata.Restored{Namespace: r.run.Operation.Namespace, Release: r.Release, Occasion: r.occasion()}
	if guard.Newest, guard.Inputs, err = bundle.NewestRevision(ctx, r.run.Client, guard.Namespace, r.Release); willHelmRun {
		guard.Inputs = ""
	}
	if err != nil || !r.startsInstance() || r.run.Target == nil {
		return guard, err
	}
	// The new instance's own objects come first, as they stay.
	present := &bundle.Bundle{}
	for _, source := range flux.ValuesSources(r.run.Target) {
		own, _, err := bundle.Read(ctx, r.run.Client, guard.Namespace, source.Kind, source.Name)
		if err != nil {
			return guard, err
		}
		if own != nil {
			present.Objects = append(present.Objects, *own)
		}
	}
	present.Objects = append(present.Objects, from.Objects...)
	before, after := from.ValuesOf(from.spec()), present.ValuesOf(&r.run.Target.Spec)
	guard.Changed = keptdata.ChangedValues{Removed: bundle.TextsOnlyIn(before, after), Added: bundle.TextsOnlyIn(after, before)}
	if host := ingressHost(from.spec()); host != "" && host != ingressHost(&r.run.Target.Spec) {
		guard.Changed.Removed = append(guard.Changed.Removed, host)
	}
	return guard, nil
}

func ingressHost(spec *appsv1alpha1.ApplicationInstanceSpec) string {
	return ptr.Deref(ptr.Deref(spec.Integrations, appsv1alpha1.Integrations{}).Ingress, appsv1alpha1.IngressIntegration{}).Host
}
