package quiesce

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Admit adds to the engine's answer the right to stop the instance, and why a pause that is asked for would fail now.
func (w work) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	b := &backup{work: w, run: engines.Run{Operation: request.Operation, Target: request.Target}}
	var supplied Parameters
	if err := cmp.Or(request.Parameters(&b.parameters), request.SuppliedParameters(&supplied)); err != nil {
		return engines.Admission{}, err
	}
	admission, err := w.engine.Admit(ctx, request)
	if err != nil || !b.parameters.isAsked() {
		return admission, err
	}
	mode := engines.ParametersPath("quiesce", "mode")
	if b.parameters.Stops() {
		admission.Facts = labels.Merge(admission.Facts, labels.Set{policy.FactStops: "true"})
	}
	if b.parameters.Stops() && supplied.Quiesce != nil {
		admission.Rights = append(admission.Rights, engines.Right{Field: mode, ResourceAttributes: authorizationv1.ResourceAttributes{
			Verb: "update", Group: appsv1alpha1.GroupName, Resource: "applicationinstances",
			Namespace: request.Operation.Namespace, Name: request.Operation.Spec.TargetRef.Name,
		}})
	}
	// Anything but a file-system backup may pass before the Backup starts, and the controller looks again.
	switch refused, err := b.plan(ctx, request.Reader); {
	case err != nil:
		admission.Warnings = append(admission.Warnings, oneline.Of(fmt.Sprintf("quiesce: can't tell whether it would work: %v", err), 512))
	case refused != nil && refused.Reason == reasonNeedsPods:
		admission.Errors = append(admission.Errors, field.Forbidden(mode, refused.Message))
	case refused != nil:
		admission.Warnings = append(admission.Warnings, oneline.Of("quiesce: as things stand, the Backup would fail: "+refused.Message, 512))
	}
	return admission, nil
}

// planAhead is plan for a Backup that may have to wait for its turn. Pods that another Backup has paused will be ready by then.
func (b *backup) planAhead(ctx context.Context) (*engines.Result, error) {
	refused, err := b.plan(ctx, b.run.Client)
	if !b.lacksPod {
		return refused, err
	}
	if turn, err := b.readTurn(ctx); turn == nil {
		return refused, err
	}
	b.Consistency, b.Remarks = opsv1alpha1.ConsistencyHooks, nil
	return nil, nil
}

// plan decides how the application would be paused now, or returns why it can't be. It only reads.
func (b *backup) plan(ctx context.Context, reader client.Reader) (*engines.Result, error) {
	target := b.run.Target
	b.attempt, b.Consistency = attempt{}, opsv1alpha1.ConsistencyCrash
	if target.Spec.Release != nil {
		b.Release = target.Spec.Release.Name
	}
	switch {
	case b.parameters.Stops():
		return b.planStop(ctx, reader)
	case target.Spec.Stopped:
		return b.planForStopped(ctx, reader)
	case b.parameters.isDeclined():
		return nil, nil
	}
	return b.planHooks(ctx, reader)
}

// pauses reports whether the plan has anything to pause.
func (b *backup) pauses() bool {
	return b.parameters.Stops() || b.Consistency == opsv1alpha1.ConsistencyHooks
}

func (b *backup) planStop(ctx context.Context, reader client.Reader) (*engines.Result, error) {
	target := b.run.Target
	namespace, err := claims.Read(ctx, reader, b.run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	if engine, mayNeedPods := b.engine.(PodReader); mayNeedPods {
		if why := engine.NeedsPods(namespace, target); why != "" {
			return refuse(reasonNeedsPods, "%s, which needs the Pods that mode Stop stops; use mode Hooks, or back up by snapshot", why), nil
		}
	}
	b.Consistency, b.Claims = opsv1alpha1.ConsistencyStopped, namespace.Application(target).Claims
	for _, claim := range b.Claims {
		if user := standstill.OtherUser(namespace, target, claim); user != "" {
			return refuse(claims.ReasonClaimInUse, "%s uses claim %s, and a Backup can't stop it: it is a bare Pod, an operator's, "+
				"or not instance %s's; remove it, or use mode Hooks", user, claim, target.Name), nil
		}
	}
	b.Workloads = standstill.Stoppable(namespace, target)
	// They are started in this order, the StatefulSets before the Deployments.
	slices.Reverse(b.Workloads)
	return standstill.CheckRestart(ctx, reader, namespace, target)
}

// planForStopped goes by the Pods, since spec.stopped leaves running what it can't stop.
func (b *backup) planForStopped(ctx context.Context, reader client.Reader) (*engines.Result, error) {
	namespace, err := claims.Read(ctx, reader, b.run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	for _, claim := range namespace.Application(b.run.Target).Claims {
		switch users := namespace.Users(claim); {
		case len(users) == 0:
		case b.parameters.isDeclined():
			return nil, nil
		default:
			return b.planHooks(ctx, reader)
		}
	}
	b.Consistency = opsv1alpha1.ConsistencyStopped
	return nil, nil
}

func (b *backup) planHooks(ctx context.Context, reader client.Reader) (*engines.Result, error) {
	target := b.run.Target
	found, err := hooks.Find(ctx, reader, target)
	switch {
	case err != nil:
		return nil, err
	case len(found.BeforeBackup) == 0 && b.parameters.isAsked():
		return refuse(reasonNoHooks,
			"no CatalogEntry gives the chart of instance %s beforeBackup hooks; set quiesce.mode to Stop", target.Name), nil
	case len(found.BeforeBackup) == 0:
		return nil, nil
	}
	namespace, err := claims.Read(ctx, reader, b.run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	pods, err := hooks.PodsIn(ctx, reader, namespace, target)
	if err != nil {
		return nil, err
	}
	// An application that could be paused and not resumed is left alone.
	if hook := pods.Lacks(slices.Concat(found.BeforeBackup, found.AfterBackup)); hook != nil {
		b.lacksPod = true
		lack := fmt.Sprintf("hook %s %s", hook.Name, hooks.DescribeLack(*hook))
		if b.parameters.isAsked() {
			return refuse(hooks.ReasonFailed, "%s; back up again when one is, or set quiesce.mode to Stop", lack), nil
		}
		b.remarkUnpaused(lack)
		return nil, nil
	}
	// Nothing can end a command, so one that is at work when the pause runs out is waited for.
	for i, hook := range found.BeforeBackup {
		found.BeforeBackup[i].Timeout = appsv1alpha1.Duration(min(hooks.Timeout(hook), b.parameters.timeout()).String())
	}
	b.Consistency, b.Workloads = opsv1alpha1.ConsistencyHooks, standstill.Stoppable(namespace, target)
	b.Before = hooks.Sequence{Occasion: hooks.BeforeBackup, Hooks: found.BeforeBackup}
	b.After = hooks.Sequence{Occasion: hooks.AfterBackup, Hooks: found.AfterBackup}
	b.Before.Round, b.After.Round = b.Withdrawals, b.Withdrawals
	return nil, nil
}

func (b *backup) remarkUnpaused(why string) {
	b.Remarks = append(b.Remarks, "its consistency is Crash, because "+why)
}
