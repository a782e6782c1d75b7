package operation

import (
	"context"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// restorer is an engine that gives every Restore one answer.
type restorer struct {
	engines.Engine
	answer engines.Admission
}

func (*restorer) Name() opsv1alpha1.OperationEngine { return opsv1alpha1.EngineSnapshot }
func (*restorer) APIs() []engines.API               { return nil }

func (*restorer) Templates() []engines.Template {
	return []engines.Template{{
		Name: "restore.snapshot", Type: opsv1alpha1.TypeRestore, Timeout: "1h",
		Schema: `{type: object, properties: {inPlace: {type: boolean, description: x}, restorePoint: {type: string, description: x}}}`,
	}}
}

func (e *restorer) Admit(context.Context, engines.Request) (engines.Admission, error) {
	return e.answer, nil
}

// restoreRig has the point "monday" of the release "blog".
type restoreRig struct {
	*rig
	engine *restorer
	point  *opsv1alpha1.RestorePoint
}

func newRestoreRig(t *testing.T) restoreRig {
	t.Helper()
	r := restoreRig{rig: newRig(t), engine: &restorer{}}
	var err error
	if r.Catalog, err = templates.NewCatalog([]engines.Engine{r.engine}); err != nil {
		t.Fatal(err)
	}
	r.pipeline.Catalog = r.Catalog
	r.point = admissiontest.Parse[opsv1alpha1.RestorePoint](t, `{metadata: {namespace: team, name: monday, uid: monday-uid},
		status: {engine: snapshot, chart: {name: wordpress, version: 1.0.0, release: blog}}}`)
	r.Add(r.point)
	return r
}

func (r restoreRig) instance(documents ...string) *appsv1alpha1.ApplicationInstance {
	const blog = `{metadata: {namespace: team, name: blog}, spec: {appRef: {catalogId: wordpress}, restoreFrom: {name: monday},
		release: {name: blog, namespace: team}, values: {source: inline, inline: {}},
		chart: {sourceType: helm, url: "https://charts.example", name: wordpress, version: 1.0.0}}}`
	return admissiontest.Parse[appsv1alpha1.ApplicationInstance](r.t, append([]string{blog}, documents...)...)
}

func (r restoreRig) create(instance *appsv1alpha1.ApplicationInstance) string {
	return admissiontest.Write{Object: instance, DryRun: true}.Send(r.t.Context(), r.pipeline.Plugin())
}

func TestWriterOfRestoreFromIsCheckedAsForARestore(t *testing.T) {
	const elsewhere = `{spec: {restoreFrom: {namespace: production}}}`
	inProduction := func(r restoreRig) { r.point.Namespace = "production" }
	for name, c := range map[string]struct {
		change, denied string
		arrange        func(restoreRig)
		want           string
	}{
		"with no capability annotation": {want: "admitted"},
		"with a generated name":         {change: `{metadata: {name: "", generateName: blog-}}`, want: "admitted"},
		"with a leading v":              {change: `{spec: {chart: {version: v1.0.0}}}`, want: "admitted"},
		"a spec that is invalid":        {change: `{spec: {release: null}}`, want: "422|spec.release"},
		"no right on the type":          {denied: "ann create operations/restore", want: "403 RightMissing spec.restoreFrom|operations/restore"},
		"no right on Operations":        {denied: "ann create operations", want: "403 RightMissing spec.restoreFrom|spec.restoreFrom needs"},
		"a policy against it": {
			arrange: func(r restoreRig) {
				r.addCluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: [backup.snapshot]}]}`)
			},
			want: "403 TemplateNotAllowed spec.restoreFrom",
		},
		"a policy that wants approval": {
			arrange: func(r restoreRig) {
				r.addCluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: ["*"], requireApproval: ["*"]}]}`)
			},
			want: "warned|spec.restoreFrom: its Restore would wait (AwaitingApproval)",
		},
		"no such point":   {change: `{spec: {restoreFrom: {name: sunday}}}`, want: "422|spec.restoreFrom.name|no such RestorePoint"},
		"another release": {change: `{spec: {release: {name: web}}}`, want: `422|spec.release.name|"blog"`},
		"another chart":   {change: `{spec: {chart: {name: ghost}}}`, want: `422|spec.chart.name|"wordpress"`},
		"another version": {change: `{spec: {chart: {version: 1.1.0}}}`, want: `422|spec.chart.version|"1.0.0"`},
		"no chart":        {arrange: func(r restoreRig) { r.point.Status.Chart = nil }, want: "422|spec.restoreFrom.name|no chart"},
		"the engine's warning": {
			arrange: func(r restoreRig) { r.engine.answer.Warnings = []string{"inPlace: claim data will be created"} },
			want:    "warned|spec.restoreFrom: claim data will be created",
		},
		"the engine's right": {
			arrange: func(r restoreRig) {
				r.engine.answer.Rights = []engines.Right{{Field: engines.ParametersPath("restorePoint")}}
				r.engine.answer.Rights[0].Verb = "use"
			},
			denied: "ann use", want: "403 RightMissing spec.restoreFrom.name|which spec.restoreFrom.name needs",
		},
		"another namespace": {change: elsewhere, arrange: inProduction, want: "admitted"},
		"and no right on it": {
			change: elsewhere, arrange: inProduction, denied: "ann list secrets", want: "403 RightMissing spec.restoreFrom.namespace",
		},
		"its own needs no right": {change: `{spec: {restoreFrom: {namespace: team}}}`, denied: "ann list secrets", want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRestoreRig(t)
			if c.denied != "" {
				r.Denied = []string{c.denied}
			}
			if c.arrange != nil {
				c.arrange(r)
			}
			forged := r.instance(c.change, `{status: {restore: {phase: Done, restorePointUID: other, requestedBy: {username: root}}}}`)
			if admissiontest.Want(t, r.create(forged), c.want); c.want == "admitted" {
				wantEqual(t, "status.restore", forged.Status.Restore, &appsv1alpha1.RestoreStatus{
					Phase: appsv1alpha1.RestorePending, RestorePointUID: "monday-uid", RequestedBy: &appsv1alpha1.RestoreRequester{Username: "ann"},
				})
			}
		})
	}
}

func TestAnotherNamespacesPointsCannotBeProbed(t *testing.T) {
	for _, right := range []string{"ann create operations/restore", "ann create pods", "ann list secrets"} {
		r := newRestoreRig(t)
		r.point.Namespace, r.Denied = "production", []string{right}
		existing := r.create(r.instance(`{spec: {restoreFrom: {namespace: production}, chart: {version: 2.0.0}}}`))
		admissiontest.Want(t, existing, "403 RightMissing spec.restoreFrom.namespace")
		missing := r.create(r.instance(`{spec: {restoreFrom: {namespace: production, name: none}}}`))
		wantEqual(t, "the answer on a missing point", missing, existing)

		r.pipeline.Host = hostWith(&helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "blog"}})
		skipped := r.instance(`{spec: {restoreFrom: {namespace: production}}}`)
		admissiontest.Want(t, r.create(skipped), "warned")
		wantEqual(t, "the point's UID", skipped.Status.Restore.RestorePointUID, "")
	}
}

func hostWith(objects ...client.Object) client.Reader {
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build()
}

func TestRestoreFromChecksNothingOverAnExistingApplication(t *testing.T) {
	marked := func(name string, annotations ...string) metav1.ObjectMeta {
		object := metav1.ObjectMeta{Namespace: "team", Name: name}
		for pair := range slices.Chunk(annotations, 2) {
			metav1.SetMetaDataAnnotation(&object, pair[0], pair[1])
		}
		return object
	}
	claim := func(annotations ...string) client.Object {
		return &corev1.PersistentVolumeClaim{ObjectMeta: marked("data", annotations...), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "pv"}}
	}
	byHelm := marked("web", helmstore.ReleaseNameAnnotation, "blog", helmstore.ReleaseNamespaceAnnotation, "team")
	for object, want := range map[client.Object]string{
		&helmv2.HelmRelease{ObjectMeta: marked("blog")}:                                        "warned|HelmRelease blog",
		&appsv1.StatefulSet{ObjectMeta: byHelm}:                                                "warned|Helm release blog",
		claim(appsv1alpha1.ClaimOfAnnotation, "blog"):                                          "warned|claim data",
		claim(appsv1alpha1.ClaimOfAnnotation, "blog", appsv1alpha1.LeftoverAnnotation, "true"): "422|no such RestorePoint",
		&helmv2.HelmRelease{ObjectMeta: marked("other")}:                                       "422|no such RestorePoint",
	} {
		r := newRestoreRig(t)
		r.pipeline.Host, r.Denied = hostWith(object), []string{"ann"}
		instance := r.instance(`{spec: {restoreFrom: {name: gone}}}`)
		if admissiontest.Want(t, r.create(instance), want); strings.HasPrefix(want, "warned") {
			wantEqual(t, "the phase", instance.Status.Restore.Phase, appsv1alpha1.RestoreSkipped)
			instance = r.instance(`{spec: {chart: {version: 2.0.0}}}`)
			admissiontest.Want(t, r.create(instance), want)
			wantEqual(t, "the point's UID", instance.Status.Restore.RestorePointUID, "monday-uid")
		}
	}
}

func TestRestoreActsForTheCreatorOfItsInstance(t *testing.T) {
	type world struct {
		restoreRig
		target  *appsv1alpha1.ApplicationInstance
		request *Request
	}
	parameters := func(text string) func(world) {
		return func(w world) { w.request.Operation.Spec.Parameters.Raw = []byte(text) }
	}
	const notDue = "409 RestoreNotDue"
	for name, c := range map[string]struct {
		arrange func(world)
		want    string
	}{
		"from the controller": {func(world) {}, "admitted"},
		"from the creator":    {func(w world) { w.request.Caller = &user.DefaultInfo{Name: "bob"} }, "403 NotDelegate"},
		"a right that is gone": {
			func(w world) { w.Denied = []string{"bob create operations/restore"} }, "403 RequesterRightMissing|bob",
		},
		"a right elsewhere that is gone": {func(w world) {
			w.Denied, w.point.Namespace, w.target.Spec.RestoreFrom.Namespace = []string{"bob list secrets"}, "production", "production"
		}, "403 RequesterRightMissing spec.restoreFrom.namespace"},
		"for a namesake":       {func(w world) { w.target.UID = "later" }, notDue + "|UID"},
		"once it is Done":      {func(w world) { w.target.Status.Restore.Phase = appsv1alpha1.RestoreDone }, notDue},
		"while it is Skipped":  {func(w world) { w.target.Status.Restore.Phase = appsv1alpha1.RestoreSkipped }, notDue},
		"without the field":    {func(w world) { w.target.Spec.RestoreFrom = nil }, notDue},
		"of another point":     {parameters(`{"inPlace":true,"restorePoint":"sunday"}`), notDue},
		"with more parameters": {parameters(`{"inPlace":true,"restorePoint":"monday","retainFor":"1s"}`), notDue},
		"turned by a webhook": {func(w world) {
			w.request.Sent = w.request.Operation.DeepCopy()
			parameters(`{"inPlace":true,"restorePoint":"sunday"}`)(w)
		}, notDue},
		"given a TTL by a webhook": {func(w world) {
			w.request.Sent = w.request.Operation.DeepCopy()
			w.request.Operation.Spec.TTLSecondsAfterFinished = new(int32(60))
		}, "admitted"},
		"beside another": {func(w world) {
			other := w.request.Operation.DeepCopy()
			other.Name = "first"
			w.Add(other)
		}, notDue + "|first"},
		"of a replaced point":    {func(w world) { w.point.UID = "later" }, "422|spec.restoreFrom.name|when the instance was created"},
		"on another engine":      {func(w world) { w.point.Status.Engine = opsv1alpha1.EngineVelero }, "422|spec.engine"},
		"after a version's edit": {func(w world) { w.target.Spec.Chart.Version = "2.0.0" }, "422|spec.chart.version"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRestoreRig(t)
			target := r.instance(`{metadata: {uid: blog-uid},
				status: {restore: {phase: Pending, restorePointUID: monday-uid, requestedBy: {username: bob, groups: [staff]}}}}`)
			r.Add(target)
			request := Request{Operation: policy.RestoreFor(target, opsv1alpha1.EngineSnapshot), Caller: &user.DefaultInfo{Name: "controller"}}
			request.Operation.Name = "restore"
			c.arrange(world{r, target, &request})
			decision, err := r.pipeline.Admit(t.Context(), request)
			if admissiontest.Want(t, admissiontest.Outcome(err, decision.Warnings), c.want); err == nil {
				wantEqual(t, "the requester", decision.Requester, &opsv1alpha1.Requester{Username: "bob", Groups: []string{"staff"}})
			}
		})
	}
}

func TestOnlyARevertMayOverrideTheCatalog(t *testing.T) {
	for _, c := range []struct {
		reverts bool
		denied  []string
		want    string
	}{
		{true, nil, "warned|0.9.0 is below"},
		{true, []string{"ann override catalogentries app"}, `403 PolicyViolation|cannot override resource "catalogentries"`},
		{false, nil, "403 PolicyViolation|0.9.0 is below"},
	} {
		r := newRestoreRig(t)
		r.Add(admissiontest.Parse[appsv1alpha1.CatalogEntry](t, `{metadata: {name: app}, spec: {versions: {minimum: 1.0.0}}}`))
		r.Denied, r.engine.answer = c.denied, engines.Admission{Becomes: r.app.DeepCopy(), Reverts: c.reverts}
		r.engine.answer.Becomes.Spec.Chart.Version = "0.9.0"
		admissiontest.Want(t, admissiontest.Write{Object: r.operation(`{spec: {type: Restore}}`)}.Send(t.Context(), r.pipeline.Plugin()), c.want)
	}
}
