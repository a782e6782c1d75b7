package operation

import (
	"cmp"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	childOfParent  = `labels: {ops.vworkspace.io/parent-operation: parent-uid}`
	tickOfSchedule = `labels: {ops.vworkspace.io/schedule: schedule-uid},
		annotations: {ops.vworkspace.io/scheduled-at: "2026-01-02T02:00:00Z"}`
	workflow       = "system:serviceaccount:team:steps"
	withCredential = `{status: {requestedBy: {extra: {iam.gke.io/user-assertion: [opaque]}}}}`
)

// withParent adds bob's running Runbook, which boss has approved.
func withParent(documents ...string) func(*rig) {
	const parent = `{metadata: {name: parent, uid: parent-uid}, spec: {type: Runbook, approvals: {decision: Approved, approvedBy: boss}},
		status: {phase: Running, serviceAccountName: steps, requestedBy: {username: bob}, admitted: {targetUID: app-uid}}}`
	return func(r *rig) { r.Add(r.operation(append([]string{parent}, documents...)...)) }
}

// withSchedule adds bob's schedule of Backups.
func withSchedule(documents ...string) func(*rig) {
	const schedule = `{metadata: {name: nightly, uid: schedule-uid}, spec: {operation: {type: Backup, targetRef: {name: app}}},
		status: {lastScheduleTime: "2026-01-01T02:00:00Z", requestedBy: {username: bob}}}`
	return func(r *rig) {
		r.Add(admissiontest.Parse[opsv1alpha1.OperationSchedule](r.t, append([]string{schedule}, documents...)...))
	}
}

func approvedBy(approver string) func(*rig, Decision) {
	return func(r *rig, d Decision) {
		wantEqual(r.t, "the approver", ptr.Deref(d.Spec.Approvals, opsv1alpha1.Approvals{}).ApprovedBy, approver)
	}
}

func TestTheCallerIsTheRequester(t *testing.T) {
	runCases(t, map[string]stageCase{"ann": {want: "admitted", check: func(r *rig, d Decision) {
		wantEqual(r.t, "the requester", d.Requester, &opsv1alpha1.Requester{Username: "ann"})
	}}})
}

func TestChildActsForItsParentsRequester(t *testing.T) {
	cases := map[string]stageCase{
		"from the controller": {caller: "controller", spec: upgrade, want: "admitted", check: func(r *rig, d Decision) {
			asked("controller delegate operations", "bob create operations/upgrade upgrade.helm")(r, d)
			approvedBy("boss")(r, d)
			wantEqual(r.t, "requester and owner", d.Requester.Username+" "+d.Owner.Name, "bob parent")
		}},
		"a workflow's Backup":   {caller: workflow, want: "admitted", check: approvedBy("boss")},
		"a workflow's Upgrade":  {caller: workflow, spec: upgrade, want: "admitted", check: approvedBy("")},
		"the workflow's right":  {caller: workflow, denied: []string{workflow}, want: "403 RightMissing|:steps"},
		"the requester's right": {caller: workflow, denied: []string{"bob"}, want: "403 RequesterRightMissing|bob"},
		"a lapsed credential": {
			arrange: withParent(withCredential), caller: "controller", denied: []string{"bob"}, want: "403 RequesterLapsed",
		},
		"from the requester": {caller: "bob", want: "403 NotDelegate|own ServiceAccount"},
		"from the shared runner": {
			arrange: withParent(`{status: {serviceAccountName: vworkspace-operation-runner}}`),
			caller:  "system:serviceaccount:team:vworkspace-operation-runner", want: "403 NotDelegate",
		},
		"a pending parent":  {arrange: withParent(`{status: {phase: Pending}}`), caller: "controller", want: "403 ParentNotRunning"},
		"a finished parent": {arrange: withParent(`{status: {phase: Failed}}`), caller: "controller", want: "403 ParentNotRunning"},
		"a parent that is being stopped and deleted": {
			arrange: withParent(`{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, spec: {cancel: true}}`), caller: "controller",
			want: "admitted",
		},
		"another target": {
			arrange: withParent(`{status: {admitted: {targetUID: other}}}`), caller: "controller", want: "403 ParentTargetDiffers",
		},
	}
	for name, c := range cases {
		if c.metadata = childOfParent; c.arrange == nil {
			c.arrange = withParent()
		}
		cases[name] = c
	}
	runCases(t, cases)
}

func TestTickActsForItsSchedulesRequester(t *testing.T) {
	cases := map[string]stageCase{
		"due": {want: "admitted", check: func(r *rig, d Decision) {
			asked("controller delegate operations", "bob create operations", "bob create operations/backup backup.snapshot")(r, d)
			wantEqual(r.t, "the requester", d.Requester.Username, "bob")
		}},
		"the authorizer gets the credential": {arrange: withSchedule(withCredential), want: "admitted", check: func(r *rig, _ Decision) {
			wantEqual(r.t, "extra", r.LastUser.GetExtra(), map[string][]string{"iam.gke.io/user-assertion": {"opaque"}})
		}},
		"a lost right":        {denied: []string{"bob"}, want: "403 RequesterRightMissing|a scheduled Operation needs"},
		"a lapsed credential": {arrange: withSchedule(withCredential), denied: []string{"bob"}, want: "403 RequesterLapsed|may have expired"},
		"from the requester":  {caller: "bob", want: "403 NotDelegate|only from the controller"},
		"no schedule":         {arrange: withSchedule(`{metadata: {uid: other}}`), want: "403 ScheduleNotFound"},
		"run already":         {arrange: withSchedule(`{status: {lastScheduleTime: "2026-01-02T02:00:00Z"}}`), want: "409 TickOutdated"},
		"suspended":           {arrange: withSchedule(`{spec: {suspend: true}}`), want: "409 TickOutdated"},
		"an earlier spec":     {spec: upgrade, want: "409 TickOutdated"},
		"an earlier engine":   {spec: `engine: snapshot`, want: "409 TickOutdated"},
		"a child too": {
			metadata: `labels: {ops.vworkspace.io/schedule: schedule-uid, ops.vworkspace.io/parent-operation: parent-uid}`, want: "403 NotDelegate",
		},
	}
	for name, c := range cases {
		c.metadata, c.caller = cmp.Or(c.metadata, tickOfSchedule), cmp.Or(c.caller, "controller")
		if c.arrange == nil {
			c.arrange = withSchedule()
		}
		cases[name] = c
	}
	runCases(t, cases)
}

func TestWebhookChangesADelegatedOperation(t *testing.T) {
	addTTL := func(op *opsv1alpha1.Operation) { op.Spec.TTLSecondsAfterFinished = new(int32(60)) }
	for name, c := range map[string]struct {
		metadata, spec string
		webhook        func(*opsv1alpha1.Operation)
		want           string
	}{
		"a tick's TTL":  {metadata: tickOfSchedule, webhook: addTTL, want: "admitted"},
		"a child's TTL": {metadata: childOfParent, webhook: addTTL, want: "admitted"},
		"a TTL that the child had": {
			metadata: childOfParent, spec: `ttlSecondsAfterFinished: 1`, webhook: addTTL, want: "403 RequesterRightMissing",
		},
		"an outdated tick": {metadata: tickOfSchedule, spec: `timeout: 1m`, webhook: addTTL, want: "409 TickOutdated"},
		"all of a tick's metadata": {metadata: tickOfSchedule, want: "admitted", webhook: func(op *opsv1alpha1.Operation) {
			op.Name, op.Labels, op.Annotations = "other", map[string]string{"team": "a"}, nil
		}},
		"a child's labels": {metadata: childOfParent, want: "admitted", webhook: func(op *opsv1alpha1.Operation) { op.Labels = nil }},
		"the type": {metadata: tickOfSchedule, want: "403 RequesterRightMissing|operations/upgrade", webhook: func(op *opsv1alpha1.Operation) {
			op.Spec.Type = opsv1alpha1.TypeUpgrade
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			withParent()(r)
			withSchedule()(r)
			r.Denied = []string{"bob delete", "bob create operations/upgrade"}
			op := r.operation(`{metadata: {` + c.metadata + `}, spec: {` + c.spec + `}}`)
			write := admissiontest.Write{Caller: "controller", Object: op}
			ctx := RememberSent(t.Context(), write.Attributes())
			c.webhook(op)
			admissiontest.Want(t, write.Send(ctx, r.pipeline.Plugin()), c.want)
			if c.want == "admitted" {
				wantEqual(t, "name and requester", op.Name+" "+op.Status.RequestedBy.Username, "op bob")
			}
		})
	}
}
