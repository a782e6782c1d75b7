// Package workflow is the engine that runs an Argo WorkflowTemplate.
package workflow

import (
	"context"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const outputWorkflowName = "workflowName"

const (
	reasonTemplateNotFound = "WorkflowTemplateNotFound"
	reasonRefused          = "WorkflowRefused"
	reasonPending          = "WorkflowPending"
	reasonRunning          = "WorkflowRunning"
	reasonSuspended        = "WorkflowSuspended"
	reasonStopping         = "WorkflowStopping"
	reasonStopped          = "WorkflowStopped"
	reasonSucceeded        = "WorkflowSucceeded"
	reasonFailed           = "WorkflowFailed"
)

// Engine is the workflow engine.
type Engine struct{}

// Name implements engines.Engine.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineWorkflow
}

// Templates implements engines.Engine.
func (Engine) Templates() []engines.Template {
	return []engines.Template{
		builtIn("migration.workflow", opsv1alpha1.TypeMigration, "Runs an Argo WorkflowTemplate that changes the application's data, apart from other such work."),
		builtIn("runbook.workflow", opsv1alpha1.TypeRunbook, "Runs an Argo WorkflowTemplate beside whatever else is running."),
	}
}

func builtIn(name string, operationType opsv1alpha1.OperationType, description string) engines.Template {
	return engines.Template{
		Name:        name,
		Type:        operationType,
		Description: description,
		Timeout:     "2h",
		Schema:      parameterSchema,
		Aliases:     map[string]string{"workflowTemplate": "template", "workflowTemplateParameters": "arguments"},
		Refused: map[string]string{
			argumentTargetName:      suppliedReason,
			argumentTargetNamespace: suppliedReason,
			argumentOperationUID:    suppliedReason,
			"serviceAccountName":    "the WorkflowTemplate names the account",
			"entrypoint":            "the WorkflowTemplate names the entrypoint",
		},
		Outputs:  map[string]string{outputWorkflowName: "The name of the Workflow."},
		Validate: engines.Typed(validate),
	}
}

// APIs implements engines.Engine.
func (Engine) APIs() []engines.API {
	return []engines.API{{GroupVersionKind: workflowKind, Watch: true}, {GroupVersionKind: templateKind}}
}

// SafeToRepeat implements engines.Engine. A Workflow that is gone may have run.
func (Engine) SafeToRepeat() bool {
	return false
}

// Admit implements engines.Engine. Argo or the template may yet be installed, so their
// absence refuses nothing: Prepare checks the arguments again.
func (Engine) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var chosen, p parameters
	if err := errors.Join(request.SuppliedParameters(&chosen), request.Parameters(&p)); err != nil {
		return engines.Admission{}, fmt.Errorf("decoding the parameters: %w", err)
	}
	admission := engines.Admission{Warnings: podrun.DeadlineWarnings(request, engines.ParametersPath("timeoutSeconds"), p.TimeoutSeconds)}
	// Either parameter chooses a ClusterWorkflowTemplate, even if the other is fixed.
	if p.ClusterScope && (chosen.ClusterScope || chosen.Template != "") {
		admission.Rights = []engines.Right{{
			Field: engines.ParametersPath("clusterScope"),
			ResourceAttributes: authorizationv1.ResourceAttributes{
				Namespace: request.Operation.Namespace, Verb: "use", Group: argoVersion.Group, Resource: "clusterworkflowtemplates", Name: p.Template,
			},
		}}
	}

	template, err := readTemplate(ctx, request.Reader, request.Operation.Namespace, p)
	switch {
	case meta.IsNoMatchError(err):
	case apierrors.IsNotFound(err):
		admission.Warnings = append(admission.Warnings, fmt.Sprintf("%s: %s does not exist; the Operation fails unless it does by the time that it starts",
			engines.ParametersPath("template"), p.title()))
	case err != nil:
		return engines.Admission{}, err
	default:
		_, admission.Errors = template.bind(request.Operation, p)
	}
	return admission, nil
}

// Cleanup implements engines.Engine. The Operation owns its Workflow, so there is nothing to do.
func (Engine) Cleanup(context.Context, engines.Run) (engines.Result, error) {
	return engines.Report(engines.Succeeded, "CleanedUp", "The Workflow is deleted with its Operation"), nil
}
