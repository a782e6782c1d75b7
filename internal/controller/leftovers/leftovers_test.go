package leftovers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var deletedAt = metav1.Unix(1000, 0)

func clusterOf(objects ...client.Object) client.Client {
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build()
}

// operation has its name for a UID.
func operation(name string, phase opsv1alpha1.OperationPhase) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}, Status: opsv1alpha1.OperationStatus{Phase: phase},
	}
}

func pod(name, op, claim string, phase corev1.PodPhase) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, Labels: map[string]string{opsv1alpha1.OperationLabel: op}},
		Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: source}}},
		Status:     corev1.PodStatus{Phase: phase},
	}
}

func doomedClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "doomed", DeletionTimestamp: &deletedAt, Finalizers: []string{"kubernetes.io/pvc-protection"},
	}}
}

func wantNames(t *testing.T, cluster client.Reader, kind, want string) {
	t.Helper()
	objects, err := listMetadata(t.Context(), cluster, kind, "")
	var names []string
	for _, object := range objects {
		names = append(names, object.Name)
	}
	if got := strings.Join(names, " "); err != nil || got != want {
		t.Errorf("the %ss left are %q (%v), want %q", kind, got, err, want)
	}
}

func in(namespace string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: namespace}}
}

func TestOnlyAFinishedOperationsPodOnADoomedClaimIsRemoved(t *testing.T) {
	done := operation("done", opsv1alpha1.PhaseFailed)
	step := pod("step", "", "doomed", corev1.PodSucceeded)
	step.OwnerReferences = []metav1.OwnerReference{{Kind: "Workflow", Name: engines.Run{Operation: done}.ObjectName(), Controller: new(true)}}
	cluster := clusterOf(done, operation("busy", opsv1alpha1.PhaseRunning), step, doomedClaim(),
		&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "living"}},
		pod("command", "done", "doomed", corev1.PodFailed), pod("elsewhere", "done", "living", corev1.PodFailed),
		pod("of-busy", "busy", "doomed", corev1.PodSucceeded), pod("of-nobody", "", "doomed", corev1.PodSucceeded),
		pod("still-running", "done", "doomed", corev1.PodRunning))
	var kept []string
	r := &podRemover{claims: cluster, client: cluster, live: cluster}
	r.keepLog = func(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod) error {
		kept = append(kept, op.Name+"/"+pod.Name)
		return cluster.Get(ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{})
	}
	r.clock = clocktesting.NewFakePassiveClock(deletedAt.Time)
	if _, err := r.Reconcile(t.Context(), in("team")); err != nil || !slices.Equal(kept, []string{"done/command", "done/step"}) {
		t.Errorf("kept %q: %v", kept, err)
	}
	wantNames(t, cluster, "Pod", "elsewhere of-busy of-nobody still-running")

	// Without a claim that is being deleted, a read of the cluster would panic.
	r.live = nil
	if _, err := r.Reconcile(t.Context(), in("quiet")); err != nil {
		t.Error(err)
	}
}

func TestALogThatCannotBeKeptHoldsAClaimOnlyBriefly(t *testing.T) {
	cluster := clusterOf(operation("done", opsv1alpha1.PhaseSucceeded), doomedClaim(), pod("command", "done", "doomed", corev1.PodSucceeded))
	clock, noAnswer := clocktesting.NewFakePassiveClock(deletedAt.Time), errors.New("the node doesn't answer")
	r := &podRemover{claims: cluster, client: cluster, live: cluster, clock: clock}
	r.keepLog = func(context.Context, *opsv1alpha1.Operation, *corev1.Pod) error { return noAnswer }
	if _, err := r.Reconcile(t.Context(), in("team")); !errors.Is(err, noAnswer) {
		t.Errorf("got %v, want another try", err)
	}
	wantNames(t, cluster, "Pod", "command")
	clock.SetTime(deletedAt.Add(logPatience))
	if _, err := r.Reconcile(t.Context(), in("team")); err != nil {
		t.Error(err)
	}
	wantNames(t, cluster, "Pod", "")
}

// keptLog spells the annotations out, since a later release must read them.
func keptLog(name, namespace, op, uid string, size, age int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "system", Name: name, Labels: map[string]string{keptlog.Label: uid},
		CreationTimestamp: metav1.NewTime(deletedAt.Add(-time.Duration(age) * time.Second)),
		Annotations: map[string]string{
			"ops.vworkspace.io/namespace": namespace, "ops.vworkspace.io/operation-name": op, "ops.vworkspace.io/size": strconv.Itoa(size),
		},
	}
}

func TestALogGoesWithItsOperation(t *testing.T) {
	secret := func(name, op, uid string, size, age int) client.Object {
		return &corev1.Secret{ObjectMeta: keptLog(name, "team", op, uid, size, age)}
	}
	cached := clusterOf(operation("done", opsv1alpha1.PhaseFailed),
		secret("kept", "done", "done", 1, 0), secret("too-much", "done", "done", namespaceRoom, 1), secret("of-deleted", "gone", "gone", 1, 0),
		secret("of-namesake", "done", "earlier", 1, 0), secret("of-uncached", "new", "new", 1, 0))
	s := &keptSweeper{label: keptlog.Label, secrets: cached, client: cached, live: clusterOf(operation("new", opsv1alpha1.PhaseRunning))}
	if _, err := s.Reconcile(t.Context(), in("system")); err != nil {
		t.Fatal(err)
	}
	wantNames(t, cached, "Secret", "kept of-uncached")
}

func TestAPlanGoesWithItsOperationButNeverWhileItIsWanted(t *testing.T) {
	secret := func(op string, age int) client.Object {
		metadata := keptLog("of-"+op, "team", op, op, namespaceRoom+1, age)
		metadata.Labels = map[string]string{keptplan.Label: op}
		return &corev1.Secret{ObjectMeta: metadata}
	}
	waiting := operation("waiting", opsv1alpha1.PhasePending)
	waiting.Spec.Type, waiting.Status.Admitted = opsv1alpha1.TypeUpgrade, &opsv1alpha1.Admitted{RequiresApproval: true}
	cached := clusterOf(waiting, operation("done", opsv1alpha1.PhaseSucceeded), secret("waiting", 2), secret("done", 1), secret("gone", 0))
	s := &keptSweeper{label: keptplan.Label, isNeeded: policy.WantsPlan, secrets: cached, client: cached, live: cached}
	if _, err := s.Reconcile(t.Context(), in("system")); err != nil {
		t.Fatal(err)
	}
	wantNames(t, cached, "Secret", "of-waiting")
}

func TestTheLargestNamespaceLosesItsOldestLogs(t *testing.T) {
	var secrets []metav1.PartialObjectMetadata
	add := func(namespace string, count, size int) {
		for age := range count {
			secrets = append(secrets, metav1.PartialObjectMetadata{ObjectMeta: keptLog(fmt.Sprint(namespace, age), namespace, "op", "uid", size, age)})
		}
	}
	want := func(want string) {
		t.Helper()
		var got []string
		for _, secret := range withoutRoom(secrets) {
			got = append(got, secret.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q must go, want %s", got, want)
		}
	}
	add("many", namespaceRoom/leastSize+1, 10)
	add("modest", 1, 10)
	want("many512")

	secrets = nil
	for _, namespace := range strings.Fields("a b c d e f g h") {
		add(namespace, 15, 1<<20)
	}
	add("largest", 16, 1<<20)
	want("largest15 a14 b14 c14 d14 e14 f14 g14")
}
