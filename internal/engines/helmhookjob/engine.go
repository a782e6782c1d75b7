// Package helmhookjob is the engine that runs one hook Job of an installed Helm release again.
//
// The hook comes from the release's Secret, which a tenant may be able to write. It is
// read as hostile input, and created with the deployer's rights, never the controller's.
package helmhookjob

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/deployer"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/batchjob"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const schema = `
type: object
required: [hookName]
properties:
  hookName:
    type: string
    description: The name of a hook of kind Job, as rendered in the installed release (helm get hooks).
    minLength: 1
    maxLength: 253
  backoffLimit:
    type: integer
    description: How many times a failed hook is run again. Defaults to the hook's own value, or else 0.
    minimum: 0
    maximum: 100
  activeDeadlineSeconds:
    type: integer
    description: The seconds after which the Job fails, retries included. Defaults to the hook's own value.
    minimum: 1
    maximum: 2147483647
`

const (
	reasonReleaseNotFound   = "ReleaseNotFound"
	reasonReleaseUnreadable = "ReleaseUnreadable"
	reasonHookNotFound      = "HookNotFound"
	reasonHookRefused       = "HookRefused"
)

type parameters struct {
	batchjob.Limits
	HookName string `json:"hookName"`
}

// Engine is the helmHookJob engine.
type Engine struct {
	batchjob.Lifecycle
}

// Name implements engines.Engine.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineHelmHookJob
}

// Templates implements engines.Engine.
func (Engine) Templates() []engines.Template {
	return []engines.Template{{
		Name:        "migration.helmHookJob",
		Type:        opsv1alpha1.TypeMigration,
		Description: "Runs one hook Job of the installed Helm release again.",
		Timeout:     "1h",
		Schema:      schema,
		Outputs: map[string]string{
			batchjob.OutputJobName:  "The name of the Job.",
			batchjob.OutputExitCode: "The hook's exit code, if it ended by itself.",
		},
	}}
}

// APIs implements engines.Engine.
func (e Engine) APIs() []engines.API {
	return append(e.Lifecycle.APIs(), engines.API{GroupVersionKind: helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)})
}

// Admit implements engines.Engine. The hook is looked up only when the work starts,
// since an upgrade that comes first may bring it.
func (Engine) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	var p parameters
	if err := request.Parameters(&p); err != nil {
		return engines.Admission{}, fmt.Errorf("decoding the parameters: %w", err)
	}
	admission := engines.Admission{Warnings: p.Warnings(request), Facts: map[string]string{policy.FactNeedsPods: "a Helm hook"}}
	if request.Target.Spec.Mode == appsv1alpha1.ModePlaceholder {
		admission.Errors = field.ErrorList{field.Invalid(field.NewPath("spec", "targetRef", "name"), request.Target.Name,
			"a placeholder has no Helm release, and so no hooks; use the workflow engine")}
	}
	return admission, nil
}

// Prepare implements engines.Engine.
func (Engine) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	if _, err := build(ctx, run); err != nil {
		return podrun.Conclude(err)
	}
	return batchjob.Planned(run), nil
}

// Start implements engines.Engine.
func (Engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	if started, err := batchjob.Started(ctx, run); err != nil || started {
		return batchjob.Planned(run), err
	}
	job, err := build(ctx, run)
	if err != nil {
		return podrun.Conclude(err)
	}
	asDeployer, err := deployer.Client(run.Config, run.Client, job.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	return batchjob.Create(ctx, run, asDeployer, job)
}

// build returns the Job to create.
func build(ctx context.Context, run engines.Run) (*batchv1.Job, error) {
	var p parameters
	if err := run.Parameters(&p); err != nil {
		return nil, fmt.Errorf("decoding the parameters: %w", err)
	}
	installed, err := readRelease(ctx, run.Client, run.Target)
	if err != nil {
		return nil, err
	}
	found, err := installed.hook(p.HookName)
	if err != nil {
		return nil, err
	}
	original, err := found.job()
	if err != nil {
		return nil, err
	}
	return detach(run, original, p.Limits), nil
}
