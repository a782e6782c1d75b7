package workflow

import (
	"cmp"
	"context"
	"fmt"
	"math"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Prepare implements engines.Engine.
func (Engine) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	_, result, err := build(ctx, run)
	if err != nil {
		return podrun.Conclude(err)
	}
	return result, nil
}

// Start implements engines.Engine.
func (Engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	if existing, err := get(ctx, run); err != nil || existing != nil {
		return planned(run), err
	}
	wanted, result, err := build(ctx, run)
	if err != nil {
		return podrun.Conclude(err)
	}
	if stored := run.Operation.Status.ServiceAccountName; stored != "" && stored != result.ServiceAccountName {
		return engines.Report(engines.Failed, reasonRefused, "The template's ServiceAccount changed as the Operation started; create a new Operation"), nil
	}
	err = engines.Create(ctx, run.Client, workflowKind, wanted)
	if apierrors.IsAlreadyExists(err) {
		if existing, err := get(ctx, run); err != nil || existing != nil {
			return result, err
		}
		return engines.Report(engines.Failed, reasonRefused, "Another Workflow is already named %s; create a new Operation", wanted.Name), nil
	}
	if why, refused := podrun.Refusal(err); refused {
		return engines.Report(engines.Failed, reasonRefused, "The cluster refused Workflow %s: %s", wanted.Name, why), nil
	}
	if err != nil {
		return engines.Result{}, fmt.Errorf("creating Workflow %s: %w", wanted.Name, err)
	}
	return result, nil
}

func planned(run engines.Run) engines.Result {
	result := engines.Report(engines.Running, reasonPending, "Waiting for Argo's workflow controller to pick up Workflow %s", run.ObjectName())
	result.EngineRef = podrun.Reference(run, workflowKind.Kind)
	result.LogsRef = podrun.Reference(run, workflowKind.Kind)
	result.Outputs = map[string]string{outputWorkflowName: run.ObjectName()}
	return result
}

// build returns the Workflow to create from the template as it is now, and the report on it.
func build(ctx context.Context, run engines.Run) (*workflow, engines.Result, error) {
	var p parameters
	if err := run.Parameters(&p); err != nil {
		return nil, engines.Result{}, fmt.Errorf("decoding the parameters: %w", err)
	}
	template, err := readTemplate(ctx, run.Client, run.Operation.Namespace, p)
	if apierrors.IsNotFound(err) || p.ClusterScope && meta.IsNoMatchError(err) {
		err = podrun.Fail(reasonTemplateNotFound, "%s does not exist; create it, and then a new Operation", p.title())
	}
	if err != nil {
		return nil, engines.Result{}, err
	}
	bound, errs := template.bind(run.Operation, p)
	if len(errs) > 0 {
		return nil, engines.Result{}, podrun.Fail(reasonRefused, "%v", errs.ToAggregate())
	}

	wanted := &workflow{ObjectMeta: podrun.ObjectMeta(run), Spec: workflowSpec{
		WorkflowTemplateRef:   templateRef{Name: p.Template, ClusterScope: p.ClusterScope},
		Arguments:             arguments{Parameters: bound},
		ActiveDeadlineSeconds: cmp.Or(p.TimeoutSeconds, template.Spec.ActiveDeadlineSeconds, new(podrun.BackstopSeconds(run))),
		TTLStrategy:           template.Spec.TTLStrategy.lengthened(),
	}}
	if id, labelled := template.Labels[instanceLabel]; labelled {
		wanted.Labels[instanceLabel] = id
	}
	// Argo's strict template referencing fails a Workflow that sets either of these, so a
	// template that names its account is left to label its Pods too.
	if template.Spec.ServiceAccountName == "" {
		wanted.Spec.ServiceAccountName = opsv1alpha1.RunnerServiceAccount
		wanted.Spec.PodMetadata = &podMetadata{Labels: podrun.Labels(run)}
	}
	result := planned(run)
	result.ServiceAccountName = template.ownAccount()
	return wanted, result, nil
}

// lengthened returns the Workflow's TTLs, from those of its template. All three are set, since Argo
// would fill a gap from its workflowDefaults, and might then delete the Workflow before its result is read.
func (t *ttlStrategy) lengthened() *ttlStrategy {
	t = cmp.Or(t, &ttlStrategy{})
	atLeast := func(seconds *int32) *int32 {
		return new(max(*cmp.Or(seconds, t.SecondsAfterCompletion, new(int32(math.MaxInt32))), podrun.MinTTLSeconds))
	}
	return &ttlStrategy{atLeast(t.SecondsAfterCompletion), atLeast(t.SecondsAfterSuccess), atLeast(t.SecondsAfterFailure)}
}

// get returns the Operation's Workflow, or nil if there is none.
func get(ctx context.Context, run engines.Run) (*workflow, error) {
	found, err := engines.Get[workflow](ctx, run.Client, workflowKind, client.ObjectKey{Namespace: run.Operation.Namespace, Name: run.ObjectName()})
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || err == nil && !run.Owns(found) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Workflow %s: %w", run.ObjectName(), err)
	}
	return found, nil
}
