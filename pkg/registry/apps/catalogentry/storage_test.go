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
	c.Want("the row", "wordpress|wordpress|1.0.0|1.x || 2.x|https://charts.example", c.Row(created))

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
