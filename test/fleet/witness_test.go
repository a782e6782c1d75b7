package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// witness sees every change to every Operation, in the store's order. It holds one watch on a
// server of its own, which no fault strikes, so that it misses nothing.
type witness struct {
	mutex sync.Mutex
	// changes holds each state that each Operation has had.
	changes []*opsv1alpha1.Operation
	// lost says why the watch has ended.
	lost error
}

func startWitness(t *testing.T, env *harness.Env) *witness {
	server, err := env.Replica(cluster.APIServer, "witness")
	harness.Must(t, err)
	harness.Must(t, env.Processes.Start(t.Context(), server))
	config := rest.CopyConfig(env.Config)
	config.Host = "https://" + env.Addr(server.Name)
	clientset, err := versioned.NewForConfig(config)
	harness.Must(t, err)
	watch, err := clientset.OpsV1alpha1().Operations("").Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(24 * 3600))})
	harness.Must(t, err)

	w := &witness{}
	go func() {
		lost := errors.New("the witness's watch has ended")
		for event := range watch.ResultChan() {
			op, isOperation := event.Object.(*opsv1alpha1.Operation)
			if !isOperation {
				lost = fmt.Errorf("%w: %v", lost, event.Object)
				break
			}
			w.mutex.Lock()
			w.changes = append(w.changes, op)
			w.mutex.Unlock()
		}
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.lost = lost
	}()
	return w
}

// account is what the witness has seen of one FleetOperation's Operations.
type account struct {
	// starts holds each Operation as it went to Running, in that order.
	starts []*opsv1alpha1.Operation
	// latest holds the last state of each, deleted ones too.
	latest               map[types.UID]*opsv1alpha1.Operation
	running, mostRunning int
	// overlap names an Operation that started while another stage was running.
	overlap string
}

func (w *witness) accountOf(t *testing.T, fleetOp *opsv1alpha1.FleetOperation) account {
	t.Helper()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	harness.Must(t, w.lost)
	a := account{latest: map[types.UID]*opsv1alpha1.Operation{}}
	running := map[types.UID]*opsv1alpha1.Operation{}
	for _, op := range w.changes {
		if op.Labels[opsv1alpha1.FleetOperationLabel] != string(fleetOp.UID) {
			continue
		}
		a.latest[op.UID] = op
		if op.Status.Phase != opsv1alpha1.PhaseRunning {
			delete(running, op.UID)
		} else if running[op.UID] == nil {
			for _, other := range running {
				if stageOf(other) != stageOf(op) {
					a.overlap = fmt.Sprintf("%s of %s began beside %s of %s", op.Name, stageOf(op), other.Name, stageOf(other))
				}
			}
			running[op.UID], a.starts = op, append(a.starts, op)
		}
		a.running, a.mostRunning = len(running), max(a.mostRunning, len(running))
	}
	return a
}

// settledAccountOf waits until the witness has seen the end of each Operation that has ended by now.
func (s *site) settledAccountOf(t *testing.T, fleetOp *opsv1alpha1.FleetOperation) (a account) {
	t.Helper()
	stored := s.OperationsOf(t, fleetOp)
	s.Eventually(t, func() error {
		a = s.witness.accountOf(t, fleetOp)
		for _, op := range stored {
			if seen := a.latest[op.UID]; seen == nil || op.Status.Phase.Terminal() && !seen.Status.Phase.Terminal() {
				return fmt.Errorf("the witness is behind on %s", op.Name)
			}
		}
		return nil
	})
	return a
}

// wantEachOnce checks that exactly these namespaces had one Operation each, which started once, and that they kept to maxParallel.
func (a account) wantEachOnce(t *testing.T, namespaces []string, maxParallel int) {
	t.Helper()
	namespaces = slices.Sorted(slices.Values(namespaces))
	wantEqual(t, "where Operations were created", namespacesOf(slices.Collect(maps.Values(a.latest))), namespaces)
	wantEqual(t, "where Operations started", namespacesOf(a.starts), namespaces)
	t.Logf("%d Operations started, at most %d at once", len(a.starts), a.mostRunning)
	if a.mostRunning > maxParallel {
		t.Errorf("%d Operations ran at once, and maxParallel is %d", a.mostRunning, maxParallel)
	}
}

func namespacesOf(ops []*opsv1alpha1.Operation) (namespaces []string) {
	for _, op := range ops {
		namespaces = append(namespaces, op.Namespace)
	}
	slices.Sort(namespaces)
	return namespaces
}

func stageOf(op *opsv1alpha1.Operation) string {
	return op.Annotations[opsv1alpha1.FleetStageAnnotation]
}
