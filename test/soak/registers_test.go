package soak

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsclient "github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/typed/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	// A register is given up after so many requests, or so many of unknown outcome, each of which doubles the checker's work.
	requestsPerRegister, unknownsPerRegister = 60, 4
	registerLabel                            = "register"
)

// registers has clients race to read and write one object, and records what each was told.
// The object is an OperationTemplate, to which no controller writes; its description is the value.
type registers struct {
	clients []opsclient.OperationTemplateInterface
	began   time.Time

	mu sync.Mutex
	// histories holds each register's requests. The last one is in use.
	histories      [][]porcupine.Operation
	unknown, value int
	streams        int
}

func newRegisters(t *testing.T, routes ...*rest.Config) *registers {
	t.Helper()
	r := &registers{began: time.Now(), histories: make([][]porcupine.Operation, 1)}
	for _, route := range routes {
		client, err := opsclient.NewForConfig(route)
		harness.Must(t, err)
		r.clients = append(r.clients, client.OperationTemplates())
	}
	return r
}

func registerName(index int) string {
	return fmt.Sprintf("register-%d", index)
}

// start runs bursts, in each of which every client sends a few requests at once. Spread
// evenly, that many would seldom overlap, or follow a write closely enough to meet a stale cache.
func (r *registers) start(t *testing.T) (stop func()) {
	var steps []func(context.Context)
	for id := range r.clients {
		r.streams++
		dice := dice(1000 + r.streams)
		steps = append(steps, func(ctx context.Context) {
			pause(ctx, r.untilBeat())
			var last *opsv1alpha1.OperationTemplate
			for range 3 {
				if last = r.request(ctx, id, dice, last); ctx.Err() != nil {
					return
				}
			}
		})
	}
	return repeat(t, time.Millisecond, steps...)
}

func (r *registers) untilBeat() time.Duration {
	const beat = 500 * time.Millisecond
	return beat - time.Since(r.began)%beat
}

// next begins a new register. Its caller holds the lock, or is alone.
func (r *registers) next() int {
	r.histories, r.unknown = append(r.histories, nil), 0
	return len(r.histories) - 1
}

// request sends one of its own choice, and returns the object if the answer held it.
func (r *registers) request(ctx context.Context, id int, dice *rand.Rand, last *opsv1alpha1.OperationTemplate) *opsv1alpha1.OperationTemplate {
	r.mu.Lock()
	index := len(r.histories) - 1
	if len(r.histories[index]) >= requestsPerRegister || r.unknown >= unknownsPerRegister {
		index = r.next()
	}
	r.value++
	in := request{verb: pick(dice, get, get, list, list, create, create, patch, patch, remove), value: fmt.Sprint(r.value)}
	r.mu.Unlock()
	version := ""
	if last != nil && last.Name == registerName(index) && dice.IntN(2) == 0 {
		in.verb, in.replaces, version = update, last.Spec.Description, last.ResourceVersion
	}
	object, err := r.record(ctx, id, index, in, version)
	if err != nil {
		return nil
	}
	return object
}

// record sends a request, and adds it to the history unless it can have had no effect and told nothing.
func (r *registers) record(ctx context.Context, id, index int, in request, version string) (*opsv1alpha1.OperationTemplate, error) {
	call := time.Since(r.began)
	object, err := send(ctx, r.clients[id], registerName(index), in, version)
	op := porcupine.Operation{ClientId: id, Input: in, Call: int64(call), Return: int64(time.Since(r.began))}
	out := answerOf(object, err, registerName(index))
	if out.status == unknown && (in.verb == get || in.verb == list || errors.Is(err, syscall.ECONNREFUSED)) {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if op.Output = out; out.status == unknown {
		op.Return = math.MaxInt64 // It may yet take effect.
		r.unknown++
	}
	r.histories[index] = append(r.histories[index], op)
	return object, err
}

func send(ctx context.Context, client opsclient.OperationTemplateInterface, name string, in request, version string) (*opsv1alpha1.OperationTemplate, error) {
	object := &opsv1alpha1.OperationTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, Labels: map[string]string{registerLabel: name}},
		Spec:       commandTemplate(),
	}
	object.Spec.Description = in.value
	switch in.verb {
	case create:
		return client.Create(ctx, object, metav1.CreateOptions{})
	case update:
		return client.Update(ctx, object, metav1.UpdateOptions{})
	case patch:
		return client.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"description":%q}}`, in.value), metav1.PatchOptions{})
	case remove:
		return nil, client.Delete(ctx, name, metav1.DeleteOptions{})
	case get:
		return client.Get(ctx, name, metav1.GetOptions{})
	}
	// A replica answers this from its watch cache.
	found, err := client.List(ctx, metav1.ListOptions{LabelSelector: registerLabel + "=" + name})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func answerOf(object *opsv1alpha1.OperationTemplate, err error, name string) answer {
	var refusal *apierrors.StatusError
	switch {
	case err == nil && object != nil:
		return answer{ok, object.Spec.Description}
	case err == nil:
		return answer{status: ok}
	case !errors.As(err, &refusal) || apierrors.IsUnexpectedServerError(err) || refusal.ErrStatus.Details == nil || refusal.ErrStatus.Details.Name != name:
	case apierrors.IsNotFound(err):
		return answer{status: notFound}
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err):
		return answer{status: conflicted}
	}
	return answer{status: unknown}
}

// check reads every register once more, which shows a write that was lost since, and judges each history.
func (r *registers) check(t *testing.T) (summary string, found []breach) {
	t.Helper()
	var stored *opsv1alpha1.OperationTemplateList
	call := time.Since(r.began)
	harness.Must(t, process.Await(t.Context(), "the last read", func(ctx context.Context) (err error) {
		stored, err = r.clients[0].List(ctx, metav1.ListOptions{LabelSelector: registerLabel})
		return err
	}))
	values := map[string]string{}
	for _, object := range stored.Items {
		values[object.Name] = object.Spec.Description
	}
	counts, served := map[status]int{}, map[verb]bool{}
	for index, history := range r.histories {
		for _, op := range history {
			status := op.Output.(answer).status
			if counts[status]++; status == ok {
				served[op.Input.(request).verb] = true
			}
		}
		history = append(history, porcupine.Operation{
			Input: request{verb: list}, Output: answer{ok, values[registerName(index)]}, Call: int64(call), Return: int64(time.Since(r.began)),
		})
		if result := porcupine.CheckOperationsTimeout(registerModel, history, patience); result != porcupine.Ok {
			found = append(found, breachOf(linearizable, "%s is %s:\n%s", registerName(index), result, describe(history)))
		}
	}
	if !served[create] || !served[list] {
		t.Errorf("too few requests succeeded to show anything: %v", counts)
	}
	return fmt.Sprintf("the answers about %d registers: %v", len(r.histories), counts), found
}
