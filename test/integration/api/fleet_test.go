package api

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const fleetOperatorRole = "vworkspace:fleet-operator"

var fleetOperations = opsv1alpha1.SchemeGroupVersion.WithResource("fleetoperations")

// fleetOperation returns a valid FleetOperation on the tenant's namespace, not yet created.
func (n *tenant) fleetOperation(name string, kind opsv1alpha1.OperationType) *opsv1alpha1.FleetOperation {
	return &opsv1alpha1.FleetOperation{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: opsv1alpha1.FleetOperationSpec{
			Selector: opsv1alpha1.FleetSelector{
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: n.namespace}},
			},
			Operation: opsv1alpha1.FleetWork{Type: kind, Parameters: n.operation("", kind).Spec.Parameters},
		},
	}
}

// everywhere returns a user who holds roles in all namespaces. The name is the tenant's own, so no other test's user gains them.
func (n *tenant) everywhere(t *testing.T, name string, roles ...string) *harness.User {
	t.Helper()
	return n.UserWithRoles(t, "", name+"-of-"+n.namespace, roles...)
}

// beginFleetRun does the controller's part, and returns the Operation that it would create for app.
func (n *tenant) beginFleetRun(source *opsv1alpha1.FleetOperation) *opsv1alpha1.Operation {
	n.t.Helper()
	const running = `{"status":{"phase":"Running","run":{"number":1,"startedAt":%q}}}`
	harness.Must(n.t, n.patchStatus(source, fmt.Sprintf(running, n.app.CreationTimestamp.UTC().Format(time.RFC3339))))
	return fleet.OperationFor(source, n.app, opsv1alpha1.FleetStageRest)
}

func TestFleetWriterIsCheckedAndRecorded(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ann, bob := n.everywhere(t, "ann", fleetOperatorRole, approverRole), n.everywhere(t, "bob", fleetOperatorRole)
	boss := n.everywhere(t, "boss", approverRole)
	local := n.UserWithRoles(t, n.namespace, "local-of-"+n.namespace, "cluster-admin")
	n.Grant(t, "", local.Name, allow(opsv1alpha1.GroupName, "fleetoperations", "*"))
	for _, example := range examples {
		harness.Must(t, n.try(ann, n.fleetOperation(n.namespace, example.kind)))
		wantCause(t, n.try(local, n.fleetOperation(n.namespace, example.kind)), 403, opsv1alpha1.CauseRightMissing)
	}

	source := n.fleetOperation(n.namespace, opsv1alpha1.TypeBackup)
	source.Spec.Schedule, source.Spec.Retention = "0 2 * * *", &opsv1alpha1.Retention{Daily: 7}
	source.Status.Grants = []opsv1alpha1.Grant{{Verb: "get", Resource: "secrets"}}
	ann.Create(t, source)
	const forgery = `{"status":{"requestedBy":{"username":"root"},"grants":[{"verb":"get","resource":"secrets"}]}}`
	harness.Must(t, n.patch(ann, source, forgery))
	harness.Must(t, n.patchStatus(source, forgery))
	wantEqual(t, "the requester", source.Status.RequestedBy.Username, ann.Name)
	wantEqual(t, "the grants", source.Status.Grants, []opsv1alpha1.Grant{
		{Verb: "create", Group: opsv1alpha1.GroupName, Resource: "operations", Subresource: "backup", Name: "backup.velero"},
		{Verb: "delete", Group: opsv1alpha1.GroupName, Resource: "operations", Subresource: "backup"},
	})

	wantCause(t, n.patch(ann, source, approve), 403, opsv1alpha1.CauseSelfApproval)
	for _, patch := range []string{approve, `{"spec":{"suspend":true}}`, `{"spec":{"cancel":true}}`, `{"spec":{"retention":null}}`} {
		wantCause(t, n.patch(local, source, patch), 403, opsv1alpha1.CauseRightMissing)
	}
	wantCause(t, local.Client.Delete(t.Context(), source), 403, opsv1alpha1.CauseRightMissing)
	wantCause(t, n.patch(boss, source, `{"spec":{"maxParallel":1}}`), 403, opsv1alpha1.CauseRightMissing)
	harness.Must(t, n.patch(boss, source, approve))
	harness.Must(t, n.patch(bob, source, `{"spec":{"maxParallel":1,"approvals":null}}`))
	wantEqual(t, "who, after pacing", source.Status.RequestedBy.Username+" "+source.Spec.Approvals.ApprovedBy, ann.Name+" "+boss.Name)
	harness.Must(t, n.patch(bob, source, `{"spec":{"retention":null}}`))
	wantEqual(t, "the requester after an edit", source.Status.RequestedBy.Username, bob.Name)
	wantEqual(t, "the decision after an edit", fleet.Decision(source), "")
	wantEqual(t, "the grants after an edit", len(source.Status.Grants), 1)

	harness.Must(t, n.patchStatus(source, `{"status":{"phase":"Halted","stage":"canary",
		"counts":{"total":9,"waiting":1,"running":1,"succeeded":4,"failed":1,"skipped":2},
		"conditions":[{"type":"Blocked","status":"True","reason":"Halted","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`))
	table := n.everywhere(t, "viewer", "vworkspace:view").Kubectl(t, "get", "fleetop", "--field-selector", "status.phase=Halted")
	harness.WantText(t, strings.Join(strings.Fields(table), " "),
		"NAME TYPE SCHEDULE PHASE STAGE SUCCEEDED RUNNING FAILED SKIPPED BLOCKED AGE",
		n.namespace+" Backup 0 2 * * * Halted canary 4/7 1 1 2 Halted")
	harness.Must(t, bob.Client.Delete(t.Context(), source))
}

func TestFleetBackupOutlastsItsWriterAndItsTenant(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	ctx, controller := t.Context(), n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	owner := n.UserWithRoles(t, n.namespace, "owner", "cluster-admin")
	source := n.fleetOperation(n.namespace, opsv1alpha1.TypeBackup)
	source.Spec.Retention, source.Spec.Operation.Approvals = &opsv1alpha1.Retention{Last: 1}, &opsv1alpha1.Approvals{Required: new(true)}
	var ann *harness.User
	// Her rights end with this part.
	t.Run("writing", func(t *testing.T) {
		ann = n.everywhere(t, "ann", fleetOperatorRole)
		ann.Create(t, source)
	})
	n.awaitRefusal(n.NewUser(t, ann.Name), n.operation("own", opsv1alpha1.TypeBackup), "cannot create")

	op := n.beginFleetRun(source)
	squatter := n.operation(op.Name, opsv1alpha1.TypeBackup)
	wantCause(t, n.try(owner, squatter), 403, opsv1alpha1.CauseNotDelegate)
	wantCause(t, n.try(owner, op), 403, opsv1alpha1.CauseNotDelegate)
	harness.Must(t, n.patch(owner, n.app, `{"metadata":{"annotations":null}}`))
	controller.Create(t, op)
	wantEqual(t, "the template and the requester", op.Spec.Template+" "+op.Status.RequestedBy.Username, "backup.velero "+ann.Name)
	wantEqual(t, "the parameters", string(op.Status.Admitted.Parameters.Raw), `{"scope":"Application"}`)
	wantEqual(t, "retained", op.Status.Admitted.Retained, true)

	wantCause(t, n.patch(controller, op, approve), 403, opsv1alpha1.CauseRightMissing)
	harness.Must(t, n.patch(n.User, source, approve))
	harness.Must(t, n.patch(controller, op, approve))
	wantEqual(t, "the approver", op.Spec.Approvals.ApprovedBy, source.Spec.Approvals.ApprovedBy)

	point := n.restorePoint("nightly", "")
	point.Status.Source.FleetOperation, point.Status.Source.FleetOperationUID = source.Name, source.UID
	controller.Create(t, point)
	const label, deletes = `{"metadata":{"labels":{"a":"b"}}}`, `{"spec":{"deletionPolicy":"Delete"}}`
	for _, err := range []error{
		n.patch(owner, op, `{"spec":{"cancel":true}}`), n.patch(owner, op, `{"spec":{"ttlSecondsAfterFinished":0}}`),
		n.patch(owner, op, label), n.patch(owner, op, deletes), owner.Client.Delete(ctx, op),
		owner.Client.DeleteAllOf(ctx, op, client.InNamespace(n.namespace)),
		owner.Client.Status().Patch(ctx, op, merge(`{"status":{"phase":"Succeeded"}}`)),
		n.patch(owner, point, `{"spec":{"pinned":true}}`), n.patch(owner, point, label), n.patch(owner, point, deletes),
		owner.Client.Delete(ctx, point),
	} {
		wantRefusal(t, err, 403, "at the cluster scope", "FleetOperation "+source.Name)
	}
	wantRefusal(t, n.patch(n.User, op, `{"metadata":{"labels":{"ops.vworkspace.io/fleet-operation":null}}}`), 422, "immutable")
	wantCause(t, n.Client.Delete(ctx, op), 403, opsv1alpha1.CauseNeededByRun)
	harness.Must(t, controller.Client.Status().Update(ctx, op))
	harness.Must(t, n.patch(controller, point, label))

	// The run has not ended, and the namespace goes all the same.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
	harness.Must(t, n.Client.Delete(ctx, namespace))
	n.release(t, op)
	n.release(t, n.app)
	n.AwaitGone(t, point)
	harness.Must(t, n.Client.Delete(ctx, source))
}

func TestRestoredStoreEndsAFleetsRun(t *testing.T) {
	t.Parallel()
	n, dataDir := newTenant(t), t.TempDir()
	path := collection(fleetOperations, "")
	var snapshot bytes.Buffer
	// The server stops as this part ends.
	t.Run("before", func(t *testing.T) {
		config := at(secondServer(t, dataDir), n.Config)
		body := manifest(t, n.Client, n.fleetOperation("fix", opsv1alpha1.TypeUpgrade))
		call{method: http.MethodPost, path: path, contentType: yamlType, body: body}.want(t, config, 201)
		const running = `{"status":{"phase":"Running","run":{"number":1,"startedAt":"2026-01-01T00:00:00Z"}}}`
		call{method: http.MethodPatch, path: path + "/fix/status", contentType: mergeType, body: running}.want(t, config, 200)
		harness.Must(t, embeddedetcd.Save(t.Context(), dataDir, &snapshot))
	})
	_, err := embeddedetcd.Restore(dataDir, &snapshot)
	harness.Must(t, err)
	call{method: http.MethodGet, path: path}.want(t, at(secondServer(t, dataDir), n.Config), 200,
		`"phase":"Failed"`, `"reason":"StoreRestored"`, `"finishedAt"`, `"grants"`)
}
