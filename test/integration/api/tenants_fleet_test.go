package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// platformWork is what FleetOperations have left in two tenants' namespaces.
type platformWork struct {
	// backups is the FleetOperation that took the points.
	backups      *opsv1alpha1.FleetOperation
	ours, theirs platformObjects
}

// platformObjects is the platform's part of one namespace.
type platformObjects struct {
	// operations has one of each type, and an Upgrade's child.
	operations []*opsv1alpha1.Operation
	point      *opsv1alpha1.RestorePoint
}

// newPlatformWork does the controller's part of one run of each type. The runs have ended, since nobody at all
// may delete the Operations of one that hasn't.
func newPlatformWork(ours, other *tenant) *platformWork {
	t, work := ours.t, &platformWork{}
	controller := ours.ServiceAccount(t, cluster.SystemNamespace, "vworkspace-controller")
	create := func(objects *platformObjects, op *opsv1alpha1.Operation) {
		ours.Eventually(t, func() error { return controller.Client.Create(t.Context(), op) })
		objects.operations = append(objects.operations, op)
	}
	for _, example := range examples {
		fleetOp := &opsv1alpha1.FleetOperation{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "platform-"},
			Spec: opsv1alpha1.FleetOperationSpec{
				Selector: opsv1alpha1.FleetSelector{NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{ours.namespace, other.namespace}},
				}}},
				Operation: opsv1alpha1.FleetWork{Type: example.kind, Engine: example.engine, Parameters: raw(example.parameters)},
			},
		}
		if example.kind == opsv1alpha1.TypeUpgrade {
			fleetOp.Spec.Operation.Parameters = raw(`{"targetVersion":"1.1.0","backupFirst":true}`)
		}
		ours.CreateForTest(t, fleetOp)
		harness.Must(t, ours.patchStatus(fleetOp, fmt.Sprintf(`{"status":{"phase":"Running","run":{"number":1,"startedAt":%q}}}`,
			time.Now().UTC().Format(time.RFC3339))))
		for n, objects := range map[*tenant]*platformObjects{ours: &work.ours, other: &work.theirs} {
			op := fleet.OperationFor(fleetOp, n.app, opsv1alpha1.FleetStageRest)
			create(objects, op)
			switch example.kind {
			case opsv1alpha1.TypeUpgrade:
				harness.Must(t, n.patchStatus(op, `{"status":{"phase":"Running"}}`))
				create(objects, n.child(op))
			case opsv1alpha1.TypeBackup:
				work.backups, objects.point = fleetOp, n.restorePoint("platform", opsv1alpha1.DeletionPolicyDelete)
				objects.point.Status.Source.FleetOperation, objects.point.Status.Source.FleetOperationUID = fleetOp.Name, fleetOp.UID
				n.Create(t, objects.point)
			}
		}
		harness.Must(t, ours.patchStatus(fleetOp, `{"status":{"phase":"Succeeded"}}`))
	}
	// The tenants' refusals mean something only if the same requests work for someone.
	for name, send := range work.ours.writes(t) {
		ours.Eventually(t, func() error {
			if err := send(client.NewDryRunClient(ours.Client)); err != nil {
				return fmt.Errorf("the administrator, %s: %w", name, err)
			}
			return nil
		})
	}
	return work
}

// writes returns, by name, each way to change or delete the objects.
func (o platformObjects) writes(t *testing.T) map[string]func(client.Client) error {
	ctx, writes := t.Context(), map[string]func(client.Client) error{}
	for _, op := range o.operations {
		for _, r := range routes {
			if isOfStored := !strings.Contains(r.verbs, "create"); isOfStored && r.verbs != "approve" && r.name != "deletecollection" {
				writes[fmt.Sprintf("%s %s: %s", op.Spec.Type, op.Name, r.name)] = func(c client.Client) error {
					return r.send(ctx, c, op.DeepCopy(), nil)
				}
			}
		}
	}
	for _, patch := range []string{
		`{"spec":{"pinned":true}}`, `{"spec":{"deletionPolicy":"Retain"}}`, `{"metadata":{"labels":{"a":"b"}}}`,
		`{"metadata":{"finalizers":["example.com/hold"]}}`,
	} {
		writes["the point: "+patch] = func(c client.Client) error { return c.Patch(ctx, o.point.DeepCopy(), merge(patch)) }
	}
	writes["the point: delete"] = func(c client.Client) error { return c.Delete(ctx, o.point.DeepCopy()) }
	for _, object := range o.all() {
		writes[object.GetName()+": deletecollection"] = func(c client.Client) error {
			return c.DeleteAllOf(ctx, object, client.InNamespace(object.GetNamespace()), client.MatchingFields{"metadata.name": object.GetName()})
		}
	}
	return writes
}

func (o platformObjects) all() []client.Object {
	all := []client.Object{o.point}
	for _, op := range o.operations {
		all = append(all, op)
	}
	return all
}

// tryAs checks that a tenant can read the platform's work in its own namespace, and can do nothing else with it.
func (w *platformWork) tryAs(t *testing.T, n *neighbour) {
	ctx, dry := t.Context(), client.NewDryRunClient(n.self.Client)
	forbidden := func(what string, err error) {
		t.Helper()
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want a 403", what, err)
		}
	}
	read := func(object client.Object) error {
		return n.self.Client.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopyObject().(client.Object))
	}

	forbidden("reading a FleetOperation", read(w.backups))
	forbidden("creating one", n.try(n.self, &opsv1alpha1.FleetOperation{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: w.backups.Spec}))
	for _, patch := range []string{approve, `{"spec":{"suspend":true}}`, `{"spec":{"cancel":true}}`} {
		forbidden("patching one with "+patch, dry.Patch(ctx, w.backups.DeepCopy(), merge(patch)))
	}
	for _, object := range w.theirs.all() {
		forbidden("reading the neighbour's "+object.GetName(), read(object))
	}
	if n.role == "vworkspace:catalog-reader" {
		return
	}

	for _, object := range w.ours.all() {
		harness.Must(t, read(object))
	}
	ofFleet := collection(operations, n.namespace) + "?labelSelector=" + opsv1alpha1.FleetOperationLabel
	listed := call{method: http.MethodGet, path: ofFleet}.want(t, n.self.Config, 200, w.ours.operations[0].Name)
	if strings.Contains(listed.body, n.other.namespace) {
		t.Errorf("the platform's Operations name the neighbour: %s", listed.body)
	}
	for name, send := range w.ours.writes(t) {
		forbidden(name, send(dry))
	}

	label := func(value string) client.Patch {
		return merge(fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, opsv1alpha1.FleetOperationLabel, value))
	}
	refused := func(what string, err error) {
		t.Helper()
		if !apierrors.IsInvalid(err) {
			forbidden(what, err)
		}
	}
	backup := w.ours.operations[0]
	refused("removing the label", dry.Patch(ctx, backup.DeepCopy(), label("null")))
	refused("labelling its own Backup", dry.Patch(ctx, n.operation("backup", opsv1alpha1.TypeBackup), label(`"`+string(w.backups.UID)+`"`)))
	forbidden("ending the platform's Backup", dry.Status().Patch(ctx, backup.DeepCopy(), merge(`{"status":{"phase":"Failed"}}`)))
	disowned := merge(`{"status":{"source":{"fleetOperationUID":null}}}`)
	forbidden("disowning the point", dry.Status().Patch(ctx, w.ours.point.DeepCopy(), disowned))

	nextRun := w.backups.DeepCopy()
	nextRun.Status.Run.Number++
	next := fleet.OperationFor(nextRun, n.app, opsv1alpha1.FleetStageRest)
	forbidden("creating the next run's Backup", n.try(n.self, next))
	refused("taking its name first", n.try(n.self, n.operation(next.Name, opsv1alpha1.TypeBackup)))
}
