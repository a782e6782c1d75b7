package helm

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	formerEnforced  = `{"limit":1}`
	presentEnforced = `{"limit":2}`
	mirror          = "oci://mirror.example/apps"
	damaged         = "damaged"
)

// journey is a cluster whose catalog has a stop at 1.5.0, and in which each version migrates the data.
type journey struct {
	*cluster
	// start is what Flux had at first, and goal what the Upgrade asks for.
	start, goal appsv1alpha1.ReleaseInputs
	// stored is the spec that an edit's Upgrade must leave alone.
	stored *appsv1alpha1.ApplicationInstanceSpec

	// data is the version that has written it, or damaged. Backups has it by the name of each Backup.
	data    string
	backups map[string]string
	// deployed lists what Helm was given, in order. It fails on the version failsAt.
	deployed []string
	failsAt  string
	// brokenStep fails while it is in hand.
	brokenStep string
}

func raw(text string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(text)}
}

// otherInputs differs from the instance's in every field that can change.
func otherInputs() appsv1alpha1.ReleaseInputs {
	login, values := &appsv1alpha1.SecretReference{Name: "login"}, &appsv1alpha1.KeyReference{Name: "values"}
	return appsv1alpha1.ReleaseInputs{
		CatalogID:    "mirrored",
		Chart:        &appsv1alpha1.ChartSpec{URL: mirror, Name: "app", Version: "2.0.0", SecretRef: login},
		Values:       &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceConfigMap, ConfigMapRef: values},
		SecretValues: []appsv1alpha1.SecretValue{{Name: "password", Key: "key", TargetPath: "password"}},
		Integrations: &appsv1alpha1.Integrations{},
		Enforced:     raw(`{"limit":0}`),
	}
}

// newJourney has not admitted its Upgrade yet. Revision 1 has otherInputs, and revision 2 is the instance's.
func newJourney(t *testing.T, parameters string) *journey {
	j := &journey{cluster: newCluster(t, parameters), data: "1.0.0", backups: map[string]string{}}
	for name, url := range map[string]string{"app": instance().Spec.Chart.URL, "mirrored": mirror} {
		entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1alpha1.CatalogEntrySpec{
			Chart:    &appsv1alpha1.CatalogChart{URL: url, Name: "app"},
			Versions: &appsv1alpha1.VersionRules{Stops: []string{"0.5.0", "1.5.0", "2.0.0"}},
			Values:   &appsv1alpha1.CatalogValues{Enforced: raw(presentEnforced)},
		}}
		entry.Status.Versions = []appsv1alpha1.ChartVersion{{Version: "2.0.0"}, {Version: "1.5.0"}, {Version: "1.0.0"}}
		j.must(j.client.Create(t.Context(), entry))
	}
	j.must(j.client.Create(t.Context(), revisions.Record(instance(), otherInputs())))
	j.update(func(i *appsv1alpha1.ApplicationInstance) {
		i.Status.DeployedVersion, i.Status.CatalogValues = "1.0.0", &appsv1alpha1.CatalogValues{Enforced: raw(formerEnforced)}
		addRevision(i, otherInputs())
		addRevision(i, policy.InputsOf(i))
	})
	j.start = policy.InputsOf(j.instance())
	j.must(j.client.Create(t.Context(), revisions.Record(instance(), j.start)))
	return j
}

func addRevision(i *appsv1alpha1.ApplicationInstance, inputs appsv1alpha1.ReleaseInputs) int64 {
	number := int64(len(i.Status.Revisions) + 1)
	i.Status.Revisions = append(i.Status.Revisions, appsv1alpha1.Revision{
		Number: number, Version: inputs.Chart.Version, Digest: policy.InputsDigest(inputs), Outcome: appsv1alpha1.RevisionSuperseded,
	})
	return number
}

// guardedEdit returns the Upgrade of an edit that changes every input.
func guardedEdit(t *testing.T) *journey {
	j := newJourney(t, `{"toRevision":3,"onFailure":"RollbackAndRestore"}`)
	j.op.Labels = map[string]string{opsv1alpha1.EditLabel: "uid"}
	j.hold(otherInputs())
	return j.admitted()
}

// update changes the instance, and not its generation.
func (j *journey) update(change func(*appsv1alpha1.ApplicationInstance)) {
	stored := j.instance()
	change(stored)
	j.must(j.client.Update(j.t.Context(), stored))
}

func (j *journey) editEntry(change func(*appsv1alpha1.CatalogEntry)) {
	entry := &appsv1alpha1.CatalogEntry{}
	j.must(j.client.Get(j.t.Context(), client.ObjectKey{Name: "app"}, entry))
	change(entry)
	j.must(j.client.Update(j.t.Context(), entry))
}

// hold stores an edit as the server does a guarded one.
func (j *journey) hold(inputs appsv1alpha1.ReleaseInputs) {
	j.update(func(i *appsv1alpha1.ApplicationInstance) {
		released := policy.Released(i)
		held := &appsv1alpha1.HeldEdit{Phase: appsv1alpha1.HeldEditPending, Released: policy.InputsOf(released)}
		held.Revision, held.ReleasedReady = addRevision(i, inputs), released.Status.Conditions[0].DeepCopy()
		*i = *policy.WithInputs(i, inputs)
		i.Status.HeldEdit = held
	})
	j.stored = &j.instance().Spec
}

func (j *journey) released() *appsv1alpha1.ApplicationInstance {
	return policy.Released(j.instance())
}

func (j *journey) admit() engines.Admission {
	j.op.Status.Admitted.Facts = nil
	admission, err := engine{}.Admit(j.t.Context(), engines.Request{
		Operation: j.op, Target: j.released(), Supplied: j.op.Status.Admitted.Parameters, Reader: j.client,
	})
	j.must(err)
	return admission
}

func (j *journey) admitted() *journey {
	admission := j.admit()
	if admission.Refusal != nil || len(admission.Errors) > 0 {
		j.t.Fatalf("the Upgrade is refused: %v %v", admission.Refusal, admission.Errors)
	}
	j.op.Status.Admitted.Facts, j.goal = admission.Facts, policy.InputsOf(admission.Becomes)
	return j
}

func (j *journey) isBroken(step string) bool {
	return strings.HasPrefix(j.brokenStep, step) && j.isInHand(j.brokenStep)
}

func (j *journey) isInHand(step string) bool {
	return slices.ContainsFunc(j.op.Status.Steps, func(status opsv1alpha1.StepStatus) bool {
		return status.Name == step && status.State == opsv1alpha1.StepRunning
	})
}

func (j *journey) tick() bool {
	j.refusesEdits = j.isBroken(stepChange)
	hasActed := j.tickHelm()
	for _, child := range j.children() {
		if !child.Status.Phase.Terminal() {
			j.setPhase(&child, j.runChild(&child))
			hasActed = true
		}
	}
	return hasActed
}

func (j *journey) tickHelm() bool {
	released := j.released()
	switch ready, version := released.Status.Conditions[0], released.Spec.Chart.Version; {
	case ready.ObservedGeneration != released.Generation:
		j.deployed = append(j.deployed, version)
		j.report(appsv1alpha1.ReasonUpgrading)
	case ready.Reason != appsv1alpha1.ReasonUpgrading:
		return false
	case version == j.failsAt:
		j.data = damaged
		j.report(appsv1alpha1.ReasonRolledBack)
	default:
		if j.data == "1.0.0" && version == "2.0.0" && slices.Contains(strings.Split(j.op.Status.Outputs[outputStops], ","), "1.5.0") {
			j.t.Error("the stop is skipped")
		}
		if j.data != damaged {
			j.data = version
		}
		j.update(func(i *appsv1alpha1.ApplicationInstance) { i.Status.DeployedVersion = version })
		j.report(appsv1alpha1.ReasonHelmReleaseReady)
	}
	return true
}

func (j *journey) children() []opsv1alpha1.Operation {
	var list opsv1alpha1.OperationList
	j.must(j.client.List(j.t.Context(), &list))
	return list.Items
}

func (j *journey) runChild(child *opsv1alpha1.Operation) opsv1alpha1.OperationPhase {
	switch parent := j.op.Status.Execution; {
	case parent.Stop != nil && parent.UndoingSince == nil:
		return opsv1alpha1.PhaseCancelled
	case j.isBroken(stepBackUp):
		return opsv1alpha1.PhaseFailed
	case child.Spec.Type == opsv1alpha1.TypeBackup:
		j.backups[child.Name] = j.data
	default:
		var restore struct{ FromOperation string }
		j.must(json.Unmarshal(child.Spec.Parameters.Raw, &restore))
		j.data = j.backups[restore.FromOperation]
	}
	return opsv1alpha1.PhaseSucceeded
}

// verify holds an ending to the promise: the goal, or else the last stop that was reached, each with its own data.
func (j *journey) verify(ending engines.Result) {
	j.t.Helper()
	want := *j.start.DeepCopy()
	if stop := j.op.Status.Outputs[outputLastStop]; ending.Outcome == engines.Succeeded {
		want = j.goal
	} else if stop != "" {
		want.CatalogID, want.Chart, want.Enforced = j.goal.CatalogID, j.goal.Chart.DeepCopy(), raw(presentEnforced)
		if want.Chart.Version = stop; !strings.Contains(ending.Message, "version "+stop+" (the last stop") {
			j.t.Errorf("the message doesn't name the stop: %s", ending.Message)
		}
	}
	released := j.released()
	if state, _ := releaseStateOf(released); !equality.Semantic.DeepEqual(policy.InputsOf(released), want) || state != releaseReady {
		got, _ := json.Marshal(policy.InputsOf(released))
		j.t.Errorf("it has %s (%s), and Flux has %s in state %d", ending.Outcome, ending.Message, got, state)
	}
	asked, _ := newRequest(j.op, released)
	isCalledOff := !asked.isEdit() && j.op.Spec.CancelRequested() && strings.HasPrefix(ending.Message, "The data was not put back")
	if j.data != want.Chart.Version && asked.guards.restores && !isCalledOff {
		j.t.Errorf("the data is %s under version %s: %s", j.data, want.Chart.Version, ending.Message)
	}
	if j.stored != nil && !equality.Semantic.DeepEqual(*j.stored, j.instance().Spec) {
		j.t.Error("the editor's spec has been changed")
	}
	if slices.ContainsFunc(j.children(), func(child opsv1alpha1.Operation) bool { return !child.Status.Phase.Terminal() }) {
		j.t.Error("a child is still at work")
	}
}

func (j *journey) world() stepstest.World {
	breaks := map[string]func(){}
	for _, stop := range []string{"1.5.0", ""} {
		breaks[stepName(stepAwait, stop)] = func() { j.failsAt = cmp.Or(stop, "2.0.0") }
		for _, step := range []string{stepName(stepBackUp, stop), stepName(stepChange, stop)} {
			breaks[step] = func() {
				j.brokenStep = step
				j.refusesEdits = j.isBroken(stepChange)
			}
		}
	}
	return stepstest.World{Engine: New(), Operation: j.op, Client: j.client, Tick: j.tick, Verify: j.verify, Breaks: breaks}
}

// until takes turns until a step is in hand.
func (j *journey) until(d *stepstest.Driver, step string) {
	j.t.Helper()
	for !j.isInHand(step) {
		if d.HasEnded() {
			j.t.Fatalf("ended before %s: %s", step, d.Result.Message)
		}
		d.Turn()
	}
}
