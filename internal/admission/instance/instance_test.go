package instance

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func parse(t *testing.T, documents ...string) object {
	t.Helper()
	const app = `{metadata: {namespace: team, name: app, generation: 1},
		spec: {appRef: {catalogId: app}, chart: {url: "https://charts.example", name: app, version: 1.0.0}, release: {name: app}}}`
	return admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, append([]string{app}, documents...)...)
}

func TestRights(t *testing.T) {
	const credentials = `{spec: {chart: {secretRef: {name: login}, certSecretRef: {name: ca}}}}`
	for name, c := range map[string]struct {
		before, after string
		asked         []string
	}{
		"nothing":            {},
		"values":             {after: `{spec: {values: {secretRef: {name: values}}}}`, asked: []string{"ann get secrets values"}},
		"credentials":        {after: credentials, asked: []string{"ann get secrets login", "ann get secrets ca"}},
		"the same as before": {before: credentials, after: `{spec: {chart: {version: 2.0.0}}}`},
		"a new URL": {
			before: credentials, after: `{spec: {chart: {url: "https://other.example"}}}`, asked: []string{"ann get secrets login",
				"ann get secrets ca"},
		},
		"secret values": {
			after: `{spec: {secretValues: [{name: db, key: a}, {name: db, key: b}, {name: mail, key: a}]}}`,
			asked: []string{"ann get secrets db", "ann get secrets mail"},
		},
		"a secret value at another path": {
			before: `{spec: {secretValues: [{name: db, key: a, targetPath: password}, {name: mail, key: a}]}}`,
			after:  `{spec: {secretValues: [{name: db, key: a, targetPath: title}, {name: mail, key: a}]}}`,
			asked:  []string{"ann get secrets db"},
		},
		"adopting": {after: `{metadata: {annotations: {apps.vworkspace.io/adopt: "true"}}}`, asked: []string{"ann update helmreleases app"}},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			write := admissiontest.Write{Object: parse(t, c.before, c.after), Old: parse(t, c.before)}
			admissiontest.Want(t, write.Send(t.Context(), Rights(world.Checker())), "admitted")
			if !slices.Equal(world.Asked, c.asked) {
				t.Errorf("asked %q, want %q", world.Asked, c.asked)
			}
			for _, right := range c.asked {
				world.Denied = []string{right}
				if got := write.Send(t.Context(), Rights(world.Checker())); !strings.HasPrefix(got, "403 RightMissing ") {
					t.Errorf("without %s: %s", right, got)
				}
			}
		})
	}
}

func TestPolicy(t *testing.T) {
	const unlisted, edited = `{spec: {appRef: {catalogId: unlisted}}}`, `{metadata: {generation: 2}}`
	upgrade := &metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator}
	for name, c := range map[string]struct {
		write admissiontest.Write
		want  string
	}{
		"an entry that the cache lacks": {admissiontest.Write{Object: parse(t)}, "admitted"},
		"a violation":                   {admissiontest.Write{Object: parse(t, unlisted)}, "403 PolicyViolation|requireCatalogEntry"},
		"an earlier violation": {
			admissiontest.Write{Object: parse(t, unlisted, edited), Old: parse(t, unlisted)}, "warned|requireCatalogEntry",
		},
		"the same spec": {admissiontest.Write{Object: parse(t, unlisted), Old: parse(t, unlisted)}, "admitted"},
		"the controller, for no Operation": {
			admissiontest.Write{Caller: "controller", Object: parse(t, unlisted, edited), Old: parse(t), Options: upgrade}, "403 PolicyViolation",
		},
		"a user with its field manager": {
			admissiontest.Write{Object: parse(t, unlisted, edited), Old: parse(t), Options: upgrade}, "403 PolicyViolation",
		},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			world.Add(admissiontest.Parse[opsv1alpha1.Cluster](t, `{spec: {requireCatalogEntry: true}}`))
			world.FreezeCache()
			world.Add(admissiontest.Parse[appsv1alpha1.CatalogEntry](t, `{metadata: {name: app}}`))
			admissiontest.Want(t, c.write.Send(t.Context(), Policy(world.Reader(), world.Checker())), c.want)
		})
	}
}

func TestUniqueRelease(t *testing.T) {
	world := admissiontest.NewWorld(nil)
	world.Add(parse(t))
	send := func(change string) string {
		return admissiontest.Write{Object: parse(t, change)}.Send(t.Context(), UniqueRelease(world.Reader()))
	}
	admissiontest.Want(t, send(`{metadata: {name: second}}`), "422|spec.release.name")
	admissiontest.Want(t, send(`{metadata: {name: second}, spec: {release: {name: second}}}`), "admitted")
	admissiontest.Want(t, send(`{}`), "admitted")

	// Another replica deletes the first.
	world.FreezeCache()
	world.Objects = world.Objects[:1]
	admissiontest.Want(t, send(`{metadata: {name: second}}`), "admitted")
}

func TestNoOrphaning(t *testing.T) {
	orphan := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
	for write, want := range map[admissiontest.Write]string{
		{Old: parse(t)}:                  "admitted",
		{Old: parse(t), Options: orphan}: "403 OrphanNotSupported",
		{Old: parse(t, `{spec: {deletionPolicy: Orphan}}`), Options: orphan}: "admitted",
	} {
		admissiontest.Want(t, write.Send(t.Context(), NoOrphaning()), want)
	}
}
