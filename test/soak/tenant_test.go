package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const (
	tenantPrefix = "tenant-"
	// A tenant has two targets: an installed chart, and a placeholder.
	releaseName     = "blog"
	placeholderName = "spare"
	scheduleName    = "minutely"
	// exclusiveTemplate is a command that runs beside nothing.
	exclusiveTemplate = "alone"
	// upgradeMark begins the key that each Upgrade adds to the values, which shows when it starts.
	upgradeMark = "by-"
	// maxUnfinished keeps a queue on each target.
	maxUnfinished = 3
	keptFinished  = 3
)

// tenant is a user who sets up a namespace, works in it, clears it away and takes another.
// Each step decides from what it reads, so a request that fails needs no retry.
type tenant struct {
	*workload
	id   int
	dice *rand.Rand
	// life counts the namespaces, serial the names, and left the requests until this namespace goes.
	life, serial, left int
	furnished          bool
}

// holdings is what a namespace holds.
type holdings struct {
	instances  appsv1alpha1.ApplicationInstanceList
	operations opsv1alpha1.OperationList
}

func (n *tenant) namespace() string {
	return fmt.Sprintf("%s%d-%d", tenantPrefix, n.id, n.life)
}

// step ignores errors: the faults cause them, and the checks judge what came of them.
func (n *tenant) step(ctx context.Context) {
	if !n.furnished {
		n.furnished, n.left = n.furnish(ctx) == nil, 20+n.dice.IntN(60)
		return
	}
	held, err := n.read(ctx)
	if err != nil {
		return
	}
	if n.left <= 0 {
		_ = n.leave(ctx, held)
		return
	}
	_ = n.tidy(ctx, held)
	_ = n.act(ctx, held, pick(n.dice, releaseName, placeholderName))
}

// read also holds the namespace to the ledger.
func (n *tenant) read(ctx context.Context) (*holdings, error) {
	held, here := &holdings{}, client.InNamespace(n.namespace())
	if err := errors.Join(n.user.List(ctx, &held.instances, here), n.user.List(ctx, &held.operations, here)); err != nil {
		return nil, err
	}
	var objects []client.Object
	for i := range held.instances.Items {
		objects = append(objects, &held.instances.Items[i])
	}
	for i := range held.operations.Items {
		objects = append(objects, &held.operations.Items[i])
	}
	n.ledger.audit(n.namespace(), objects, n.found)
	return held, nil
}

func (n *tenant) furnish(ctx context.Context) error {
	namespace := n.namespace()
	if err := n.user.Create(ctx, gatedNamespace(namespace)); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, instance := range targets(n.env.Instance(namespace, releaseName)) {
		if err := n.create(ctx, instance); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return client.IgnoreAlreadyExists(n.user.Create(ctx, &opsv1alpha1.OperationSchedule{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: scheduleName},
		Spec: opsv1alpha1.OperationScheduleSpec{
			Schedule: "* * * * *", Operation: command(placeholderName), SuccessfulHistoryLimit: new(int32(1)), FailedHistoryLimit: new(int32(1)),
		},
	}))
}

func gatedNamespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}}}
}

// targets returns an instance that allows each type, and a placeholder like it.
func targets(release *appsv1alpha1.ApplicationInstance) []*appsv1alpha1.ApplicationInstance {
	release.Annotations[opsv1alpha1.TypeRunCommand.CapabilityAnnotation()] = "job"
	release.Annotations[opsv1alpha1.TypeMigration.CapabilityAnnotation()] = "workflow"
	placeholder := release.DeepCopy()
	placeholder.Name = placeholderName
	placeholder.Spec = appsv1alpha1.ApplicationInstanceSpec{AppRef: release.Spec.AppRef, Mode: appsv1alpha1.ModePlaceholder}
	return []*appsv1alpha1.ApplicationInstance{release, placeholder}
}

// leave deletes the release, and then the namespace with whatever is still at work in it.
func (n *tenant) leave(ctx context.Context, held *holdings) error {
	for _, instance := range held.instances.Items {
		if instance.Name == releaseName {
			return errors.Join(n.delete(ctx, &instance), n.act(ctx, held, placeholderName))
		}
	}
	n.ledger.doom(client.ObjectKey{Namespace: n.namespace()})
	err := n.user.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace()}})
	if err == nil || apierrors.IsNotFound(err) {
		n.life, n.furnished = n.life+1, false
	}
	return err
}

func (n *tenant) tidy(ctx context.Context, held *holdings) error {
	finished := slices.DeleteFunc(slices.Clone(held.operations.Items), func(op opsv1alpha1.Operation) bool {
		return !op.Status.Phase.Terminal() || scheduled(&op) || op.DeletionTimestamp != nil
	})
	if len(finished) <= keptFinished {
		return nil
	}
	if n.dice.IntN(2) == 0 {
		return n.delete(ctx, &finished[0])
	}
	n.ledger.doom(client.ObjectKeyFromObject(&finished[0]))
	return n.patch(ctx, &finished[0], `{"spec":{"ttlSecondsAfterFinished":0}}`)
}

// act leaves a target with a full queue alone, so that a slow machine sees the same mix as a quick one.
func (n *tenant) act(ctx context.Context, held *holdings, target string) error {
	unfinished := slices.DeleteFunc(slices.Clone(held.operations.Items), func(op opsv1alpha1.Operation) bool {
		return op.Spec.TargetRef.Name != target || op.Status.Phase.Terminal() || scheduled(&op)
	})
	if len(unfinished) >= maxUnfinished {
		return nil
	}
	switch roll := n.dice.IntN(10); {
	case roll == 0 && len(unfinished) > 0:
		return n.patch(ctx, new(pick(n.dice, unfinished...)), `{"spec":{"cancel":true}}`)
	case roll == 1 && len(unfinished) > 0:
		return n.delete(ctx, new(pick(n.dice, unfinished...)))
	case roll == 2 && target == releaseName:
		n.serial++
		return n.patch(ctx, n.env.Instance(n.namespace(), releaseName), fmt.Sprintf(`{"spec":{"values":{"inline":{"message":"edit %d"}}}}`, n.serial))
	}
	return n.request(ctx, target)
}

func (n *tenant) request(ctx context.Context, target string) error {
	n.serial++
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace(), Name: fmt.Sprintf("op-%06d", n.serial)}}
	choices := []opsv1alpha1.OperationSpec{command(target), exclusiveCommand(target), migration(target)}
	if target == releaseName {
		upgrade := specOf(target, opsv1alpha1.TypeUpgrade, fmt.Sprintf(`{"targetVersion":%q,"valuesPatch":{%q:true}}`,
			pick(n.dice, cluster.SampleVersion, "1.1.0"), upgradeMark+op.Name))
		choices = append(choices, upgrade, upgrade)
	}
	if op.Spec = pick(n.dice, choices...); op.Spec.Type == opsv1alpha1.TypeMigration {
		if err := n.user.Create(ctx, workflowTemplate(op.Namespace)); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	n.left--
	return n.create(ctx, op)
}

func specOf(target string, kind opsv1alpha1.OperationType, parameters string) opsv1alpha1.OperationSpec {
	return opsv1alpha1.OperationSpec{TargetRef: opsv1alpha1.TargetReference{Name: target}, Type: kind, Parameters: &runtime.RawExtension{Raw: []byte(parameters)}}
}

const commandParameters = `{"image":"registry.invalid/tools:1"}`

func command(target string) opsv1alpha1.OperationSpec {
	return specOf(target, opsv1alpha1.TypeRunCommand, commandParameters)
}

func exclusiveCommand(target string) opsv1alpha1.OperationSpec {
	spec := specOf(target, opsv1alpha1.TypeRunCommand, "{}")
	spec.Template = exclusiveTemplate
	return spec
}

func migration(target string) opsv1alpha1.OperationSpec {
	return specOf(target, opsv1alpha1.TypeMigration, `{"template":"steps"}`)
}

func scheduled(op *opsv1alpha1.Operation) bool {
	return strings.HasPrefix(op.Name, scheduleName)
}

func (w *workload) create(ctx context.Context, object client.Object) error {
	return w.ledger.note(object, w.user.Create(ctx, object))
}

func (w *workload) patch(ctx context.Context, object client.Object, patch string) error {
	return w.ledger.note(object, w.user.Patch(ctx, object, merge(patch)))
}

func (w *workload) delete(ctx context.Context, object client.Object) error {
	w.ledger.doom(client.ObjectKeyFromObject(object))
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return w.user.Delete(ctx, object)
}

func merge(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}
