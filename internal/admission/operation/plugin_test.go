package operation

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// stored is ann's Upgrade, as admission left it.
const stored = `{metadata: {generation: 1}, spec: {type: Upgrade, engine: helm, template: upgrade.helm},
	status: {requestedBy: {username: ann}, admitted: {targetUID: app-uid}}}`

func TestCreationIsStamped(t *testing.T) {
	r := newRig(t)
	withParent()(r)
	op := r.operation(`{metadata: {` + childOfParent + `, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: parent-uid}]},
		status: {phase: Succeeded, requestedBy: {username: root}, admitted: {exclusive: true}}}`)
	r.Denied = []string{"bob delete"}
	admissiontest.Want(t, admissiontest.Write{Caller: "controller", Object: op}.Send(t.Context(), r.pipeline.Plugin()), "admitted")
	wantEqual(t, "what is stamped", fmt.Sprintln(op.Spec.Template, op.Status.RequestedBy.Username, op.Status.Admitted.Exclusive,
		op.Status.Phase),
		"backup.snapshot bob false \n")
	wantEqual(t, "owners", op.OwnerReferences,
		[]metav1.OwnerReference{{APIVersion: "ops.vworkspace.io/v1alpha1", Kind: "Operation", Name: "parent", UID: "parent-uid"}})
}

func TestOnlyATrialApplyToleratesAMissingTarget(t *testing.T) {
	for write, want := range map[admissiontest.Write]string{
		{}: "422", {DryRun: true}: "422", {Apply: true}: "422", {Apply: true, DryRun: true}: "warned|doesn't exist yet",
	} {
		r := newRig(t)
		write.Object = r.operation(`{spec: {targetRef: {name: new}}}`)
		admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), want)
	}
}

func TestVerbsOfLaterWrites(t *testing.T) {
	const owned, applied = `ownerReferences: [{uid: u}]`, `annotations: {kubectl.kubernetes.io/last-applied-configuration: x}`
	for name, c := range map[string]struct{ before, after, verbs string }{
		"nothing":                 {},
		"cancel":                  {after: `{metadata: {generation: 2}, spec: {cancel: true}}`, verbs: "cancel"},
		"cancel by kubectl apply": {after: `{metadata: {` + applied + `}, spec: {cancel: true}}`, verbs: "cancel"},
		"kubectl's record alone":  {after: `{metadata: {` + applied + `}}`, verbs: "update"},
		"cancel and label":        {after: `{metadata: {labels: {a: b}}, spec: {cancel: true}}`, verbs: "cancel update"},
		"cancel and annotate":     {after: `{metadata: {annotations: {a: b}}, spec: {cancel: true}}`, verbs: "cancel update"},
		"approve":                 {after: `{spec: {approvals: {decision: Approved}}}`, verbs: "approve"},
		"require approval":        {after: `{spec: {approvals: {required: true}}}`, verbs: "update"},
		"set a TTL and a policy":  {after: `{spec: {ttlSecondsAfterFinished: 0, deletionPolicy: Delete}}`, verbs: "delete"},
		"remove a TTL":            {before: `{spec: {ttlSecondsAfterFinished: 0}}`, verbs: "update"},
		"add an owner":            {after: `{metadata: {` + owned + `}}`, verbs: "delete"},
		"remove an owner":         {before: `{metadata: {` + owned + `}}`, verbs: "update"},
		"remove a finalizer":      {before: `{metadata: {finalizers: [f]}}`, verbs: "update"},
		"an unknown spec field":   {after: `{metadata: {generation: 2}}`, verbs: "update"},
		"managed fields":          {after: `{metadata: {managedFields: [{manager: m}]}}`, verbs: "update"},
	} {
		t.Run(name, func(t *testing.T) {
			send := func(denied ...string) (string, []string) {
				r := newRig(t)
				r.Denied = denied
				write := admissiontest.Write{Caller: "bob", Object: r.operation(stored, c.after), Old: r.operation(stored, c.before)}
				return write.Send(t.Context(), rule.Late(r.pipeline.authorizeChange, admission.Update)), r.Asked
			}
			var want []string
			for verb := range strings.FieldsSeq(c.verbs) {
				want = append(want, "bob "+verb+" operations/upgrade upgrade.helm")
				refused, _ := send("bob " + verb)
				admissiontest.Want(t, refused, "403 RightMissing|cannot "+verb)
			}
			outcome, questions := send()
			admissiontest.Want(t, outcome, "admitted")
			wantEqual(t, "questions", questions, want)
		})
	}
}

func TestDeletionNeedsItsVerb(t *testing.T) {
	r := newRig(t)
	write := admissiontest.Write{Old: r.operation(stored)}
	admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), "admitted")
	r.Denied = []string{"ann delete operations/upgrade upgrade.helm"}
	admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), `403 RightMissing|deleting Upgrade "op"`)
}

func TestDeletionPolicyMustSuitTheEngine(t *testing.T) {
	r := newRig(t)
	const volsync = `{spec: {type: Backup, engine: volsync, template: backup.volsync}}`
	write := admissiontest.Write{Object: r.operation(stored, volsync, `{spec: {deletionPolicy: Delete}}`), Old: r.operation(stored, volsync)}
	admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), "422|spec.deletionPolicy")
}

// approvalClaim gives the pipeline a secret, and returns a token that approves Operation "op".
func (r *rig) approvalClaim(approver string) string {
	r.pipeline.ClaimSecretFile = filepath.Join(r.t.TempDir(), "secret")
	if err := os.WriteFile(r.pipeline.ClaimSecretFile, []byte("s"), 0o600); err != nil {
		r.t.Fatal(err)
	}
	body := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"v":1,"op":"op","by":%q,"exp":2000}`, approver))
	mac := hmac.New(sha256.New, []byte("s"))
	mac.Write([]byte(body))
	return fmt.Sprintf("vws1.%s.%x", body, mac.Sum(nil))
}

func TestApprovalIsRequired(t *testing.T) {
	required := func(want bool) func(*rig, Decision) {
		return func(r *rig, d Decision) { wantEqual(r.t, "requiresApproval", d.Admitted.RequiresApproval, want) }
	}
	runCases(t, map[string]stageCase{
		"by nobody":        {want: "admitted", check: required(false)},
		"by the Operation": {spec: `approvals: {required: true}`, want: "admitted", check: required(true)},
		"by the template": {
			arrange: func(r *rig) { r.addTemplate(`{spec: {requiresApproval: true}}`) },
			spec:    `type: RunCommand, template: dump`, want: "admitted", check: required(true),
		},
		"by policy": {
			arrange: withCluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: ["*"], requireApproval: ["*"]}]}`),
			want:    "admitted", check: required(true),
		},
	})
}

func TestDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		onCreate                     bool
		caller, approvals, claimedBy string
		want, decision               string
	}{
		"a second person":        {caller: "bob", approvals: `decision: Denied, approvedBy: boss`, want: "admitted", decision: "Denied bob"},
		"the requester":          {approvals: `decision: Approved`, want: "403 SelfApproval"},
		"an approver alone":      {approvals: `approvedBy: boss`, want: "admitted", decision: " "},
		"a claim":                {claimedBy: "boss", want: "admitted", decision: "Approved boss"},
		"a claim on create":      {onCreate: true, claimedBy: "boss", want: "admitted", decision: "Approved boss"},
		"the requester's claim":  {onCreate: true, claimedBy: "ann", want: "403 ApprovalClaimRefused|requester"},
		"a claim and a decision": {claimedBy: "boss", approvals: `decision: Approved`, want: "422|spec.approvals.claim"},
		"no secret":              {approvals: `claim: x`, want: "403 ApprovalClaimRefused|--approval-claim-secret-file"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Denied = []string{"ann approve"}
			op := r.operation(stored, `{spec: {`+upgrade+`, approvals: {`+c.approvals+`}}}`)
			if c.claimedBy != "" {
				op.Spec.Approvals.Claim = r.approvalClaim(c.claimedBy)
			}
			write := admissiontest.Write{Caller: c.caller, Object: op}
			if !c.onCreate {
				write.Old = r.operation(stored)
			}
			admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), c.want)
			if c.decision != "" {
				wantEqual(t, "the decision", string(op.Spec.Approvals.Decision)+" "+op.Spec.Approvals.ApprovedBy, c.decision)
			}
		})
	}
}

func TestImport(t *testing.T) {
	const history = `{metadata: {annotations: {ops.vworkspace.io/imported: "2026-05-28T10:00:00Z"}},
		spec: {engine: velero, targetRef: {name: gone}}, status: {phase: Succeeded, admitted: {}, requestedBy: {username: root}}}`
	for name, c := range map[string]struct{ caller, change, want string }{
		"history":       {want: "admitted"},
		"no right":      {caller: "bob", want: "403 RightMissing|cannot import"},
		"unfinished":    {change: `{status: {phase: Running}}`, want: "422|status.phase"},
		"no engine":     {change: `{spec: {engine: ""}}`, want: "422|spec.engine"},
		"a claim":       {change: `{spec: {approvals: {claim: x}}}`, want: "422|spec.approvals.claim"},
		"deleting data": {change: `{spec: {deletionPolicy: Delete}}`, want: "422|spec.deletionPolicy"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.StoredNamespace().Labels, r.Denied = nil, []string{"bob"}
			op := r.operation(history, c.change)
			admissiontest.Want(t, admissiontest.Write{Caller: c.caller, Object: op}.Send(t.Context(), r.pipeline.Plugin()), c.want)
			if c.want == "admitted" {
				wantEqual(t, "status", op.Status, opsv1alpha1.OperationStatus{Phase: "Succeeded",
					RequestedBy: &opsv1alpha1.Requester{Username: "ann"}})
			}
		})
	}
}
