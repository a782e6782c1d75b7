package operation

import (
	"cmp"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	fleetUpgrade  = `{spec: {operation: {type: Upgrade, parameters: {"targetVersion":"1.1.0"}}}}`
	fleetApproved = `{spec: {approvals: {decision: Approved, approvedBy: boss}}}`
	needsApproval = `{namespacePolicies: [{name: all, allowedOperationTemplates: ["*"], requireApproval: ["*"]}]}`
)

// addFleet adds bob's FleetOperation of Backups, in its second run, with the grants that he got as he wrote it. He has left since.
func (r *rig) addFleet(documents ...string) *opsv1alpha1.FleetOperation {
	r.t.Helper()
	const nightly = `{metadata: {name: nightly, uid: fleet-uid}, spec: {operation: {type: Backup}, stages: [{name: canary}]},
		status: {phase: Running, run: {number: 2, startedAt: "2026-01-01T00:00:00Z"}, requestedBy: {username: bob}}}`
	source := admissiontest.Parse[opsv1alpha1.FleetOperation](r.t, append([]string{nightly}, documents...)...)
	decision, err := r.pipeline.AdmitFleetWork(r.t.Context(), &source.Spec, &user.DefaultInfo{Name: "bob"}, false)
	if err != nil {
		r.t.Fatal(err)
	}
	source.Status.Grants, r.Denied = decision.Grants, append(r.Denied, "bob")
	r.Add(source)
	return source
}

// send passes a write through the whole plugin.
func (r *rig) send(write admissiontest.Write) string {
	return write.Send(RememberSent(r.t.Context(), write.Attributes()), r.pipeline.Plugin())
}

// addFleetOperation stores the Operation that the controller creates for app.
func (r *rig) addFleetOperation(source *opsv1alpha1.FleetOperation) *opsv1alpha1.Operation {
	r.t.Helper()
	op := fleet.OperationFor(source, r.app, "canary")
	admissiontest.Want(r.t, r.send(admissiontest.Write{Caller: "controller", Object: op}), "admitted")
	op.UID, op.Status.Phase = "parent-uid", opsv1alpha1.PhasePending
	r.Add(op)
	return op
}

func approverOf(op *opsv1alpha1.Operation) string {
	return ptr.Deref(op.Spec.Approvals, opsv1alpha1.Approvals{}).ApprovedBy
}

func TestFleetsOperationIsAdmittedOnItsGrants(t *testing.T) {
	type operation = *opsv1alpha1.Operation
	for name, c := range map[string]struct {
		fleet, caller, want string
		arrange             func(*rig, operation)
		check               func(*rig, operation)
	}{
		"a Backup, though the target declares another engine": {want: "admitted", check: func(r *rig, op operation) {
			admitted := op.Status.Admitted
			wantEqual(r.t, "template and requester", op.Spec.Template+" "+op.Status.RequestedBy.Username, "backup.velero bob")
			wantEqual(r.t, "parameters", string(admitted.Parameters.Raw), `{"scope":"Application"}`)
			wantEqual(r.t, "fleet", admitted.Fleet, &opsv1alpha1.AdmittedFleet{Name: "nightly", UID: "fleet-uid"})
			wantEqual(r.t, "whole namespace, or retained", admitted.WholeNamespace || admitted.Retained, false)
		}},
		"a scope that is given": {fleet: `{spec: {operation: {parameters: {"scope":"Namespace"}}}}`, want: "admitted",
			check: func(r *rig, op operation) { wantEqual(r.t, "whole namespace", op.Status.Admitted.WholeNamespace, true) }},
		"a retention": {fleet: `{spec: {retention: {daily: 7}}}`, want: "admitted",
			check: func(r *rig, op operation) { wantEqual(r.t, "retained", op.Status.Admitted.Retained, true) }},
		"an approval": {fleet: `{spec: {ignoreWindows: true, approvals: {decision: Approved, approvedBy: boss}}}`, want: "admitted",
			check: func(r *rig, op operation) {
				wantEqual(r.t, "the approver", approverOf(op), "boss")
				wantEqual(r.t, "ignoreWindows", op.Status.Admitted.Fleet.IgnoreWindows, true)
			}},
		"the namespace wants approval": {arrange: func(r *rig, _ operation) { r.addCluster(needsApproval) }, want: "admitted",
			check: func(r *rig, op operation) { wantEqual(r.t, "waits", op.ApprovalRequired() && !isApproved(op), true) }},
		"the namespace allows nothing": {
			arrange: func(r *rig, _ operation) { r.addCluster(`{namespacePolicies: [{name: none}]}`) }, want: "403 TemplateNotAllowed",
		},
		"an Upgrade that the target doesn't declare": {
			fleet: fleetUpgrade, arrange: func(r *rig, _ operation) { r.app.Annotations = nil }, want: "403 CapabilityMissing",
		},
		"an Upgrade whose target wants guards": {fleet: fleetUpgrade, want: "admitted", arrange: func(r *rig, _ operation) {
			r.app.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{OnFailure: appsv1alpha1.OnFailureRollbackAndRestore}
		}},
		"backupFirst where no engine is declared": {
			fleet:   `{spec: {operation: {type: Upgrade, parameters: {"backupFirst":true,"targetVersion":"1.1.0"}}}}`,
			arrange: func(r *rig, _ operation) { delete(r.app.Annotations, "ops.vworkspace.io/backup") }, want: "admitted",
			check: func(r *rig, op operation) {
				wantEqual(r.t, "engine", op.Status.Admitted.Facts[engines.FactChildEngine], "velero")
			},
		},
		"a right that the grants lack": {want: "403 RequesterRightMissing|bob", arrange: func(r *rig, _ operation) {
			r.Objects[len(r.Objects)-1].(*opsv1alpha1.FleetOperation).Status.Grants[0].Name = "backup.snapshot"
		}},

		"from a tenant":               {caller: "ann", want: "403 NotDelegate"},
		"from a namespace's delegate": {arrange: func(r *rig, _ operation) { r.Tenants = []string{"controller"} }, want: "403 NotDelegate"},

		"no such FleetOperation": {
			arrange: func(_ *rig, op operation) { op.Labels[opsv1alpha1.FleetOperationLabel] = "other" }, want: "409 FleetOutdated",
		},
		"a finished run":   {fleet: `{status: {phase: Succeeded}}`, want: "409 FleetOutdated|no run"},
		"cancelled":        {fleet: `{spec: {cancel: true}}`, want: "409 FleetOutdated|called off"},
		"denied":           {fleet: `{spec: {approvals: {decision: Denied}}}`, want: "409 FleetOutdated|called off"},
		"suspended":        {fleet: `{spec: {suspend: true}}`, want: "409 FleetOutdated|suspended"},
		"not yet approved": {fleet: `{spec: {ignoreWindows: true}}`, want: "409 FleetOutdated|approval"},
		"not selected":     {fleet: `{spec: {selector: {catalogId: other}}}`, want: "409 FleetOutdated|select"},
		"an unknown stage": {fleet: `{spec: {stages: [{name: other}]}}`, want: "409 FleetOutdated"},
		"another name":     {arrange: func(_ *rig, op operation) { op.Name = "again" }, want: "409 FleetOutdated"},
		"an earlier spec":  {arrange: func(_ *rig, op operation) { op.Spec.Timeout = "1m" }, want: "409 FleetOutdated"},
		"an earlier run": {
			arrange: func(_ *rig, op operation) { op.Annotations[opsv1alpha1.FleetRunAnnotation] = "1" }, want: "409 FleetOutdated",
		},
		"a target too young": {
			arrange: func(r *rig, _ operation) { r.app.CreationTimestamp.Time = time.Unix(2e9, 0) }, want: "409 FleetOutdated",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			op := fleet.OperationFor(r.addFleet(c.fleet), r.app, "canary")
			if c.arrange != nil {
				c.arrange(r, op)
			}
			admissiontest.Want(t, r.send(admissiontest.Write{Caller: cmp.Or(c.caller, "controller"), Object: op}), c.want)
			if c.check != nil && !t.Failed() {
				c.check(r, op)
			}
		})
	}
}

func TestChildOfAFleetsOperation(t *testing.T) {
	type source = *opsv1alpha1.FleetOperation
	for name, c := range map[string]struct {
		caller, want string
		arrange      func(*rig, source)
		isMarked     bool
	}{
		"from the controller": {want: "admitted", isMarked: true},
		"from a workflow":     {caller: workflow, want: "admitted"},
		"the workflow's own right": {
			caller: workflow, arrange: func(r *rig, _ source) { r.Denied = []string{workflow} }, want: "403 RightMissing",
		},
		"from a namespace's delegate": {arrange: func(r *rig, _ source) { r.Tenants = []string{"controller"} }, want: "403 NotDelegate"},
		"the grants are another's": {
			arrange: func(_ *rig, f source) { f.Status.RequestedBy.Username = "eve" }, want: "403 RequesterRightMissing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			source := r.addFleet(fleetUpgrade)
			parent := r.addFleetOperation(source)
			parent.Status.Phase, parent.Status.ServiceAccountName = opsv1alpha1.PhaseRunning, "steps"
			if c.arrange != nil {
				c.arrange(r, source)
			}
			child := r.operation(`{metadata: {` + childOfParent + `}}`)
			admissiontest.Want(t, r.send(admissiontest.Write{Caller: cmp.Or(c.caller, "controller"), Object: child}), c.want)
			wantEqual(t, "marked", child.Status.Admitted != nil && child.Status.Admitted.Fleet != nil, c.isMarked)
		})
	}
}

// recordUpgrade makes app what an Upgrade leaves of it: at revision 2, with the inputs of revision 1 kept.
func (r *rig) recordUpgrade(upgrade *opsv1alpha1.Operation) {
	before := policy.InputsOf(r.app.DeepCopy())
	r.pipeline.Host = fake.NewClientBuilder().WithObjects(revisions.Record(r.app, before)).Build()
	r.app.Spec.Chart.Version = "1.1.0"
	r.app.Status.Revisions = []appsv1alpha1.Revision{
		{Number: 1, Version: "1.0.0", Digest: policy.InputsDigest(before)},
		{Number: 2, Version: "1.1.0", Digest: policy.InputsDigest(policy.InputsOf(r.app)), Operation: upgrade.Name},
	}
}

func TestRollbackAfterASoak(t *testing.T) {
	type operation = *opsv1alpha1.Operation
	const admitted = "warned|doesn't roll data back"
	for name, c := range map[string]struct {
		revision int64
		arrange  func(r *rig, upgrade operation)
		want     string
	}{
		"due": {want: admitted},
		"the target has withdrawn its capability": {arrange: func(r *rig, _ operation) { r.app.Annotations = nil }, want: admitted},
		"the catalog has moved on": {want: admitted, arrange: func(r *rig, _ operation) {
			r.Add(admissiontest.Parse[appsv1alpha1.CatalogEntry](r.t,
				`{metadata: {name: app}, spec: {chart: {url: "https://charts.example", name: app}, versions: {minimum: 1.1.0}}}`))
		}},
		"the soak has not failed": {
			arrange: func(_ *rig, upgrade operation) { delete(upgrade.Annotations, opsv1alpha1.SoakFailedAnnotation) },
			want:    "409 FleetOutdated",
		},
		"of another target": {
			arrange: func(_ *rig, upgrade operation) { upgrade.Status.Admitted.TargetUID = "old" }, want: "409 FleetOutdated",
		},
		"to the Upgrade's own":  {revision: 2, want: "409 FleetOutdated|from before"},
		"of an Upgrade unknown": {arrange: func(_ *rig, upgrade operation) { upgrade.Name = "other" }, want: "409 FleetOutdated"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			source := r.addFleet(fleetUpgrade, fleetApproved)
			upgrade := r.addFleetOperation(source)
			upgrade.Status.Phase, upgrade.Annotations[opsv1alpha1.SoakFailedAnnotation] = opsv1alpha1.PhaseSucceeded, "It is down."
			r.recordUpgrade(upgrade)
			// Neither a pause nor an edit that has cleared the approval stands in its way.
			source.Spec.Suspend, source.Spec.Approvals, source.Status.Phase = true, nil, opsv1alpha1.FleetHalted
			rollback := fleet.RollbackFor(source, upgrade, cmp.Or(c.revision, 1))
			if c.arrange != nil {
				c.arrange(r, upgrade)
			}
			admissiontest.Want(t, r.send(admissiontest.Write{Caller: "controller", Object: rollback}), c.want)
			if c.want == admitted && !t.Failed() {
				wantEqual(t, "the approver", approverOf(rollback), "boss")
				wantEqual(t, "ignoreWindows", rollback.Status.Admitted.Fleet.IgnoreWindows, true)
			}
		})
	}
}

func TestFleetsApprovalIsPassedOn(t *testing.T) {
	type source = *opsv1alpha1.FleetOperation
	const refused = "403 RightMissing|approve"
	for name, c := range map[string]struct {
		caller, want string
		arrange      func(*rig, source)
	}{
		"by the controller":         {want: "admitted"},
		"by anyone else":            {caller: "ann", want: refused},
		"by a namespace's delegate": {arrange: func(r *rig, _ source) { r.Tenants = []string{"controller"} }, want: refused},
		"none was given":            {arrange: func(_ *rig, f source) { f.Spec.Approvals = nil }, want: refused},
		"it is of other work":       {arrange: func(_ *rig, f source) { f.Spec.Operation.Parameters = nil }, want: refused},
		"it is of another template": {arrange: func(_ *rig, f source) { f.Spec.Operation.Template = "careful" }, want: refused},
		"it is of other instances":  {arrange: func(_ *rig, f source) { f.Spec.Selector.CatalogID = "other" }, want: refused},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.addCluster(needsApproval)
			source := r.addFleet(fleetUpgrade)
			old := r.addFleetOperation(source)
			source.Spec.Approvals = &opsv1alpha1.Approvals{Decision: opsv1alpha1.DecisionApproved, ApprovedBy: "boss"}
			if r.Denied = []string{"controller approve", "ann approve"}; c.arrange != nil {
				c.arrange(r, source)
			}
			op := old.DeepCopy()
			op.Spec.Approvals = &opsv1alpha1.Approvals{Decision: opsv1alpha1.DecisionApproved}
			admissiontest.Want(t, r.send(admissiontest.Write{Caller: cmp.Or(c.caller, "controller"), Object: op, Old: old}), c.want)
			wantEqual(t, "approved by boss", approverOf(op) == "boss", c.want == "admitted")
		})
	}
}

func TestOnlyThePlatformTouchesAFleetsOperation(t *testing.T) {
	type operation = *opsv1alpha1.Operation
	annotate := func(key string) func(operation) { return func(op operation) { op.Annotations[key] = "9" } }
	deny := func(op operation) { op.Spec.Approvals = &opsv1alpha1.Approvals{Decision: opsv1alpha1.DecisionDenied} }
	cancel := func(op operation) { op.Spec.Cancel = new(true) }
	const refused = "403 RightMissing|at the cluster scope|FleetOperation nightly"
	for name, c := range map[string]struct {
		// change is nil for a deletion.
		change                                  func(operation)
		caller, want                            string
		awaitsApproval, hasEnded, isTerminating bool
	}{
		"a tenant cancels":               {change: cancel, want: refused},
		"a tenant sets a TTL":            {change: func(op operation) { op.Spec.TTLSecondsAfterFinished = new(int32(0)) }, want: refused},
		"a tenant labels it":             {change: func(op operation) { op.Labels["velero.io/restore-name"] = "x" }, want: refused},
		"a tenant denies":                {change: deny, want: refused},
		"a tenant denies what waits":     {change: deny, awaitsApproval: true, want: "admitted"},
		"a tenant deletes":               {hasEnded: true, want: refused},
		"an operator cancels":            {caller: "eve", change: cancel, want: "admitted"},
		"an operator deletes":            {caller: "eve", hasEnded: true, want: "admitted"},
		"an operator fails the soak":     {caller: "eve", change: annotate(opsv1alpha1.SoakFailedAnnotation), want: "403 NotDelegate"},
		"the controller fails the soak":  {caller: "controller", change: annotate(opsv1alpha1.SoakFailedAnnotation), want: "admitted"},
		"the controller changes the run": {caller: "controller", change: annotate(opsv1alpha1.FleetRunAnnotation), want: "422|fleet-run"},
		"a deletion during the run":      {caller: "controller", want: "403 NeededByRun"},
		"the namespace is being deleted": {caller: "eve", isTerminating: true, want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			source := r.addFleet()
			old := r.addFleetOperation(source)
			r.Tenants, old.Status.Admitted.RequiresApproval = []string{"ann"}, c.awaitsApproval
			if c.hasEnded {
				source.Status.Phase = opsv1alpha1.FleetSucceeded
			}
			if r.FreezeCache(); c.isTerminating {
				r.StoredNamespace().DeletionTimestamp = new(metav1.Now())
			}
			write := admissiontest.Write{Caller: c.caller, Old: old}
			if c.change != nil {
				op := old.DeepCopy()
				c.change(op)
				write.Object = op
			}
			admissiontest.Want(t, r.send(write), c.want)
		})
	}
}

func TestNoOtherOperationPassesForAFleets(t *testing.T) {
	const reserved = `name: nightly-run3-0123456789ab`
	for name, c := range map[string]struct{ metadata, caller, want string }{
		"a reserved name":         {metadata: reserved, want: "403 NotDelegate|choose another"},
		"a child with such a one": {metadata: reserved + "," + childOfParent, caller: "controller", want: "admitted"},
		"a workflow's child":      {metadata: reserved + "," + childOfParent, caller: workflow, want: "403 NotDelegate|choose another"},
		"an annotation":           {metadata: `annotations: {ops.vworkspace.io/soak-failed: ""}`, want: "403 NotDelegate|soak-failed"},
		"an import": {
			metadata: `labels: {ops.vworkspace.io/fleet-operation: fleet-uid},
				annotations: {ops.vworkspace.io/imported: "2026-01-01T00:00:00Z"}`,
			want: "403 NotDelegate|imported",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			withParent()(r)
			op := r.operation(`{metadata: {` + c.metadata + `}, spec: {engine: snapshot}, status: {phase: Succeeded}}`)
			admissiontest.Want(t, r.send(admissiontest.Write{Caller: c.caller, Object: op}), c.want)
		})
	}
}
