package operationtemplate

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

func open(t *testing.T) (*storetest.Client[template], *templates.Catalog) {
	t.Helper()
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	return storetest.Open[template](t, func(kinds *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
		return NewREST(kinds, options, catalog)
	}), catalog
}

func TestStrategy(t *testing.T) {
	const dump = `{metadata: {name: dump},
		spec: {type: RunCommand, engine: job, description: "Prints\n a table", parameters: {image: postgres}}}`
	c, _ := open(t)
	for change, path := range map[string]string{
		`{metadata: {name: my.dump}}`:                      "metadata.name",
		`{spec: {engine: helm}}`:                           "spec.engine",
		`{spec: {parameters: {image: postgres, typo: 1}}}`: "spec.parameters.typo",
		`{spec: {inputSchema: {properties: {typo: {}}}}}`:  "spec.inputSchema.properties",
	} {
		_, err := c.TryCreate(dump, change)
		c.WantInvalid(err, path)
	}
	created := c.MustCreate(dump)
	c.Want("the row", "dump|RunCommand|job|false|Prints a table", c.Row(created))
	created.Spec.Parameters.Raw = []byte(`{ "image": "postgres" }`)
	c.Want("generation after other spacing", "1", c.MustUpdate(created, ``).Generation)
	_, err := c.TryUpdate(created, `{spec: {type: Backup}}`)
	c.WantInvalid(err, "spec.type")
	_, err = c.TryUpdate(created, `{spec: {parameters: {image: postgres, typo: 1}}}`)
	c.WantInvalid(err, "spec.parameters.typo")
}

func TestBuiltInsAreInstalledOnce(t *testing.T) {
	c, catalog := open(t)
	versions := func() (stored []string) {
		c.Must(InstallBuiltIns(t.Context(), c.REST, catalog))
		for _, builtIn := range catalog.BuiltIns() {
			object, err := c.Live(t.Context(), "", builtIn.Name)
			c.Must(err)
			stored = append(stored, object.(template).ResourceVersion)
		}
		return stored
	}
	first := versions()
	c.Want("versions after a second start", fmt.Sprint(first), versions())
}
