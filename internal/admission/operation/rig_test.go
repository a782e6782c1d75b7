package operation

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var catalog = sync.OnceValues(func() (*templates.Catalog, error) {
	return templates.NewCatalog(all.Engines(engines.Options{VeleroNamespace: "velero"}))
})

// rig is a pipeline with the real engines, and an instance "app".
type rig struct {
	*admissiontest.World
	t        *testing.T
	pipeline *Pipeline
	app      *appsv1alpha1.ApplicationInstance
}

func newRig(t *testing.T) *rig {
	t.Helper()
	builtIns, err := catalog()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{World: admissiontest.NewWorld(builtIns), t: t}
	r.app = admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, `
metadata:
  namespace: team
  name: app
  uid: app-uid
  annotations:
    ops.vworkspace.io/backup: snapshot
    ops.vworkspace.io/restore: snapshot
    ops.vworkspace.io/upgrade: helm
    ops.vworkspace.io/runcommand: job
spec: {appRef: {catalogId: app}, chart: {url: "https://charts.example", name: app, version: 1.0.0}, values: {source: inline, inline: {}}}`)
	r.Add(r.app)
	r.pipeline = &Pipeline{
		Reader: r.Reader(), Checker: r.Checker(), Catalog: builtIns, Host: emptyHost{t: t}, Discovery: emptyHost{},
		Clock: clocktesting.NewFakePassiveClock(time.Unix(1000, 0)), Refusals: rule.NewCounter(),
	}
	return r
}

// emptyHost is a kube-apiserver with no objects and no engine. It fails the test if it is asked for one of our kinds.
type emptyHost struct {
	discovery.ServerResourcesInterface
	t *testing.T
}

func (h emptyHost) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	switch into.(type) {
	case *opsv1alpha1.Operation, *opsv1alpha1.OperationTemplate, *appsv1alpha1.ApplicationInstance:
		h.t.Errorf("%T %s was read through kube-apiserver", into, key)
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func (h emptyHost) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	if _, ours := into.(*appsv1alpha1.ApplicationInstanceList); ours {
		h.t.Error("instances were listed through kube-apiserver")
	}
	return nil
}

func (emptyHost) ServerResourcesForGroupVersion(version string) (*metav1.APIResourceList, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("apis"), version)
}

// operation returns a Backup of app, changed by YAML documents.
func (r *rig) operation(documents ...string) *opsv1alpha1.Operation {
	r.t.Helper()
	const backup = `{metadata: {namespace: team, name: op}, spec: {type: Backup, targetRef: {name: app}}}`
	return admissiontest.Parse[opsv1alpha1.Operation](r.t, append([]string{backup}, documents...)...)
}

func (r *rig) addCluster(spec string) {
	r.Add(admissiontest.Parse[opsv1alpha1.Cluster](r.t, `{metadata: {name: local}, spec: `+spec+`}`))
}

// addTemplate adds "dump", an administrator's template.
func (r *rig) addTemplate(documents ...string) {
	const dump = `{metadata: {name: dump}, spec: {type: RunCommand, engine: job, timeout: 7m, exclusive: true,
		parameters: {image: postgres, envFrom: [{secretRef: {name: db}}]}, inputSchema: {properties: {args: {type: array}}}}}`
	r.Add(admissiontest.Parse[opsv1alpha1.OperationTemplate](r.t, append([]string{dump}, documents...)...))
}

// stageCase is a request to the pipeline.
type stageCase struct {
	// spec and metadata change the Backup of rig.operation.
	spec, metadata string
	// caller is "ann" unless it is set.
	caller   string
	denied   []string
	tolerate Tolerance
	arrange  func(*rig)
	// want is for admissiontest.Want.
	want  string
	check func(*rig, Decision)
}

func runCases(t *testing.T, cases map[string]stageCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Denied = c.denied
			if c.arrange != nil {
				c.arrange(r)
			}
			caller := &user.DefaultInfo{Name: "ann"}
			if c.caller != "" {
				caller.Name = c.caller
			}
			op := r.operation(`{metadata: {` + c.metadata + `}, spec: {` + c.spec + `}}`)
			before := op.DeepCopy()
			decision, err := r.pipeline.Admit(t.Context(), Request{Operation: op, Caller: caller, Tolerate: c.tolerate})
			admissiontest.Want(t, admissiontest.Outcome(err, decision.Warnings), c.want)
			wantEqual(t, "the request after Admit", op, before)
			if c.check != nil && !t.Failed() {
				c.check(r, decision)
			}
		})
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// asked checks all the questions to the authorizer, in order.
func asked(questions ...string) func(*rig, Decision) {
	return func(r *rig, _ Decision) { wantEqual(r.t, "questions", r.Asked, questions) }
}
