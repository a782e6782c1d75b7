package operation

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"testing"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// admitted is an Operation as admission hands it to the store.
const admitted = `{metadata: {namespace: team, name: op},
	spec: {type: RunCommand, engine: job, template: runCommand.job, timeout: 1h, targetRef: {name: app}, parameters: {image: x}},
	status: {requestedBy: {username: ann}, admitted: {targetUID: app-uid, timeout: 1h}}}`

func TestNewOperation(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustCreate(admitted, `{status: {phase: Succeeded, serviceAccountName: root}}`)
	c.Want("the row", "op|RunCommand|job|app|Pending||runCommand.job|ann||", c.Row(op))
	c.Want("status", "app-uid ", op.Status.Admitted.TargetUID, op.Status.ServiceAccountName)
	c.Want("defaults", "Retain app true ["+opsv1alpha1.Finalizer+"]",
		op.Spec.DeletionPolicy, op.Labels[appsv1alpha1.InstanceLabel], op.Labels[opsv1alpha1.ExcludeFromBackupLabel], op.Finalizers)
	c.Want("UIDs sort by age", "true", op.UID < c.MustCreate(admitted, `{metadata: {name: later}}`).UID)
}

// The controller rewrites a status of another generation. For imported history, that would hold up new Operations.
func TestImportedHistoryIsStoredAsObserved(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustCreate(admitted, `{metadata: {annotations: {ops.vworkspace.io/imported: "2026-05-28T10:00:00Z"}},
		status: {phase: Succeeded, observedGeneration: 7, conditions: [{type: Succeeded}]}}`)
	c.Want("history", "Succeeded 1 1 May",
		op.Status.Phase, op.Status.ObservedGeneration, op.Status.Conditions[0].ObservedGeneration, op.CreationTimestamp.Month())
}

func TestOriginalManifestChangesNothing(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustUpdate(c.MustCreate(admitted), `{spec: {cancel: true, approvals: {decision: Approved, approvedBy: bob}}}`)
	again := c.MustUpdate(op,
		`{metadata: {labels: null}, spec: {engine: "", template: "", timeout: "", deletionPolicy: "", cancel: null, approvals: null}}`)
	c.Want("generation and resourceVersion", "2 "+op.ResourceVersion, again.Generation, again.ResourceVersion)
	_, err := c.TryUpdate(op, `{spec: {parameters: {image: other}}}`)
	c.WantInvalid(err, "spec.parameters")
}

func TestAPlanCannotBeginWork(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustUpdateStatus(c.MustCreate(admitted, `{status: {admitted: {facts: {planOnly: "true"}}}}`), `{status: {phase: Running}}`)
	for _, work := range []string{`checkpoint: {fromVersion: 1.0.0}`, `engineRef: {kind: ApplicationInstance, name: app}`} {
		_, err := c.TryUpdateStatus(op, `{status: {`+work+`}}`)
		c.WantInvalid(err, "status")
	}
}

func TestStatusWriteKeepsWhatWasAdmitted(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustUpdateStatus(c.MustCreate(admitted),
		`{spec: {cancel: true}, status: {phase: Running, requestedBy: {username: root}, admitted: null}}`)
	c.Want("after a status write", "Running ann app-uid false",
		op.Status.Phase, op.Status.RequestedBy.Username, op.Status.Admitted.TargetUID, op.Spec.CancelRequested())
	c.Want("the phase after an edit", "Running", c.MustUpdate(op, `{status: {phase: Succeeded}}`).Status.Phase)
	_, err := c.TryUpdateStatus(op, `{status: {phase: Pending}}`)
	c.WantInvalid(err, "status.phase")
}

// sharedEvent is like the watch cache's objects, which hand their content to each encoder.
type sharedEvent struct {
	*opsv1alpha1.Operation
}

func (e sharedEvent) GetObject() runtime.Object {
	return e.DeepCopy()
}

func (e sharedEvent) CacheEncode(_ runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	return encode(e.GetObject(), w)
}

func TestCredentialIsStoredButNotShown(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	ctx, seen := c.Context("team"), map[string]runtime.Object{}
	see := func(route string) func(runtime.Object, error) {
		return func(shown runtime.Object, err error) {
			c.Must(err)
			seen[route] = shown
		}
	}
	op := c.MustCreate(admitted, `{status: {requestedBy: {extra: {iam.gke.io/user-assertion: [opaque], team: [plain]}}}}`)
	seen["create"] = op
	seen["status"] = c.MustUpdateStatus(op, `{status: {phase: Running}}`)
	see("get")(c.Get(ctx, "op", &metav1.GetOptions{}))
	see("get status")(c.Status.(rest.Getter).Get(ctx, "op", &metav1.GetOptions{}))
	see("list")(c.List(ctx, nil))

	patch := rest.DefaultUpdatedObjectInfo(nil, func(_ context.Context, _, old runtime.Object) (runtime.Object, error) {
		seen["a patch's input"] = old
		return old.DeepCopyObject(), nil
	})
	validate := func(_ context.Context, changed, old runtime.Object) error {
		seen["a webhook's object"], seen["a webhook's old object"] = changed, old
		return nil
	}
	patched, _, err := c.Update(ctx, "op", patch, nil, validate, false, &metav1.UpdateOptions{})
	see("patch")(patched, err)
	deleted, _, err := c.Delete(ctx, "op", rest.ValidateAllObjectFunc, nil)
	see("delete")(deleted, err)
	see("deletecollection")(c.DeleteCollection(ctx, rest.ValidateAllObjectFunc, &metav1.DeleteOptions{}, nil))

	stored, err := c.Live(ctx, "team", "op")
	c.Must(err)
	c.Want("stored", "[opaque]", stored.(object).Status.RequestedBy.Extra["iam.gke.io/user-assertion"])
	events, err := c.Watch(ctx, &metainternalversion.ListOptions{})
	c.Must(err)
	defer events.Stop()
	source := <-c.Memory.Watches
	source.Add(stored)
	seen["a watch's first event"] = (<-events.ResultChan()).Object
	source.Modify(sharedEvent{stored.(object)})
	shared := (<-events.ResultChan()).Object.(runtime.CacheableObject)
	seen["a watched row"] = shared.GetObject()
	c.Must(shared.CacheEncode("", func(shown runtime.Object, _ io.Writer) error {
		seen["a watched change"] = shown
		return nil
	}, io.Discard))

	for route, shown := range seen {
		if text, err := json.Marshal(shown); err != nil || bytes.Contains(text, []byte("opaque")) || !bytes.Contains(text, []byte("plain")) {
			t.Errorf("%s: %s, %v", route, text, err)
		}
	}
}
