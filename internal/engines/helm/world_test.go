package helm

import (
	"context"
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	oldValues = `{"big":9007199254740993,"db":{"gone":{"x":1},"unset":null},"empty":{},"off":false}`
	newValues = `{"added":{"a":1},"big":2,"db":{"unset":1},"empty":[],"off":true}`
	change    = `"targetVersion":"2.0.0","valuesPatch":{"added":{"a":1},"big":2,"db":{"gone":null,"unset":1},"empty":[],"off":true}`

	unguarded  = "{" + change + "}"
	backupOnly = "{" + change + `,"backupFirst":true}`
	guarded    = "{" + change + `,"onFailure":"RollbackAndRestore"}`

	formerSpec   = "1.0.0" + oldValues
	upgradedSpec = "2.0.0" + newValues
)

func instance() *appsv1alpha1.ApplicationInstance {
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 1},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef:  appsv1alpha1.AppReference{CatalogID: "app"},
			Chart:   &appsv1alpha1.ChartSpec{URL: "oci://charts.example/apps", Name: "app", Version: "1.0.0"},
			Release: &appsv1alpha1.ReleaseSpec{Timeout: "5m"},
			Values:  &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte(oldValues)}},
		},
	}
}

func upgradeWith(parameters string) *opsv1alpha1.Operation {
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Name: "up", UID: "uid"}}
	op.Spec.Type, op.Spec.TargetRef.Name = opsv1alpha1.TypeUpgrade, "app"
	op.Status.Admitted = &opsv1alpha1.Admitted{Parameters: &runtime.RawExtension{Raw: []byte(parameters)}, Timeout: "1m"}
	op.Status.Admitted.Facts = request{target: instance(), operation: op}.facts(instance(), nil)
	op.Status.Admitted.Facts[engines.FactChildEngine] = string(opsv1alpha1.EngineSnapshot)
	return op
}

// cluster holds one instance and one Upgrade of it. At each tick, Helm and the children's engines act a little.
type cluster struct {
	t      *testing.T
	client client.WithWatch
	op     *opsv1alpha1.Operation

	// What goes wrong. With hookFails, deploying version 2.0.0 damages the data and fails.
	backupFails, refusesEdits, hookFails bool
	isDataDamaged                        bool
	// webhook mutates each patched instance. The spec method leaves out the key "team", which it may add.
	webhook func(*appsv1alpha1.ApplicationInstance)
}

func newCluster(t *testing.T, parameters string) *cluster {
	c := &cluster{t: t, op: upgradeWith(parameters), webhook: func(*appsv1alpha1.ApplicationInstance) {}}
	kinds := runtime.NewScheme()
	c.must(errors.Join(appsv1.AddToScheme(kinds), appsv1alpha1.AddToScheme(kinds), opsv1alpha1.AddToScheme(kinds)))
	// The default tracker also manages fields, and is slow to set up.
	tracker := clienttesting.NewObjectTracker(kinds, serializer.NewCodecFactory(kinds).UniversalDecoder())
	c.client = fake.NewClientBuilder().WithScheme(kinds).WithObjectTracker(tracker).WithObjects(instance()).WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(ctx context.Context, store client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
			if err := c.refusal(); err != nil {
				return err
			}
			if isAnnotation := patch.Type() == types.MergePatchType; isAnnotation {
				return store.Patch(ctx, o, patch)
			}
			sent := o.(*appsv1alpha1.ApplicationInstance)
			if len((&client.PatchOptions{}).ApplyOptions(options).DryRun) > 0 {
				c.webhook(sent)
				return nil
			}
			c.must(store.Patch(ctx, o, patch))
			c.edit(func(stored *appsv1alpha1.ApplicationInstance) {
				c.webhook(stored)
				stored.Status.HeldEdit = nil
			})
			return store.Get(ctx, client.ObjectKeyFromObject(o), sent)
		},
		SubResourcePatch: func(
			ctx context.Context, store client.Client, _ string, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption,
		) error {
			if err := c.refusal(); err != nil {
				return err
			}
			c.must(store.Patch(ctx, o, patch))
			o.(*appsv1alpha1.ApplicationInstance).Status.HeldEdit.ReleasedReady = &metav1.Condition{Type: appsv1alpha1.ConditionReady}
			return store.Update(ctx, o)
		},
	}).Build()
	c.report(appsv1alpha1.ReasonHelmReleaseReady)
	return c
}

func (c *cluster) refusal() error {
	if c.refusesEdits {
		return apierrors.NewForbidden(kschema.GroupResource{}, "app", errors.New("by policy"))
	}
	return nil
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) instance() *appsv1alpha1.ApplicationInstance {
	stored := &appsv1alpha1.ApplicationInstance{}
	c.must(c.client.Get(c.t.Context(), client.ObjectKey{Name: "app"}, stored))
	return stored
}

// spec returns the instance's version followed by its inline values.
func (c *cluster) spec() string {
	stored := c.instance()
	inline := inlineValues(stored)
	delete(inline, "team")
	values, err := freeform.Encode(inline)
	c.must(err)
	return stored.Spec.Chart.Version + string(values.Raw)
}

// edit changes the instance's spec, and so its generation.
func (c *cluster) edit(change func(*appsv1alpha1.ApplicationInstance)) {
	stored := c.instance()
	change(stored)
	stored.Generation++
	c.must(c.client.Update(c.t.Context(), stored))
}

// report sets the reason of the instance's Ready condition, for its present generation.
func (c *cluster) report(reason string) {
	stored := c.instance()
	ready := metav1.Condition{Type: appsv1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: reason}
	ready.ObservedGeneration = stored.Generation
	if reason == appsv1alpha1.ReasonHelmReleaseReady {
		ready.Status = metav1.ConditionTrue
	}
	stored.Status.Conditions = []metav1.Condition{ready}
	if held := stored.Status.HeldEdit; held != nil {
		held.ReleasedReady = &ready
		stored.Status.Conditions[0].Status, stored.Status.Conditions[0].Reason = metav1.ConditionUnknown, appsv1alpha1.ReasonAwaitingUpgrade
	}
	if reason == appsv1alpha1.ReasonUpgrading {
		stored.Status.Conditions = append(stored.Status.Conditions,
			metav1.Condition{Type: appsv1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: appsv1alpha1.ReasonHelmReleaseUpgrading})
	}
	c.must(c.client.Update(c.t.Context(), stored))
}

func (c *cluster) childName(kind opsv1alpha1.OperationType) string {
	return engines.Run{Operation: c.op}.ObjectName(string(kind))
}

// child returns nil if there is none.
func (c *cluster) child(kind opsv1alpha1.OperationType) *opsv1alpha1.Operation {
	child := &opsv1alpha1.Operation{}
	if err := c.client.Get(c.t.Context(), client.ObjectKey{Name: c.childName(kind)}, child); err != nil {
		c.must(client.IgnoreNotFound(err))
		return nil
	}
	return child
}

func (c *cluster) setPhase(child *opsv1alpha1.Operation, phase opsv1alpha1.OperationPhase) {
	child.Status.Phase = phase
	c.must(c.client.Update(c.t.Context(), child))
}

func (c *cluster) tick() bool {
	helmActed, backupActed, restoreActed := c.tickHelm(), c.tickChild(opsv1alpha1.TypeBackup), c.tickChild(opsv1alpha1.TypeRestore)
	return helmActed || backupActed || restoreActed
}

func (c *cluster) tickHelm() bool {
	stored := c.instance()
	switch ready := stored.Status.Conditions[0]; {
	case ready.ObservedGeneration != stored.Generation:
		c.report(appsv1alpha1.ReasonUpgrading)
	case ready.Reason != appsv1alpha1.ReasonUpgrading:
		return false
	case c.hookFails && stored.Spec.Chart.Version == "2.0.0":
		c.isDataDamaged = true
		c.report(appsv1alpha1.ReasonRolledBack)
	default:
		c.report(appsv1alpha1.ReasonHelmReleaseReady)
	}
	return true
}

func (c *cluster) tickChild(kind opsv1alpha1.OperationType) bool {
	child, parent := c.child(kind), c.op.Status.Execution
	if child == nil || child.Status.Phase.Terminal() {
		return false
	}
	if c.spec() != formerSpec {
		c.t.Errorf("the %s runs while the instance asks for %s", kind, c.spec())
	}
	switch {
	case parent.Stop != nil && parent.UndoingSince == nil:
		c.setPhase(child, opsv1alpha1.PhaseCancelled)
	case child.Status.Phase == "":
		c.setPhase(child, opsv1alpha1.PhaseRunning)
	case kind == opsv1alpha1.TypeBackup && c.backupFails:
		c.setPhase(child, opsv1alpha1.PhaseFailed)
	default:
		c.isDataDamaged = false
		c.setPhase(child, opsv1alpha1.PhaseSucceeded)
	}
	return true
}

// verify holds an ending to the promise of an upgrade: the new version, or the old one on sound data.
func (c *cluster) verify(ending engines.Result) {
	c.t.Helper()
	want := formerSpec
	if ending.Outcome == engines.Succeeded {
		want = upgradedSpec
	}
	if state, detail := releaseStateOf(c.instance()); c.spec() != want || state != releaseReady {
		c.t.Errorf("it has %s, and the instance is %s (%s)", ending.Outcome, c.spec(), detail)
	}
	isGuarded := strings.Contains(string(c.op.Status.Admitted.Parameters.Raw), "RollbackAndRestore")
	admitsIt := c.op.Spec.CancelRequested() && c.child(opsv1alpha1.TypeRestore) == nil && strings.HasPrefix(ending.Message, "The data was not put back")
	if isGuarded && c.isDataDamaged && !admitsIt {
		c.t.Errorf("the data is damaged, and it has %s: %s", ending.Outcome, ending.Message)
	}
	for _, kind := range []opsv1alpha1.OperationType{opsv1alpha1.TypeBackup, opsv1alpha1.TypeRestore} {
		if child := c.child(kind); child != nil && (!child.Status.Phase.Terminal() || c.op.Status.Outputs[childOutputs[kind]] != child.Name) {
			c.t.Errorf("the %s is %s, and the outputs are %v", kind, child.Status.Phase, c.op.Status.Outputs)
		}
	}
}

func (c *cluster) world() stepstest.World {
	return stepstest.World{
		Engine: New(), Operation: c.op, Client: c.client, Tick: c.tick, Verify: c.verify,
		Breaks: map[string]func(){
			stepBackUp: func() { c.backupFails = true },
			stepChange: func() { c.refusesEdits = true },
			stepAwait:  func() { c.hookFails = true },
		},
	}
}
