package velero

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// withoutVolumeLabel marks an unbound claim, and a Pod that mounts one. Unlike Velero's
// own label for exclusion it means nothing to other backups, so a stale one loses no data.
const withoutVolumeLabel = "ops.vworkspace.io/without-volume"

// The values of memberLabel.
const (
	memberIncluded   = "include"
	memberBySnapshot = "snapshot"
	memberByFiles    = "files"
	// memberSkipped is for a neighbour's claim.
	memberSkipped = "skip"
)

// memberLabel says what an instance's backups do with an object. Each instance has its own, since they can share a claim.
func memberLabel(instance string) string {
	return "backup.ops.vworkspace.io/" + instance
}

func memberSelector(instance string) metav1.LabelSelector {
	return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: memberLabel(instance), Operator: metav1.LabelSelectorOpIn, Values: []string{memberIncluded, memberBySnapshot, memberByFiles}},
	}}
}

// mark gives objects the labels that a selection needs, and takes away those that are out of date.
// Its Result is a failure, or empty.
func mark(ctx context.Context, run engines.Run, s *selection) (engines.Result, error) {
	for i := range s.namespace.Claims {
		claim := &s.namespace.Claims[i]
		member, isUnbound := s.members[claim.Name], s.lacksVolume(claim.Name)
		err := setLabels(ctx, run.Client, claim, map[string]string{
			memberLabel(s.target.Name): member, withoutVolumeLabel: s.withoutVolumeValue(claim, isUnbound),
		})
		// A backup of the whole namespace holds the claim all the same.
		isOptional := s.Scope != scopeApplication && member == memberIncluded
		if err != nil && (!isOptional || !refusal.Final(err)) {
			return labelRefused("claim", claim.Name, err)
		}
	}
	for i, pod := range s.namespace.Pods {
		value := s.withoutVolumeValue(&pod, s.waitsForVolume(pod))
		if value == pod.Labels[withoutVolumeLabel] {
			continue
		}
		writer, err := run.Deployer()
		if err == nil {
			err = setLabels(ctx, writer, &s.namespace.Pods[i], map[string]string{withoutVolumeLabel: value})
		}
		if err != nil {
			return labelRefused("Pod", pod.Name, err)
		}
	}
	if s.Scope != scopeApplication {
		return engines.Result{}, nil
	}
	writer, err := run.Deployer()
	if err != nil {
		return engines.Result{}, err
	}
	return engines.Result{}, s.markConfiguration(ctx, writer, run.Operation.Namespace)
}

// withoutVolumeValue leaves an object that this Backup doesn't select as it is: another Backup may rely on its label.
func (s *selection) withoutVolumeValue(object metav1.Object, lacksVolume bool) string {
	switch {
	case !lacksVolume:
		return ""
	case matchesAny(s.selectors, object):
		return "true"
	}
	return object.GetLabels()[withoutVolumeLabel]
}

// markConfiguration takes in the Secrets and ConfigMaps that the workloads use and Flux has not labelled, such as a hook's.
func (s *selection) markConfiguration(ctx context.Context, asDeployer client.Client, namespace string) error {
	var refused []string
	for _, used := range s.references {
		// The release has its own account, and Kubernetes keeps that ConfigMap in every namespace.
		if used.Kind == "ServiceAccount" || used.Name == "kube-root-ca.crt" {
			continue
		}
		object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: used.Kind}}
		err := asDeployer.Get(ctx, client.ObjectKey{Namespace: namespace, Name: used.Name}, object)
		if err == nil && !matchesAny(s.selectors, object) {
			err = setLabels(ctx, asDeployer, object, map[string]string{memberLabel(s.target.Name): memberIncluded})
		}
		switch {
		case client.IgnoreNotFound(err) == nil:
		case refusal.Final(err):
			refused = append(refused, used.Kind+" "+used.Name)
		default:
			return fmt.Errorf("labelling %s %s: %w", used.Kind, used.Name, err)
		}
	}
	if len(refused) > 0 {
		s.caveats = append(s.caveats, "left out, as the cluster refused a label on it: "+claims.Join(refused))
	}
	return nil
}

// setLabels patches the labels that differ, where an empty value means none. An object that is gone needs none.
func setLabels(ctx context.Context, writer client.Writer, object client.Object, wanted map[string]string) error {
	before, _ := object.DeepCopyObject().(client.Object)
	labels, isChanged := object.GetLabels(), false
	if labels == nil {
		labels = map[string]string{}
	}
	for key, value := range wanted {
		isChanged = isChanged || labels[key] != value
		if value == "" {
			delete(labels, key)
		} else {
			labels[key] = value
		}
	}
	if !isChanged {
		return nil
	}
	object.SetLabels(labels)
	return client.IgnoreNotFound(writer.Patch(ctx, object, client.MergeFrom(before), client.FieldOwner(appsv1alpha1.ManagedByOperator)))
}

func labelRefused(kind, name string, err error) (engines.Result, error) {
	if refusal.Final(err) {
		return engines.Report(engines.Failed, claims.ReasonObjectRefused,
			"Velero chooses objects by label, and the cluster refused one on %s %s: %v", kind, name, err), nil
	}
	return engines.Result{}, fmt.Errorf("labelling %s %s: %w", kind, name, err)
}

// policy returns the volume policy that acts on the values of memberLabel. Velero reads it until the Backup has finished.
func (b backup) policy(run engines.Run) *corev1.ConfigMap {
	const rules = `version: v1
volumePolicies:
  - {conditions: {pvcLabels: {%[1]q: %[2]s}}, action: {type: snapshot}}
  - {conditions: {pvcLabels: {%[1]q: %[3]s}}, action: {type: skip}}
  - {conditions: {pvcLabels: {%[1]q: %[4]s}}, action: {type: fs-backup}}
`
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: run.ObjectName("volumes"), Labels: run.Labels()},
		Data: map[string]string{
			"policy.yaml": fmt.Sprintf(rules, memberLabel(run.Operation.Spec.TargetRef.Name), memberBySnapshot, memberSkipped, memberByFiles),
		},
	}
}

func (b backup) deletePolicy(ctx context.Context, run engines.Run) error {
	policy := b.policy(run)
	if err := run.Client.Delete(ctx, policy); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s: %w", policy.Name, err)
	}
	return nil
}
