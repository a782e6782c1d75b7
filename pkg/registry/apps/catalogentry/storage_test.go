package catalogentry

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

func TestStrategy(t *testing.T) {
	const wordpress = `{metadata: {name: wordpress}, spec: {chart: {url: "https://charts.example", name: wordpress},
		versions: {minimum: 1.0.0, allowed: [1.x, 2.x]}, integrations: {ingress: {values: {a: 1, b: 2}}}}}`
	c := storetest.Open[entry](t, NewREST)
	created := c.MustCreate(wordpress)
	c.Want("the row", "wordpress|wordpress|1.0.0|1.x || 2.x|https://charts.example|||", c.Row(created))

	created.Spec.Integrations.Ingress.Values.Raw = []byte(`{"b": 2, "a": 1}`)
	c.Want("generation after reordering a fragment", "1", c.MustUpdate(created, ``).Generation)
	edited := c.MustUpdate(created, `{spec: {versions: {minimum: 1.1.0}}}`)
	c.Want("generation after an edit", "2", edited.Generation)

	const invalid = `{spec: {versions: {minimum: newest}}}`
	_, err := c.TryUpdate(edited, invalid)
	c.WantInvalid(err, "spec.versions.minimum")
	_, err = c.TryCreate(`{metadata: {name: other}}`, invalid)
	c.WantInvalid(err, "spec.versions.minimum")
}

func TestTheStatusIsOfOneChart(t *testing.T) {
	const listed = `{status: {versions: [{version: 2.0.0-rc.1}, {version: 1.0.0}], conditions: [
		{type: Ready, status: "True", reason: VersionsListed, message: Read., lastTransitionTime: "2030-01-01T00:00:00Z"}]}}`
	c := storetest.Open[entry](t, NewREST)
	created := c.MustCreate(`{metadata: {name: app}, spec: {chart: {url: "oci://charts.example", name: app}}}`, listed)
	c.Want("versions after a creation", "0", len(created.Status.Versions))

	read := c.MustUpdateStatus(created, listed)
	c.Want("the row", "app|app|||oci://charts.example|1.0.0|True|Read.", c.Row(read))
	_, err := c.TryUpdateStatus(read, `{status: {versions: [{version: latest}]}}`)
	c.WantInvalid(err, "status.versions[0].version")

	edited := c.MustUpdate(read, `{spec: {chart: {url: "oci://charts.example/"}, values: {defaults: {a: 1, b: 2}, enforced: {a: 1, b: 2}}}}`)
	c.Want("versions after an edit", "2", len(edited.Status.Versions))
	edited.Spec.Values.Defaults.Raw, edited.Spec.Values.Enforced.Raw = []byte(`{"b": 2, "a": 1}`), []byte(`{"b": 2, "a": 1}`)
	reordered := c.MustUpdate(edited, ``)
	c.Want("generation after reordering values", "2", reordered.Generation)

	moved := c.MustUpdate(reordered, `{spec: {chart: {url: "oci://mirror.example"}}}`)
	c.Want("the row after a move", "app|app|||oci://mirror.example|||", c.Row(moved))
}
