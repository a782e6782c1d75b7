package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// settle waits until nothing is left to do, and returns what still is when patience runs out.
func (w *workload) settle(t *testing.T, controllers ...string) []breach {
	t.Helper()
	logs := func() (all string) {
		for _, name := range controllers {
			all += w.env.Log(t, name)
		}
		return all
	}
	began, told := time.Now(), false
	for ; ; pause(t.Context(), 500*time.Millisecond) {
		left, err := w.unsettled(t.Context(), logs)
		if err != nil {
			left = append(left, breachOf(converges, "%v", err))
		}
		if len(left) == 0 || time.Since(began) > patience {
			return left
		}
		if !told && time.Since(began) > time.Minute {
			told = true
			t.Logf("after a minute, still waiting for %v", left)
		}
	}
}

func (w *workload) unsettled(ctx context.Context, logs func() string) (left []breach, err error) {
	var (
		operations opsv1alpha1.OperationList
		instances  appsv1alpha1.ApplicationInstanceList
		releases   helmv2.HelmReleaseList
		namespaces corev1.NamespaceList
	)
	for _, list := range []client.ObjectList{&operations, &instances, &releases, &namespaces} {
		if err := w.admin.List(ctx, list); err != nil {
			return nil, err
		}
	}
	going := func(object client.Object, conditions any) bool {
		if object.GetDeletionTimestamp() != nil {
			left = append(left, breachOf(finalizersLetGo, "%T %s: %v", object, client.ObjectKeyFromObject(object), conditions))
		}
		return object.GetDeletionTimestamp() != nil
	}
	for _, namespace := range namespaces.Items {
		going(&namespace, namespace.Status.Conditions)
	}
	for _, op := range operations.Items {
		if !going(&op, op.Status.Conditions) && (!op.Status.Phase.Terminal() || op.Spec.TTLSecondsAfterFinished != nil) {
			left = append(left, breachOf(converges, "Operation %s/%s is %s: %v", op.Namespace, op.Name, op.Status.Phase, op.Status.Conditions))
		}
	}
	owned := map[client.ObjectKey]bool{}
	for _, instance := range instances.Items {
		key := client.ObjectKeyFromObject(&instance)
		if owned[key] = true; going(&instance, instance.Status.Conditions) {
			continue
		}
		if err := w.deployed(ctx, &instance); err != nil {
			left = append(left, breachOf(converges, "instance %s: %v", key, err))
		}
	}
	for _, release := range releases.Items {
		if key := client.ObjectKeyFromObject(&release); !going(&release, release.Status.Conditions) && !owned[key] && !leftBehind(logs(), key) {
			left = append(left, breachOf(converges, "HelmRelease %s has outlived its instance", key))
		}
	}
	if w.leftovers == nil {
		return left, nil
	}
	leftovers, err := w.leftovers(ctx)
	return append(left, leftovers...), err
}

// leftBehind reports whether a controller said that it let go of an instance while Flux's API was gone.
func leftBehind(logs string, key client.ObjectKey) bool {
	for line := range strings.Lines(logs) {
		if strings.Contains(line, "because Flux's API is gone") && strings.Contains(line, `"`+key.Namespace+`"`) {
			return true
		}
	}
	return false
}

// deployed compares an instance with what its chart has rendered. Flux gives up on a release
// that a fault has broken off too often, so it does what the manual tells a user to do then.
func (w *workload) deployed(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) error {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	if ready == nil || ready.Status != metav1.ConditionTrue || ready.ObservedGeneration != instance.Generation {
		err := fmt.Errorf("generation %d is not Ready: %s", instance.Generation, conditionText(instance.Status.Conditions, appsv1alpha1.ConditionReady))
		if ready != nil && (ready.Reason == appsv1alpha1.ReasonHelmReleaseFailed || ready.Reason == appsv1alpha1.ReasonRolledBack) {
			err = errors.Join(err, w.retry(ctx, instance))
		}
		return err
	}
	if instance.Spec.Chart == nil {
		return nil
	}
	var values struct {
		Message *string `json:"message"`
	}
	var rendered corev1.ConfigMap
	if err := errors.Join(json.Unmarshal(instance.Spec.Values.Inline.Raw, &values), w.admin.Get(ctx, client.ObjectKeyFromObject(instance), &rendered)); err != nil {
		return err
	}
	// Flux appends the chart's digest.
	version, _, _ := strings.Cut(rendered.Data["version"], "+")
	if version != instance.Spec.Chart.Version || values.Message != nil && rendered.Data["message"] != *values.Message {
		return fmt.Errorf("it is Ready at version %s with %s, but %v is deployed", instance.Spec.Chart.Version, instance.Spec.Values.Inline.Raw, rendered.Data)
	}
	return nil
}

// retry asks once in 20 seconds, since the same value changes nothing.
func (w *workload) retry(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) error {
	return w.admin.Patch(ctx, instance, merge(fmt.Sprintf(`{"metadata":{"annotations":{%q:"%d"}}}`, appsv1alpha1.RetryAnnotation, time.Now().Unix()/20)))
}

func reasonOf(op *opsv1alpha1.Operation, conditionType string) string {
	if condition := meta.FindStatusCondition(op.Status.Conditions, conditionType); condition != nil {
		return condition.Reason
	}
	return ""
}

func conditionText(conditions []metav1.Condition, conditionType string) string {
	condition := meta.FindStatusCondition(conditions, conditionType)
	if condition == nil {
		return "no " + conditionType
	}
	return fmt.Sprintf("%s=%s/%s: %s", conditionType, condition.Status, condition.Reason, condition.Message)
}
