// Package operation admits Operations. Pipeline.Admit decides on a new one, whoever asks
// and by whatever route, and Plugin ties that and the rules for later writes to the API.
package operation

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// stages is a new Operation's admission, in order. The first refusal ends it.
var stages = []stage{
	{name: "gate", rule: "namespacegate", run: (*review).checkGate, decidesCapability: true},
	{name: "resolve", rule: "operationdefaults", run: (*review).resolve},
	{name: "identify", run: (*review).identifyRequester}, // Its refusals count under the delegation's rule.
	{name: "authorize", rule: "operationverbs", run: (*review).authorize, decidesCapability: true},
	{name: "policy", rule: "operationtemplate", run: (*review).checkPolicy, decidesCapability: true},
	{name: "restore point", rule: restoreFromRule, run: (*review).checkRestorePoint},
	{name: "parameters", rule: "operationtemplate", run: (*review).checkParameters},
	{name: "retention", rule: "operationtemplate", run: (*review).checkRetention},
	{name: "engine", rule: "operationtemplate", run: (*review).askEngine},
	{name: "approval", rule: "approval", run: (*review).settleApproval},
	{name: "waits", rule: "waitwarnings", run: (*review).warnOfWaits},
}

type stage struct {
	name string
	// rule is the label that its refusals have in the metric.
	rule string
	run  func(*review, context.Context) error
	// decidesCapability is set for a stage that needs only a target and a template, and that Capabilities runs.
	decidesCapability bool
}

// Pipeline decides on new Operations. Capabilities needs only its first two fields.
type Pipeline struct {
	Reader  lookup.Reader
	Checker *access.Checker
	Catalog *templates.Catalog
	// Host reads the cluster's other kinds for engines, and Discovery says which of them it serves.
	Host      client.Reader
	Discovery discovery.ServerResourcesInterface
	// ControllerNamespace is the programs' own.
	ControllerNamespace string
	// ClaimSecretFile is read for each approval claim, so it can be replaced without a restart. If empty, none is accepted.
	ClaimSecretFile string
	Clock           clock.PassiveClock
	// Refusals may be nil.
	Refusals *rule.Counter
}

// Request asks whether an Operation may be created.
type Request struct {
	// Operation supplies the metadata and the spec. Admit doesn't change it, and ignores its status.
	Operation *opsv1alpha1.Operation
	// Sent is the Operation before the cluster's webhooks and policies changed it. If nil, they didn't.
	Sent   *opsv1alpha1.Operation
	Caller user.Info
	// Via names the write that asks for the Operation, such as "writing a schedule", if that is not the
	// creation of the Operation itself. The caller then needs the ordinary verb create on operations too.
	Via string
	// NewTarget is the target as it is about to be stored, if the request is a write of that
	// instance, and the Operation is the Restore of its spec.restoreFrom or the Upgrade of its held edit.
	NewTarget *appsv1alpha1.ApplicationInstance
	// Tolerate is for a request that doesn't create the Operation now.
	Tolerate Tolerance
	// WarnOfWaits adds a warning for each thing that the Operation would wait for.
	WarnOfWaits bool
	// Retained is set if the request is the write of a schedule or a FleetOperation that has a retention.
	Retained bool
}

// Tolerance names what may be missing, because the same apply may bring it. Each draws a warning in
// place of a refusal. The checks that depend on it are left out, and rights are still checked.
type Tolerance struct {
	MissingTarget, MissingTemplate bool
	// MissingCapability is a type and engine that the target doesn't declare.
	MissingCapability bool
	// TargetState is a refusal by the engine that holds only as the target is now, such as that no newer version is known.
	TargetState bool
}

// Decision is what the server makes of an Operation that it admits.
type Decision struct {
	// Spec has its engine, template, timeout and approval filled in.
	Spec      opsv1alpha1.OperationSpec
	Requester *opsv1alpha1.Requester
	// Admitted is incomplete if something was missing and tolerated.
	Admitted opsv1alpha1.Admitted
	// Owner is the owner that the server gives the Operation, if any.
	Owner    *metav1.OwnerReference
	Warnings []string
}

// review is the state of one pass through the stages. Each group of fields is set by the stage that is named above it.
type review struct {
	*Pipeline
	Request
	rights   *access.Session
	decision Decision
	// isInquiry is set when nothing is being written, so nothing goes into the audit log.
	isInquiry bool
	// recorded is set only for the writer of a FleetOperation, and collects the rights that they were found to hold.
	recorded *access.Grants

	// gate
	policy *namespacePolicy

	// resolve. Either is nil if it is missing and that is tolerated.
	target   *appsv1alpha1.ApplicationInstance
	template *lookup.Template

	// identify. The delegation is nil, and the mandate empty, if the caller is the requester.
	delegation *delegation
	mandate    mandate
	// answerable are the users who must each hold every right that the Operation needs.
	answerable []user.Info

	// parameters
	engine   engines.Engine
	supplied *runtime.RawExtension

	// engine
	childNeedsApproval bool
}

// Admit decides on a request. A refusal is a *refusal.Error, and any other error an API error.
// It reads the target and the template once, so an edit can't come between two stages.
func (p *Pipeline) Admit(ctx context.Context, request Request) (Decision, error) {
	r := p.newReview(request)
	for _, stage := range stages {
		if err := stage.run(r, ctx); err != nil {
			name := stage.rule
			if name == "" {
				name = r.delegation.rule
			}
			return Decision{}, p.Refusals.Count(name, err)
		}
	}
	return r.decision, nil
}

func (p *Pipeline) newReview(request Request) *review {
	r := &review{Pipeline: p, Request: request, rights: p.Checker.NewSession(), policy: &namespacePolicy{}}
	r.decision.Spec = *request.Operation.Spec.DeepCopy()
	r.Sent = cmp.Or(request.Sent, request.Operation)
	return r
}

// withTemplate returns a review of another Operation by the same users on the same target, one that
// only has a type and a template. It shares what r has read, and the authorizer's answers.
func (r *review) withTemplate(operationType opsv1alpha1.OperationType, template *lookup.Template) *review {
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace()}}
	op.Spec.Type = operationType
	if template != nil {
		op.Spec.Engine, op.Spec.Template = template.Spec.Engine, template.Name
	}
	return &review{
		Pipeline: r.Pipeline, Request: Request{Operation: op, Sent: op, Caller: r.Caller}, decision: Decision{Spec: op.Spec},
		rights: r.rights, answerable: r.answerable, policy: r.policy, target: r.target, template: template, isInquiry: true,
		mandate: mandate{fleet: r.mandate.fleet},
	}
}

func (r *review) namespace() string {
	return r.Operation.Namespace
}

func (r *review) warn(format string, args ...any) {
	r.decision.Warnings = append(r.decision.Warnings, fmt.Sprintf(format, args...))
}

// draft returns the Operation as it has been decided so far.
func (r *review) draft() *opsv1alpha1.Operation {
	sent := r.Operation
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: sent.Namespace, Name: sent.Name, GenerateName: sent.GenerateName, Labels: sent.Labels, Annotations: sent.Annotations,
		},
		Spec:   r.decision.Spec,
		Status: opsv1alpha1.OperationStatus{Phase: opsv1alpha1.PhasePending, RequestedBy: r.decision.Requester, Admitted: &r.decision.Admitted},
	}
}
