package soak

import (
	"encoding/json"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// referee judges every change in the order of the store. It goes by what the engines' objects
// did, not by what an Operation's status claims, and shares no rule with the product.
type referee struct {
	ledger *ledger
	found  *breaches

	byUID  map[types.UID]*record
	byName map[client.ObjectKey]*record
	atWork sets.Set[*record]
	// marks holds the Upgrades that show in each instance's values.
	marks map[types.UID]sets.Set[string]
	// installed holds the releases that have been Ready.
	installed sets.Set[client.ObjectKey]
	// deletedNamespaces holds the tenants' namespaces that are gone. No tenant uses a name twice.
	deletedNamespaces sets.Set[string]
	starts            int
	endings           map[string]int
}

// record is the story of one Operation.
type record struct {
	key  client.ObjectKey
	spec opsv1alpha1.OperationSpec
	// latest is the Operation as it was last stored.
	latest *opsv1alpha1.Operation
	// works holds the engine's objects.
	works       sets.Set[types.UID]
	starts      int
	done, ended bool
	conditions  sets.Set[string]
}

func newReferee(ledger *ledger, found *breaches) *referee {
	return &referee{
		ledger: ledger, found: found, byUID: map[types.UID]*record{}, byName: map[client.ObjectKey]*record{}, atWork: sets.New[*record](),
		marks: map[types.UID]sets.Set[string]{}, installed: sets.New[client.ObjectKey](), endings: map[string]int{},
		deletedNamespaces: sets.New[string](),
	}
}

func (r *referee) operation(op *opsv1alpha1.Operation, gone bool) {
	story := r.byUID[op.UID]
	if story == nil {
		story = &record{key: client.ObjectKeyFromObject(op), spec: op.Spec, works: sets.New[types.UID](), conditions: sets.New[string]()}
		if r.byName[story.key] != nil {
			r.found.add(startsOnce, "%s was created twice", story.key)
		}
		r.byUID[op.UID], r.byName[story.key] = story, story
	}
	story.latest = op
	for _, condition := range op.Status.Conditions {
		story.conditions.Insert(condition.Type + "/" + condition.Reason)
	}
	if op.Status.Phase.Terminal() {
		r.blame(op, op.Status.Conditions)
	}
	phase := op.Status.Phase
	if story.ended || !phase.Terminal() && !gone {
		return
	}
	story.ended = true
	r.endings[string(phase)+"/"+reasonOf(op, string(phase))]++
	// A Backup or a Restore is judged by the data that its tenant reads back.
	movesData := op.Spec.Type == opsv1alpha1.TypeBackup || op.Spec.Type == opsv1alpha1.TypeRestore
	if phase == opsv1alpha1.PhaseSucceeded && !story.done && !movesData {
		r.found.add(honestSuccess, "%s, a %s", story.key, op.Spec.Type)
	}
	wasGivenUp := slices.Contains([]string{"StartInterrupted", opsv1alpha1.ReasonExternalDeletion}, reasonOf(op, string(phase)))
	mustResume := op.Spec.Type == opsv1alpha1.TypeUpgrade || movesData && !r.ledger.isDoomed(story.key)
	if wasGivenUp && mustResume {
		r.found.add(workResumes, "%s was given up: %v", story.key, op.Status.Conditions)
	}
	// An Upgrade has no object of its own, so its work lasts as long as it does.
	if op.Spec.Type == opsv1alpha1.TypeUpgrade {
		r.atWork.Delete(story)
	}
}

// lacksRight is RBAC's answer to the controller, which in truth has every right that it needs here.
const lacksRight = `:vworkspace-controller" cannot `

func (r *referee) blame(object client.Object, conditions []metav1.Condition) {
	if i := slices.IndexFunc(conditions, func(c metav1.Condition) bool { return strings.Contains(c.Message, lacksRight) }); i >= 0 {
		r.found.add(noFalseRefusal, "%s says %s: %s", client.ObjectKeyFromObject(object), conditions[i].Reason, conditions[i].Message)
	}
}

func (r *referee) begin(story *record) {
	r.starts++
	if story.starts++; story.starts > 1 {
		r.found.add(startsOnce, "%s has started %d times", story.key, story.starts)
	} else if story.ended {
		r.found.add(startsOnce, "%s started after it had ended", story.key)
	}
	for other := range r.atWork {
		if other != story && conflict(story, other) {
			r.found.add(noOverlap, "%s, a %s, started beside %s, a %s", story.key, story.spec.Type, other.key.Name, other.spec.Type)
		}
	}
	r.atWork.Insert(story)
}

// conflict is the rule of the manual, for the types that the tenants use.
func conflict(a, b *record) bool {
	if a.key.Namespace != b.key.Namespace || a.spec.TargetRef.Name != b.spec.TargetRef.Name {
		return false
	}
	return a.spec.Template == exclusiveTemplate || b.spec.Template == exclusiveTemplate ||
		a.spec.Type != opsv1alpha1.TypeRunCommand && b.spec.Type != opsv1alpha1.TypeRunCommand
}

func (r *referee) work(object metav1.ObjectMeta, stopped, succeeded bool) {
	story := r.byUID[types.UID(object.Labels[opsv1alpha1.OperationLabel])]
	if story == nil {
		r.found.add(startsOnce, "%s/%s was started for no Operation", object.Namespace, object.Name)
		return
	}
	if !story.works.Has(object.UID) {
		story.works.Insert(object.UID)
		r.begin(story)
	}
	if stopped || object.DeletionTimestamp != nil {
		r.atWork.Delete(story)
	}
	story.done = story.done || succeeded
}

func (r *referee) job(job *batchv1.Job, gone bool) {
	holds := func(types ...batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == corev1.ConditionTrue && slices.Contains(types, c.Type)
		})
	}
	r.work(job.ObjectMeta, gone || holds(batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended), holds(batchv1.JobComplete))
}

func (r *referee) workflow(w *workflow, gone bool) {
	// Argo starts nothing of a Workflow that was terminated before it looked.
	stillborn := w.Status.Phase == "" && w.Spec.Shutdown == "Terminate"
	r.work(w.ObjectMeta, gone || w.ended() || stillborn, w.Status.Phase == "Succeeded")
}

func (r *referee) instance(instance *appsv1alpha1.ApplicationInstance) error {
	r.blame(instance, instance.Status.Conditions)
	if instance.Spec.Values == nil {
		return nil
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(instance.Spec.Values.Inline.Raw, &values); err != nil {
		return err
	}
	condition := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	ready := condition != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == instance.Generation
	if ready {
		r.installed.Insert(client.ObjectKeyFromObject(instance))
	}
	marks := sets.New[string]()
	for key := range values {
		if name, marked := strings.CutPrefix(key, upgradeMark); marked {
			story := r.byName[client.ObjectKey{Namespace: instance.Namespace, Name: name}]
			if marks.Insert(name); !r.marks[instance.UID].Has(name) {
				r.begin(story)
			}
			story.done = story.done || ready
		}
	}
	r.marks[instance.UID] = marks
	return nil
}

// partOfRelease sees a HelmRelease, or the ConfigMap that its chart renders. Both have the instance's name.
func (r *referee) partOfRelease(object client.Object, gone bool) {
	key := client.ObjectKeyFromObject(object)
	if (gone || object.GetDeletionTimestamp() != nil) && r.installed.Has(key) && !r.ledger.isDoomed(key) {
		r.found.add(noUninstall, "%T %s was deleted", object, key)
	}
}

func (r *referee) namespace(namespace *corev1.Namespace, gone bool) {
	switch {
	case gone && strings.HasPrefix(namespace.Name, tenantPrefix):
		r.deletedNamespaces.Insert(namespace.Name)
	case r.deletedNamespaces.Has(namespace.Name):
		r.deletedNamespaces.Delete(namespace.Name)
		r.found.add(staysDeleted, "namespace %s was created again", namespace.Name)
	}
}

// count returns how many Operations have had a condition, as in "Running/TakingOver".
func (r *referee) count(condition string) (count int) {
	for _, story := range r.byUID {
		if story.conditions.Has(condition) {
			count++
		}
	}
	return count
}
