package applicationinstance

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

// held is what admission makes of a guarded edit.
const held = `{spec: {chart: {version: 2.0.0}}, status: {deployedVersion: 9.0.0,
	revisions: [{number: 2, version: 2.0.0, outcome: Pending, operation: first}],
	heldEdit: {revision: 2, phase: Pending, released: {chart: {name: wordpress, version: 1.0.0}},
		requestedBy: {username: ann, extra: [{key: scope, values: [all]}, {key: user-assertion, values: [opaque]}]}}}}`

func TestAnEditorsCredentialsAreStoredUntilTheUpgradeExistsAndNeverShown(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	stored := func() int {
		app, err := c.Live(t.Context(), "team", "blog")
		c.Must(err)
		return len(app.(instance).Status.HeldEdit.RequestedBy.Extra)
	}
	app := c.MustUpdate(c.MustCreate(blog), held)
	c.Want("the rest of the status", "", app.Status.DeployedVersion)
	app = c.MustUpdateStatus(c.MustUpdate(app, `{spec: {suspend: true}}`), `{status: {health: Healthy}}`)
	shown := app.Status.HeldEdit.RequestedBy.Extra
	c.Want("attributes shown and stored", "1 scope 2", len(shown), shown[0].Key, stored())
	c.Want("resourceVersion after a write of the same", app.ResourceVersion, c.MustUpdate(app, ``).ResourceVersion)
	c.MustUpdateStatus(app, `{status: {heldEdit: {operation: first}}}`)
	c.Want("attributes stored once the Upgrade exists", "1", stored())
}

func TestARetryAndNewEnforcedValuesRaiseTheGeneration(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	app := c.MustUpdate(c.MustUpdate(c.MustCreate(blog), held), `{status: {revisions: [{number: 2, operation: second}]}}`)
	c.Want("after a retry", "3", app.Generation)
	c.Want("after other enforced values", "4", c.MustUpdate(app, `{status: {catalogValues: {enforced: {a: 1}}}}`).Generation)
}

func TestAReportOnAHeldEditIsValidated(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	app := c.MustUpdate(c.MustCreate(blog), held)
	for path, status := range map[string]string{
		"status.revisions[0].outcome":            `{revisions: [{outcome: Maybe}]}`,
		"status.heldEdit.phase":                  `{heldEdit: {phase: Maybe}}`,
		"status.heldEdit.releasedReady":          `{heldEdit: {releasedReady: {status: Maybe}}}`,
		"status.heldEdit.released.chart":         `{heldEdit: {released: {chart: {name: other}}}}`,
		"status.heldEdit.released.values.inline": `{heldEdit: {released: {values: {inline: [1]}}}}`,
		"status.heldEdit.released.enforced":      `{heldEdit: {released: {enforced: [1]}}}`,
	} {
		_, err := c.TryUpdateStatus(app, `{status: `+status+`}`)
		c.WantInvalid(err, path)
	}
}
