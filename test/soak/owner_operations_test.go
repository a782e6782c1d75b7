//go:build e2e

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// A restore in place has so many steps, and these among them.
	restoreSteps = 8
	stagingStep  = "StagingVolumes"
	stoppingStep = "StoppingWorkloads"
	// toTheEnd is more steps than any Operation has.
	toTheEnd = 100
)

// interference is what an owner does while its Restore is at work.
type interference func(context.Context, *opsv1alpha1.Operation) error

func (o *owner) submit(ctx context.Context, spec opsv1alpha1.OperationSpec) (*opsv1alpha1.Operation, error) {
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace(), Name: o.nextName()}, Spec: spec}
	o.operations++
	o.note("creates %s, a %s with %s", op.Name, spec.Type, spec.Parameters.Raw)
	return op, o.ensure(ctx, op)
}

func (o *owner) nextName() string {
	return fmt.Sprint("op-", o.operations+1)
}

// follow waits until an Operation has begun so many steps, or has ended, and returns it as it is then.
func (o *owner) follow(ctx context.Context, op *opsv1alpha1.Operation, steps int) (*opsv1alpha1.Operation, error) {
	key := client.ObjectKeyFromObject(op)
	err := o.await(ctx, converges, op.Name, func(context.Context) error {
		latest, hasEnded := o.witness.latest(key)
		if latest == nil {
			return errNotYet
		}
		op = latest
		if hasEnded || len(stepsBegun(op)) >= steps {
			return nil
		}
		return fmt.Errorf("%w: %s; %s", errNotYet, stepOf(op), outcomeOf(op))
	})
	return op, err
}

// run writes new data, and sees an Operation to its end.
func (o *owner) run(ctx context.Context, spec opsv1alpha1.OperationSpec, interfere ...interference) (*opsv1alpha1.Operation, error) {
	if err := o.write(ctx); err != nil {
		return nil, err
	}
	op, err := o.submit(ctx, spec)
	if err != nil {
		return nil, err
	}
	for _, act := range interfere {
		if err := act(ctx, op); err != nil {
			return nil, err
		}
	}
	return o.follow(ctx, op, toTheEnd)
}

func succeeded(op *opsv1alpha1.Operation) bool {
	return op.Status.Phase == opsv1alpha1.PhaseSucceeded
}

func ending(op *opsv1alpha1.Operation) string {
	return fmt.Sprintf("%s (%s)", op.Name, outcomeOf(op))
}

func (o *owner) backUp(ctx context.Context) error {
	op, err := o.run(ctx, dataSpec(opsv1alpha1.TypeBackup, o.method.engine, o.method.backup))
	if err != nil {
		return err
	}
	if o.hasFailed = !succeeded(op); succeeded(op) {
		o.backup = &backup{operation: op.Name, engine: o.method.engine, data: data{}}
		for _, claim := range o.method.backedUp {
			o.backup.data[claim] = o.data[claim]
		}
		o.hasBackup.Store(true)
	}
	return o.readBack(ctx, noDataLost, ending(op))
}

func dataSpec(kind opsv1alpha1.OperationType, engine opsv1alpha1.OperationEngine, parameters string) opsv1alpha1.OperationSpec {
	spec := specOf(releaseName, kind, "{"+parameters+"}")
	spec.Engine = engine
	return spec
}

func (o *owner) restoreSpec() opsv1alpha1.OperationSpec {
	source := fmt.Sprintf(`"fromOperation":%q`, o.backup.operation)
	if o.backup.engine == opsv1alpha1.EngineVolSync {
		source = toRepository
	}
	return dataSpec(opsv1alpha1.TypeRestore, o.backup.engine, `"inPlace":true,`+source)
}

// replacement is a restore in place that has ended, with the data and the volumes that it found in the claims to replace.
type replacement struct {
	*opsv1alpha1.Operation
	data    data
	volumes map[string]string
}

// replace runs a restore in place. Afterwards the application must run on the wanted data
// and the old must be retained if it has succeeded, and otherwise run on the old.
func (o *owner) replace(ctx context.Context, spec opsv1alpha1.OperationSpec, wanted data, interfere ...interference) (replacement, error) {
	op, err := o.run(ctx, spec, interfere...)
	if err != nil {
		return replacement{}, err
	}
	old := replacement{op, data{}, map[string]string{}}
	if !succeeded(op) {
		generation := o.generation
		if err := o.readBack(ctx, noDataLost, ending(op)); err != nil {
			return old, err
		}
		if !slices.Contains(stepsBegun(op), stoppingStep) && o.generation != generation {
			return old, breachOf(noIdleStop, "%s: the application was stopped for %s", o.namespace(), ending(op))
		}
		return old, nil
	}
	o.data = maps.Clone(o.data)
	for claim, restored := range wanted {
		old.data[claim], old.volumes[claim] = o.data[claim], o.volumes[claim]
		o.retained[o.volumes[claim]], o.data[claim] = o.data[claim], restored
		if named := op.Status.Outputs["retainedVolumes"]; !strings.Contains(named, o.volumes[claim]) {
			return old, breachOf(noDataLost, "%s: %s retains %q, and not %s", o.namespace(), op.Name, named, o.volumes[claim])
		}
	}
	o.tally.add(restoresReadBack, o.method.name)
	return old, o.readBack(ctx, honestSuccess, ending(op))
}

func stepsBegun(op *opsv1alpha1.Operation) (names []string) {
	for _, step := range op.Status.Steps {
		if step.State != opsv1alpha1.StepPending {
			names = append(names, step.Name)
		}
	}
	return names
}

// keepWriting writes while the new volumes are staged, as the application's users would.
func (o *owner) keepWriting(ctx context.Context, op *opsv1alpha1.Operation) error {
	_, err := o.follow(ctx, op, 1)
	if err == nil {
		o.writeLate(ctx)
	}
	return err
}

// cancel cancels or deletes a Restore at any of its steps.
func (o *owner) cancel(ctx context.Context, op *opsv1alpha1.Operation) error {
	steps, deletes := 1+o.dice.IntN(restoreSteps), o.dice.IntN(4) == 0
	if steps > restoreSteps/2 {
		// There is time to write first.
		if err := o.keepWriting(ctx, op); err != nil {
			return err
		}
	}
	latest, err := o.follow(ctx, op, steps)
	if err != nil {
		return err
	}
	o.tally.add(restoresCancelled, stepOf(latest))
	if deletes {
		return o.discard(ctx, op)
	}
	return o.await(ctx, converges, "the cancellation of "+op.Name, func(ctx context.Context) error {
		return o.patch(ctx, op, `{"spec":{"cancel":true}}`)
	})
}

func (o *owner) restore(ctx context.Context) error {
	_, err := o.restoreUnhindered(ctx)
	return err
}

func (o *owner) restoreUnhindered(ctx context.Context) (replacement, error) {
	restore, err := o.replace(ctx, o.restoreSpec(), o.backup.data, o.keepWriting)
	o.hasFailed = err == nil && !succeeded(restore.Operation)
	return restore, err
}

func (o *owner) restoreAndCancel(ctx context.Context) error {
	_, err := o.replace(ctx, o.restoreSpec(), o.backup.data, o.cancel)
	return err
}

// restoreAndUndo cancels every third undo.
func (o *owner) restoreAndUndo(ctx context.Context) error {
	restore, err := o.restoreUnhindered(ctx)
	if err != nil || o.hasFailed {
		return err
	}
	spec := dataSpec(opsv1alpha1.TypeRestore, restore.Spec.Engine, fmt.Sprintf(`"inPlace":true,"undoOperation":%q`, restore.Name))
	undo, err := o.replace(ctx, spec, restore.data, pick[interference](o.dice, o.keepWriting, o.keepWriting, o.cancel))
	if err == nil && succeeded(undo.Operation) {
		for _, volume := range restore.volumes {
			delete(o.retained, volume)
		}
	}
	return err
}

// restoreUnderQuota lifts the quota only once the application is up again. The Restore may work, or be refused.
func (o *owner) restoreUnderQuota(ctx context.Context) error {
	var claims corev1.PersistentVolumeClaimList
	if err := o.await(ctx, converges, "its claims", func(ctx context.Context) error {
		return o.user.List(ctx, &claims, client.InNamespace(o.namespace()))
	}); err != nil {
		return err
	}
	var storage resource.Quantity
	for _, claim := range claims.Items {
		storage.Add(*claim.Spec.Resources.Requests.Storage())
	}
	limits := map[string]corev1.ResourceList{
		"full of storage": {corev1.ResourceRequestsStorage: storage},
		"over in storage": {corev1.ResourceRequestsStorage: resource.MustParse("1Mi")},
		"full of claims":  {corev1.ResourcePersistentVolumeClaims: *resource.NewQuantity(int64(len(claims.Items)), resource.DecimalSI)},
		"full of Pods":    {corev1.ResourcePods: *resource.NewQuantity(int64(len(o.method.claims)), resource.DecimalSI)},
	}
	kind := pick(o.dice, slices.Sorted(maps.Keys(limits))...)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace(), Name: "tight"}}
	quota.Spec.Hard = limits[kind]
	o.note("gets a quota that is %s", kind)
	if err := o.ensure(ctx, quota); err != nil {
		return err
	}
	if err := o.await(ctx, converges, "the quota's count", func(ctx context.Context) error {
		err := o.user.Get(ctx, client.ObjectKeyFromObject(quota), quota)
		if err == nil && len(quota.Status.Used) == 0 {
			err = errors.New("nothing is counted yet")
		}
		return err
	}); err != nil {
		return err
	}
	restore, err := o.replace(ctx, o.restoreSpec(), o.backup.data, o.keepWriting)
	if err != nil {
		return err
	}
	o.tally.add(quotasMet, fmt.Sprintf("%s: %s", kind, restore.Status.Phase))
	return o.discard(ctx, quota)
}
