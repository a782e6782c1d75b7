// Package job is the engine that runs one command in a Job.
package job

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/batchjob"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

//go:embed schema.yaml
var schema string

// Engine is the job engine.
type Engine struct {
	batchjob.Lifecycle
}

// Name implements engines.Engine.
func (Engine) Name() opsv1alpha1.OperationEngine {
	return opsv1alpha1.EngineJob
}

// Templates implements engines.Engine.
func (Engine) Templates() []engines.Template {
	return []engines.Template{{
		Name:        "runCommand.job",
		Type:        opsv1alpha1.TypeRunCommand,
		Description: "Runs one command in a Pod that meets the restricted Pod Security level.",
		Timeout:     "1h",
		Schema:      schema,
		Aliases:     map[string]string{"timeoutSeconds": "activeDeadlineSeconds"},
		Refused: map[string]string{
			"securityContext": "the Pod always meets the restricted Pod Security level",
			"volumes":         "use mounts",
			"volumeMounts":    "use mounts",
		},
		Outputs: map[string]string{
			batchjob.OutputJobName:  "The name of the Job.",
			batchjob.OutputExitCode: "The command's exit code, if it ended by itself.",
		},
		Validate: engines.Typed(validate),
	}}
}

// Admit implements engines.Engine. A Pod can read any Secret and act as any account of
// its namespace, so the requester must be able to do the same.
func (Engine) Admit(_ context.Context, request engines.Request) (engines.Admission, error) {
	var supplied, merged parameters
	if err := errors.Join(request.SuppliedParameters(&supplied), request.Parameters(&merged)); err != nil {
		return engines.Admission{}, fmt.Errorf("decoding the parameters: %w", err)
	}
	verbs := map[string]string{secrets: "get", serviceAccounts: "impersonate"}
	admission := engines.Admission{Warnings: merged.Warnings(request)}
	asked := sets.New[authorizationv1.ResourceAttributes]()
	for _, ref := range supplied.references() {
		right := authorizationv1.ResourceAttributes{Namespace: request.Operation.Namespace, Verb: verbs[ref.resource], Resource: ref.resource, Name: ref.name}
		if right.Verb != "" && !asked.Has(right) {
			asked.Insert(right)
			admission.Rights = append(admission.Rights, engines.Right{ResourceAttributes: right, Field: ref.field})
		}
	}
	return admission, nil
}

// Prepare implements engines.Engine.
func (Engine) Prepare(_ context.Context, run engines.Run) (engines.Result, error) {
	return batchjob.Planned(run), nil
}

// Start implements engines.Engine.
func (Engine) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	if started, err := batchjob.Started(ctx, run); err != nil || started {
		return batchjob.Planned(run), err
	}
	var p parameters
	if err := run.Parameters(&p); err != nil {
		return engines.Result{}, fmt.Errorf("decoding the parameters: %w", err)
	}
	users, err := podrun.ReadUserRange(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	pod := podSpec(p, users)
	if err := joinClaimUser(ctx, run, &pod, users); err != nil {
		return engines.Result{}, err
	}
	spec := batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: pod}}
	return batchjob.Create(ctx, run, run.Client, batchjob.New(run, spec, p.Limits))
}
