package velero

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// helperRules are resource modifiers that make helpers of a backup's Pods. Velero fills a
// volume only through a Pod that it creates, which a stopped workload would delete as one
// too many, and which would run the application as soon as its own volumes were filled.
// Without labels no workload or Service knows the Pod, and behind an init container whose
// ConfigMap doesn't exist it runs nothing but Velero's restore-wait. So no workload has to
// be deleted. A hook would wait for a container for ever.
const helperRules = `version: v1
resourceModifierRules:
  - conditions: &filled
      groupResource: pods
      matches: [{path: /spec/initContainers/0/name, value: restore-wait}]
    patches:
      - {operation: move, from: /spec/initContainers/0, path: /restoreWait}
  - conditions: {groupResource: pods}
    mergePatches:
      - patchData: |
          metadata:
            labels: null
            finalizers: null
            annotations: {post.hook.restore.velero.io/command: null}
          spec:
            initContainers:
              - name: vworkspace-hold
                envFrom: [{configMapRef: {name: vworkspace-holds-this-pod}}]
                securityContext:
                  runAsNonRoot: true
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
  - conditions: {groupResource: pods}
    patches:
      - {operation: copy, from: /spec/containers/0/image, path: /spec/initContainers/0/image}
      - {operation: copy, from: /spec/containers/0/resources, path: /spec/initContainers/0/resources}
  - conditions: *filled
    patches:
      - {operation: move, from: /restoreWait, path: /spec/initContainers/0}
`

func (restore) Contents(run engines.Run) (inplace.Contents, error) {
	var work plan
	err := run.Checkpoint(&work)
	return inplace.Contents{Claims: work.Claims, Origin: work.Origin}, err
}

func (restore) Made(run engines.Run, object metav1.Object) bool {
	return object.GetLabels()[restoreNameLabel] == run.ObjectName()
}

// validateInPlace refuses what would restore more than volumes, which could not be undone, or less.
func (p restoreParameters) validateInPlace() field.ErrorList {
	var errs field.ErrorList
	for _, parameter := range []struct {
		key string
		set bool
	}{
		{"scope", p.Scope == scopeNamespace}, {"restorePVs", isFalse(p.RestorePVs)}, {"existingResourcePolicy", p.ExistingResourcePolicy == "update"},
		{"includedResources", len(p.Included) > 0}, {"excludedResources", len(p.Excluded) > 0},
	} {
		if p.InPlace && parameter.set {
			errs = append(errs, field.Forbidden(engines.ParametersPath(parameter.key),
				"inPlace restores the target's volumes and nothing else; restore objects with another Restore that sets restorePVs to false"))
		}
	}
	return errs
}

// checkInPlace asks for proof that the backup holds every claim, and completes the plan.
func (w *plan) checkInPlace(backup *backupObject, transfers []transfer, namespace *claims.Namespace, instance *claims.InstanceRecord) *engines.Result {
	if w.Recorded {
		w.Origin = inplace.OriginOf(instance)
	}
	// A copy goes through a Pod, or may need one to choose its node. A claim that
	// no selector matches, such as a chart's existingClaim, comes only with its Pod.
	w.Helpers = len(transfers) > 0 || isTrue(backup.Spec.SnapshotMoveData) || !w.selectsClaims(claims.ReadRecord(backup))
	unproven := sets.New(w.Claims...)
	for _, t := range transfers {
		source := t.source()
		if !t.completed() || source.Namespace != w.Source {
			continue
		}
		unproven.Delete(source.Name)
		selected := slices.ContainsFunc(instance.Workloads, func(w claims.WorkloadRecord) bool { return slices.Contains(w.Pods, t.Spec.Pod.Name) })
		live := namespace.Claim(source.Name)
		if selected && live != nil && !slices.Contains(w.Claims, source.Name) && metav1.GetControllerOf(live) == nil {
			return new(unusable("the application's selectors match Pod %s of the backup, through which Velero would overwrite claim %s, which is not the application's",
				t.Spec.Pod.Name, source.Name))
		}
	}
	if w.ProviderSnapshots && unproven.Len() > 0 {
		return new(unusable("Velero Backup %s has snapshots by a provider's plugin, which Velero can't restore while the old volumes exist; delete %s yourself, and restore without inPlace",
			backup.Name, claims.Join(sets.List(unproven))))
	}
	if _, audited := backup.Annotations[capturedAnnotation]; !audited && unproven.Len() > 0 {
		return new(unusable("nothing in this cluster shows that Velero Backup %s holds the data of %s; delete the %s yourself, and restore without inPlace",
			backup.Name, claims.Join(sets.List(unproven)), engines.Plural(unproven.Len(), "claim", "claims")))
	}
	return nil
}

// selectsClaims reports whether the plan's selectors are known to match each of its claims.
func (w *plan) selectsClaims(record *claims.Record) bool {
	if !w.Recorded {
		return false
	}
	return !slices.ContainsFunc(record.Claims, func(claim claims.ClaimRecord) bool {
		return slices.Contains(w.Claims, claim.Name) && !slices.ContainsFunc(w.Selectors, func(s metav1.LabelSelector) bool {
			selector, err := metav1.LabelSelectorAsSelector(&s)
			return err == nil && selector.Matches(labels.Set(claim.Labels))
		})
	})
}

// confine narrows a Restore to the claims and, where they are needed, helpers.
func (r restore) confine(ctx context.Context, run engines.Run, work plan, spec *restoreSpec) error {
	spec.IncludedResources = []string{"persistentvolumeclaims", "persistentvolumes"}
	if !work.Helpers {
		return nil
	}
	rules := r.rules(run)
	rules.Data = map[string]string{"rules.yaml": helperRules}
	if err := run.Client.Create(ctx, rules, client.FieldOwner(appsv1alpha1.ManagedByOperator)); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating ConfigMap %s: %w", rules.Name, err)
	}
	spec.IncludedResources = append(spec.IncludedResources, "pods")
	spec.ResourceModifier = &corev1.TypedLocalObjectReference{Kind: "ConfigMap", Name: rules.Name}
	return nil
}

func (r restore) rules(run engines.Run) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: run.ObjectName(), Labels: run.Labels()}}
}

// deleteRules deletes what confine created.
func (r restore) deleteRules(ctx context.Context, run engines.Run) error {
	var work plan
	if err := run.Checkpoint(&work); err != nil || !work.Helpers {
		return err
	}
	if err := run.Client.Delete(ctx, r.rules(run)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s: %w", run.ObjectName(), err)
	}
	return nil
}
