package applicationinstance

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

// stamped is what admission makes of spec.restoreFrom.
const stamped = `{spec: {restoreFrom: {name: monday}}, status: {restore: {phase: Pending, restorePointUID: monday-uid,
	requestedBy: {username: ann, extra: [{key: scope, values: [all]}, {key: user-assertion, values: [opaque]}]}}}}`

func TestNoWriteChangesWhoAskedForARestoreOrItsPoint(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	app := c.MustCreate(blog, stamped)
	want := func(what, want string) {
		t.Helper()
		restore := app.Status.Restore
		c.Want(what, want, restore.Phase, restore.Operation, restore.RestorePointUID, restore.RequestedBy.Username)
	}
	app = c.MustUpdateStatus(app, `{status: {restore: {operation: first, restorePointUID: other, requestedBy: {username: root}}}}`)
	want("after a status write", "Pending first monday-uid ann")
	app = c.MustUpdateStatus(app, `{status: {restore: null}}`)
	want("after a controller that doesn't know the field", "Pending first monday-uid ann")
	_, err := c.TryUpdateStatus(app, `{status: {restore: {phase: Maybe}}}`)
	c.WantInvalid(err, "status.restore.phase")
	app = c.MustUpdateStatus(c.MustUpdateStatus(app, `{status: {restore: {phase: Done}}}`), `{status: {restore: {phase: Pending}}}`)
	want("after Done", "Done first monday-uid ann")

	plain := c.MustCreate(blog, `{metadata: {name: plain}, status: {restore: {phase: Pending}}}`)
	c.Want("without the field", "true", c.MustUpdateStatus(plain, `{status: {restore: {phase: Pending}}}`).Status.Restore == nil)
}

func TestCredentialsAreStoredUntilTheRestoreIsDoneAndNeverShown(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	stored := func() int {
		app, err := c.Live(t.Context(), "team", "blog")
		c.Must(err)
		return len(app.(instance).Status.Restore.RequestedBy.Extra)
	}
	app := c.MustUpdateStatus(c.MustUpdate(c.MustCreate(blog, stamped), `{spec: {suspend: true}}`), `{status: {restore: {operation: first}}}`)
	shown := app.Status.Restore.RequestedBy.Extra
	c.Want("attributes shown and stored", "1 scope 2", len(shown), shown[0].Key, stored())
	c.MustUpdateStatus(app, `{status: {restore: {phase: Done}}}`)
	c.Want("attributes stored after Done", "1", stored())
}
