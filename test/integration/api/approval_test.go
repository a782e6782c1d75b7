package api

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const approve = `{"spec":{"approvals":{"decision":"Approved"}}}`

func TestApprovalTakesASecondPerson(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:upgrade", "vworkspace:approver")
	bob := n.UserWithRoles(t, n.namespace, "bob", "vworkspace:approver")
	op := n.operation("op", opsv1alpha1.TypeUpgrade)
	op.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true), ApprovedBy: "boss"}
	original := op.DeepCopy()
	ann.Create(t, op)
	harness.Must(t, n.patch(ann, op, `{"spec":{"approvals":{"approvedBy":"boss"}}}`))
	wantEqual(t, "approvedBy before a decision", op.Spec.Approvals.ApprovedBy, "")
	wantRefusal(t, n.patch(ann, op, approve), 403, "their own")

	harness.Must(t, n.patch(bob, op, `{"spec":{"approvals":{"decision":"Approved","approvedBy":"boss","approvedAt":"2001-01-01T00:00:00Z"}}}`))
	decided := op.Spec.Approvals.DeepCopy()
	if decided.ApprovedBy != bob.Name || decided.ApprovedAt.Before(&op.CreationTimestamp) {
		t.Errorf("stamped: %+v", decided)
	}
	wantRefusal(t, n.patch(bob, op, `{"spec":{"approvals":{"decision":"Denied"}}}`), 422, "spec.approvals.decision")
	harness.Must(t, ann.Client.Update(t.Context(), original))
	wantEqual(t, "approvals after replacing with the original", original.Spec.Approvals, decided)
}

// claim returns the control plane's token for an Operation.
func (n *tenant) claim(op, by string) string {
	n.t.Helper()
	secret, err := os.ReadFile(n.ClaimSecretPath())
	harness.Must(n.t, err)
	body := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"v":1,"rid":"r1","op":%q,"by":%q,"at":1,"exp":%d}`, op, by, time.Now().Add(30*time.Minute).Unix()))
	mac := hmac.New(sha256.New, bytes.TrimSpace(secret))
	mac.Write([]byte(body))
	return fmt.Sprintf("vws1.%s.%x", body, mac.Sum(nil))
}

func TestApprovalByClaim(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:upgrade")
	claimed := n.operation("claimed", opsv1alpha1.TypeUpgrade)
	claimed.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true), Claim: n.claim("claimed", "boss")}
	later := n.operation("later", opsv1alpha1.TypeUpgrade)
	ann.Create(t, claimed, later)

	present := func(token, more string) error {
		return n.patch(ann, later, fmt.Sprintf(`{"spec":{"approvals":{"claim":%q%s}}}`, token, more))
	}
	wantRefusal(t, present(n.claim("claimed", "boss"), ""), 403, "metadata.name")
	wantRefusal(t, present(n.claim("later", ann.Name), ""), 403, "requester")
	wantRefusal(t, present("anything", `,"decision":"Approved"`), 422, "spec.approvals.claim")
	harness.Must(t, present(n.claim("later", "boss"), ""))
	for _, op := range []*opsv1alpha1.Operation{claimed, later} {
		wantEqual(t, op.Name, string(op.Spec.Approvals.Decision)+" "+op.Spec.Approvals.ApprovedBy, "Approved boss")
	}
}

func TestChildren(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann := n.UserWithRoles(t, n.namespace, "ann", "vworkspace:operation:runbook", "vworkspace:operation:backup", "vworkspace:operation:upgrade")
	account := func(name string) *harness.User {
		n.Create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: name}})
		user := n.ServiceAccount(t, n.namespace, name)
		n.Grant(t, n.namespace, "system:serviceaccount:"+n.namespace+":"+name, ordinary, allow(opsv1alpha1.GroupName, "operations/backup operations/runcommand operations/runbook", "create"))
		return user
	}
	workflow, runner := account("steps"), account(opsv1alpha1.RunnerServiceAccount)
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	parent := n.operation("parent", opsv1alpha1.TypeRunbook)
	ann.Create(t, parent)
	harness.Must(t, n.patch(n.User, parent, approve))
	child := func(kind opsv1alpha1.OperationType) *opsv1alpha1.Operation {
		op := n.operation(kind.Subresource(), kind)
		op.Labels = map[string]string{opsv1alpha1.ParentOperationLabel: string(parent.UID)}
		return op
	}

	wantRefusal(t, n.try(controller, child("Backup")), 403, "running")
	harness.Must(t, n.patchStatus(parent, `{"status":{"phase":"Running","serviceAccountName":"vworkspace-operation-runner"}}`))
	wantRefusal(t, n.try(runner, child("Backup")), 403, "own ServiceAccount")
	harness.Must(t, n.patchStatus(parent, `{"status":{"serviceAccountName":"steps"}}`))
	wantRefusal(t, n.try(ann, child("Backup")), 403, "own ServiceAccount")
	wantRefusal(t, n.try(workflow, child("Upgrade")), 403, ":steps", "operations/upgrade")
	wantRefusal(t, n.try(workflow, child("RunCommand")), 403, `User "ann"`, "operations/runcommand")
	wantRefusal(t, n.try(controller, child("RunCommand")), 403, `User "ann"`, "operations/runcommand")
	n.Create(t, n.instance("other"))
	elsewhere := child("Backup")
	elsewhere.Spec.TargetRef.Name = "other"
	wantRefusal(t, n.try(workflow, elsewhere), 403, "same target")

	backup, runbook := child("Backup"), child("Runbook")
	workflow.Create(t, backup, runbook)
	wantEqual(t, "the requester", backup.Status.RequestedBy, parent.Status.RequestedBy)
	wantEqual(t, "the owner", backup.OwnerReferences[0].UID, parent.UID)
	wantEqual(t, "a Backup's approval", backup.Spec.Approvals, parent.Spec.Approvals)
	wantEqual(t, "another type's approval", runbook.Spec.Approvals, nil)
}
