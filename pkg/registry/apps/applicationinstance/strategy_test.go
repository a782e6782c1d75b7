package applicationinstance

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const blog = `{metadata: {namespace: team, name: blog}, spec: {appRef: {catalogId: wordpress}, release: {name: blog, namespace: team},
	chart: {sourceType: helm, url: "https://charts.example", name: wordpress, version: 1.0.0},
	values: {source: inline, inline: {a: 1, b: 2}}}}`

const isReady = `{status: {deployedVersion: 1.0.0, health: Down, conditions: [
	{type: Ready, status: "True", reason: Deployed, message: Done, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`

func TestNewInstance(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	created := c.MustCreate(blog, isReady)
	c.Want("generation and finalizers", "1 ["+appsv1alpha1.Finalizer+"]", created.Generation, created.Finalizers)
	c.Want("the row", "blog|wordpress|1.0.0|Unknown|Reconciling|Unknown|||||wordpress|Waiting for the controller", c.Row(created))
	_, err := c.TryCreate(blog, `{metadata: {name: other}, spec: {chart: {url: nonsense}}}`)
	c.WantInvalid(err, "spec.chart.url")
}

func TestSpecAndStatusAreWrittenApart(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	app := c.MustUpdateStatus(c.MustCreate(blog), isReady)
	app = c.MustUpdateStatus(app, `{metadata: {labels: {a: b}}, spec: {chart: {version: 9.0.0}}}`)
	c.Want("after a status write", "blog|wordpress|1.0.0|True|Deployed|Down|1.0.0||||wordpress|Done map[]", c.Row(app), app.Labels)

	app = c.MustUpdate(app, `{spec: {chart: {version: 1.1.0}}, status: {deployedVersion: 9.0.0}}`)
	c.Want("after an edit", "blog|wordpress|1.1.0|Unknown|Reconciling|Down|1.0.0||||wordpress| 2", c.Row(app), app.Generation)
	_, err := c.TryUpdate(app, `{spec: {release: {name: other}}}`)
	c.WantInvalid(err, "spec.release.name")
	_, err = c.TryUpdateStatus(app, `{status: {conditions: [{status: Maybe}]}}`)
	c.WantInvalid(err, "status.conditions")
	_, err = c.TryUpdateStatus(app, `{status: {health: Poorly}}`)
	c.WantInvalid(err, "status.health")
}

func TestAnotherOrderOfValuesIsNoChange(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	app := c.MustCreate(blog)
	app.Spec.Values.Inline.Raw = []byte(`{"b": 2, "a": 1}`)
	c.Want("resourceVersion", app.ResourceVersion, c.MustUpdate(app, ``).ResourceVersion)
}

func TestFinalizerStaysUntilDeletionBegins(t *testing.T) {
	c := storetest.Open[instance](t, NewREST)
	const release = `{metadata: {finalizers: []}}`
	c.Want("finalizers", "1", len(c.MustUpdate(c.MustCreate(blog), release).Finalizers))
	deleting, gone, err := c.Delete(c.Context("team"), "blog", rest.ValidateAllObjectFunc, nil)
	c.Must(err)
	c.Want("after the deletion", "false Deleting", gone, status(deleting.(instance)))
	c.MustUpdate(deleting.(instance), release)
	_, err = c.Live(t.Context(), "team", "blog")
	c.Want("it is gone", "true", apierrors.IsNotFound(err))
}
