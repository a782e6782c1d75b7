// Package report serves applicationinstances/report: the state of an instance's Flux objects and workloads.
package report

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type instance = *appsv1alpha1.ApplicationInstance

// reportREST serves the report subresource. It reads as the server, so that callers need no right on what it reports.
type reportREST struct {
	reader  lookup.Reader
	checker *access.Checker
	host    client.Reader
}

// NewREST returns the report subresource. Host reads the cluster.
func NewREST(reader lookup.Reader, checker *access.Checker, host client.Reader) rest.Storage {
	return &reportREST{reader, checker, host}
}

func (*reportREST) New() runtime.Object { return &appsv1alpha1.ApplicationInstanceReport{} }
func (*reportREST) Destroy()            {}

func (r *reportREST) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	caller, ok := request.UserFrom(ctx)
	if !ok {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	target, err := r.reader.Instance(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	report := &appsv1alpha1.ApplicationInstanceReport{
		ObjectMeta: metav1.ObjectMeta{Name: target.Name, Namespace: target.Namespace, UID: target.UID},
		Health:     cmp.Or(target.Status.Health, appsv1alpha1.HealthUnknown),
	}
	if target.Spec.Mode == appsv1alpha1.ModePlaceholder {
		return report, nil
	}
	mayReadSecrets, err := r.checker.NewSession().Holds(ctx, caller, access.Right{Verb: "list", Namespace: target.Namespace, Resource: "secrets"})
	if err != nil {
		return nil, err
	}
	if err := r.fill(ctx, report, target, mayReadSecrets); err != nil {
		// The server's own lack of a right must not read as the caller's.
		return nil, refusal.Unavailable("the application's objects can't be read", err)
	}
	return report, nil
}

func (r *reportREST) fill(ctx context.Context, report *appsv1alpha1.ApplicationInstanceReport, target instance, mayReadSecrets bool) error {
	objects, err := readFluxObjects(ctx, r.host, target)
	if err != nil {
		return err
	}
	report.FluxObjects = objects.describe(mayReadSecrets)
	// Without a HelmRelease of its own, workloads under the release's name are somebody else's.
	if objects.release == nil {
		return nil
	}
	report.MessagesWithheld = !mayReadSecrets && flux.Confidential(objects.release)
	found, err := workloads.Read(ctx, r.host, target.Namespace, target.Spec.Release.Name)
	if err != nil {
		return fmt.Errorf("reading release %s: %w", target.Spec.Release.Name, err)
	}
	for _, workload := range found {
		row := appsv1alpha1.WorkloadReport{Kind: workload.Kind, Name: workload.Name, Replicas: workload.Wanted, AvailableReplicas: workload.Available}
		if workload.LacksReplicas() || workload.RollingOut {
			row.Cause = workloads.Cause(ctx, r.host, workload, report.MessagesWithheld)
		}
		report.Workloads = append(report.Workloads, row)
	}
	return nil
}
