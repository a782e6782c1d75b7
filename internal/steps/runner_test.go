package steps_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const undoBudget = time.Hour

var floors = []string{"Cellar", "Hall", "Attic", "Roof"}

// builder is an engine that builds a house from the bottom up, and pulls it down from the top. The roof is final.
type builder struct {
	engines.Engine
	t     *testing.T
	built []string
	// fails names the floor that can't be built. Pulling down the floor named by sticks fails, and that named by hangs never ends.
	fails, sticks, hangs string
}

type site struct {
	Position steps.Position `json:"position"`
}

func (site) Format() engines.Format {
	return engines.Format{Kind: "House", Version: 1}
}

func (b *builder) runner(run engines.Run) steps.Runner {
	saved := &site{}
	if err := run.Checkpoint(saved); err != nil {
		b.t.Fatal(err)
	}
	stored := saved.Position
	var procedure steps.Procedure
	for _, floor := range floors {
		// act checks that the step was stored before it is taken.
		act := func(isUndo bool, work func(string) engines.Result) steps.Action {
			return func(context.Context) (engines.Result, error) {
				if stored.Step != floor || isUndo != (stored.Undo != nil) {
					b.t.Errorf("acting on %s at the stored position %+v", floor, stored)
				}
				return work(floor), nil
			}
		}
		procedure = append(procedure, steps.Step{Name: floor, Do: act(false, b.build), Undo: act(true, b.pullDown), Final: floor == "Roof"})
	}
	return steps.Runner{Run: run, Procedure: procedure, Checkpoint: saved, Position: &saved.Position, UndoBudget: undoBudget}
}

func (b *builder) build(floor string) engines.Result {
	switch {
	case !slices.Contains(b.built, floor):
		b.built = append(b.built, floor)
		return steps.Wait("Building the %s", floor)
	case floor == b.fails:
		return engines.Report(engines.Failed, "Cracked", "The %s has cracked.", floor)
	}
	return engines.Report(engines.Succeeded, "Built", "The %s stands", floor)
}

func (b *builder) pullDown(floor string) engines.Result {
	switch floor {
	case b.sticks:
		return engines.Report(engines.Failed, "Stuck", "The %s won't come down", floor)
	case b.hangs:
		return steps.Wait("Pulling at the %s", floor)
	}
	if i := slices.Index(b.built, floor); i >= 0 && i < len(b.built)-1 && b.sticks == "" && b.hangs == "" {
		b.t.Errorf("pulling down the %s under %v", floor, b.built[i+1:])
	}
	b.built = slices.DeleteFunc(b.built, func(other string) bool { return other == floor })
	return steps.Done("The %s is gone", floor)
}

func (b *builder) Prepare(_ context.Context, run engines.Run) (engines.Result, error) {
	return b.runner(run).Begin(), nil
}

func (b *builder) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.runner(run).Advance(ctx)
}

func (b *builder) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	return b.runner(run).Stop(ctx)
}

func (b *builder) world() stepstest.World {
	kinds := runtime.NewScheme()
	if err := appsv1alpha1.AddToScheme(kinds); err != nil {
		b.t.Fatal(err)
	}
	target := &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Name: "plot"}}
	world := stepstest.World{
		Engine: b, Client: fake.NewClientBuilder().WithScheme(kinds).WithObjects(target).Build(),
		Operation: &opsv1alpha1.Operation{Spec: opsv1alpha1.OperationSpec{TargetRef: opsv1alpha1.TargetReference{Name: target.Name}}},
		Tick:      func() bool { return false },
		Breaks:    map[string]func(){},
		Verify: func(ending engines.Result) {
			var want []string
			if pastReturn := slices.Contains(b.built, "Roof"); pastReturn || ending.Outcome == engines.Succeeded {
				want = floors
			} else if left := b.sticks + b.hangs; left != "" {
				want = []string{left}
			}
			if !slices.Equal(b.built, want) {
				b.t.Errorf("it has %s with %v standing, want %v", ending.Outcome, b.built, want)
			}
		},
	}
	for _, floor := range floors {
		world.Breaks[floor] = func() { b.fails = floor }
	}
	return world
}

func TestEveryStep(t *testing.T) {
	stepstest.EveryStep(t, func(t *testing.T) stepstest.World { return (&builder{t: t}).world() })
}

func describe(d *stepstest.Driver) string {
	var states []string
	for _, step := range d.Operation.Status.Steps {
		states = append(states, string(step.State))
	}
	return fmt.Sprintf("%s/%s [%s] %s", d.Result.Outcome, d.Result.Reason, strings.Join(states, " "), d.Result.Message)
}

func TestEndings(t *testing.T) {
	for _, test := range []struct {
		name    string
		builder builder
		// cancelAfter is a number of turns. Each floor takes two.
		cancelAfter int
		want        string
	}{
		{name: "success", want: "Succeeded/Built [Succeeded Succeeded Succeeded Succeeded] The Roof stands"},
		{name: "failure", builder: builder{fails: "Hall"}, want: "Failed/Cracked [Undone Undone Pending Pending] The Hall has cracked. The Cellar is gone"},
		{name: "cancellation", cancelAfter: 3,
			want: "Stopped/Stopped [Undone Undone Pending Pending] The work was stopped at step Hall. The Cellar is gone"},
		{name: "cancellation while undoing", builder: builder{fails: "Hall"}, cancelAfter: 4,
			want: "Failed/Cracked [Undone Undone Pending Pending] The Hall has cracked. The Cellar is gone"},
		{name: "cancellation past the point of no return", cancelAfter: 6,
			want: "Succeeded/Built [Succeeded Succeeded Succeeded Succeeded] The Roof stands"},
		{name: "failure past the point of no return", builder: builder{fails: "Roof"},
			want: "Failed/Cracked [Succeeded Succeeded Succeeded Failed] The Roof has cracked."},
		{name: "a failed undo turns a cancellation into a failure", builder: builder{sticks: "Hall"}, cancelAfter: 5,
			want: "Failed/Stuck [Undone UndoFailed Undone Pending] The Hall won't come down. The work was stopped at step Attic. The Cellar is gone"},
		{name: "an undo past its budget", builder: builder{fails: "Attic", hangs: "Hall"},
			want: "Failed/UndoTimedOut [Undone UndoFailed Undone Pending] " +
				"Step Hall was not undone within 1h0m0s: Pulling at the Hall. The Attic has cracked. The Cellar is gone"},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.builder.t = t
			d := stepstest.NewDriver(t, test.builder.world())
			for range test.cancelAfter {
				d.Turn()
			}
			if test.cancelAfter > 0 {
				d.Cancel()
			}
			if d.Finish(); describe(d) != test.want {
				t.Errorf("got  %s\nwant %s", describe(d), test.want)
			}
		})
	}
}

// The controller may be down for longer than the budget just after it has stored the decision to undo.
func TestUndoBudgetCountsFromTheFirstWait(t *testing.T) {
	d := stepstest.NewDriver(t, (&builder{t: t, fails: "Cellar", hangs: "Cellar"}).world())
	for !d.Result.Undoing {
		d.Turn()
	}
	d.Clock.SetTime(d.Clock.Now().Add(2 * undoBudget))
	if d.Call(); d.HasEnded() || d.Result.RecheckAfter != undoBudget {
		t.Errorf("got %s, and the next call after %s", describe(d), d.Result.RecheckAfter)
	}
}

func TestStepsAreWorkedOutFromThePosition(t *testing.T) {
	for turns := range 7 {
		d := stepstest.NewDriver(t, (&builder{t: t, fails: "Attic", hangs: "Cellar"}).world())
		for range turns {
			d.Turn()
		}
		other := stepstest.NewDriver(t, (&builder{t: t, fails: "Attic", hangs: "Cellar"}).world())
		for range turns {
			other.Turn()
		}
		other.Operation.Status.Steps = nil
		d.Call()
		if other.Call(); describe(other) != describe(d) {
			t.Errorf("after %d turns, without status.steps: %s\nwant %s", turns, describe(other), describe(d))
		}
	}
}

func TestUnknownStepIsAnError(t *testing.T) {
	run := engines.Run{Operation: &opsv1alpha1.Operation{}}
	run.Operation.Status.Checkpoint = &runtime.RawExtension{Raw: []byte(`{"position":{"step":"Tower"}}`)}
	if _, err := (&builder{t: t}).Observe(t.Context(), run); err == nil || !strings.Contains(err.Error(), `"Tower"`) {
		t.Errorf("got %v, want an error that names the step", err)
	}
}
