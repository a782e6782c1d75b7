package keptlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	op      = &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "op", UID: "op-uid"}}
	ended   = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	running = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
)

// node answers with logs[container], followed by ":previous" or ":follow" where that is asked for. It fails for any other.
type node struct {
	*Keeper
	t       *testing.T
	cluster *fake.Clientset
	logs    map[string]string
}

func newNode(t *testing.T, logs map[string]string) *node {
	n := &node{t: t, cluster: fake.NewClientset(), logs: logs}
	n.Keeper = NewKeeper(n.cluster.CoreV1(), "system")
	n.cluster.PrependReactor("get", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		options := action.(clienttesting.GenericAction).GetValue().(*corev1.PodLogOptions)
		key := options.Container
		if options.Previous {
			key += ":previous"
		} else if options.Follow {
			key += ":follow"
		}
		if text, exists := n.logs[key]; exists {
			return true, &runtime.Unknown{Raw: []byte(text)}, nil
		}
		return true, nil, errors.New("the node doesn't answer")
	})
	return n
}

func podWith(state corev1.ContainerState, containers ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", UID: "pod-uid"}}
	for _, name := range containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, ContainerID: "id", State: state})
	}
	return pod
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) wantKept(op *opsv1alpha1.Operation, want string) {
	n.t.Helper()
	logs, err := List(n.t.Context(), n.cluster.CoreV1().Secrets("system"), op)
	n.must(err)
	var got []string
	for _, log := range logs {
		for _, container := range log.Containers {
			text, err := container.Text()
			n.must(err)
			got = append(got, fmt.Sprintf("%s/%s=%s", log.Pod.Name, container.Name, text))
		}
	}
	if all := strings.Join(got, " "); all != want {
		n.t.Errorf("kept %d bytes, %.80q; want %d, %.80q", len(all), all, len(want), want)
	}
}

func TestTheLastBytesAreKept(t *testing.T) {
	end := strings.Repeat("0123456789abcde\n", MaxBytes/16)
	n := newNode(t, map[string]string{"main": strings.Repeat("start", MaxBytes) + end})
	n.must(n.Keep(t.Context(), op, podWith(ended, "main")))
	n.wantKept(op, "pod/main="+end)

	elsewhere := op.DeepCopy()
	elsewhere.Namespace = "other"
	n.wantKept(elsewhere, "")
}

func TestManyContainersFitInASecret(t *testing.T) {
	noise := make([]byte, MaxBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	names, logs := strings.Fields("a b c d e f"), map[string]string{}
	for _, name := range names {
		logs[name] = string(noise)
	}
	n, pod := newNode(t, logs), podWith(ended, names...)
	n.must(n.Keep(t.Context(), op, pod))
	secret, err := n.secrets.Get(t.Context(), secretName(op, pod), metav1.GetOptions{})
	n.must(err)
	if size := Describe(secret).Size; size > corev1.MaxSecretSize || size < maxPodBytes {
		t.Errorf("%d bytes are stored", size)
	}
}

func TestALaterLogReplacesAnEarlierButNothingDoesNot(t *testing.T) {
	n, pod := newNode(t, map[string]string{"z": "first", "a": "first"}), podWith(ended, "z", "a")
	n.must(n.Keep(t.Context(), op, pod))
	for _, logs := range []map[string]string{{"a": "second"}, {"z": "unable to retrieve container logs for containerd://1"}} {
		if n.logs = logs; n.Keep(t.Context(), op, pod) == nil {
			t.Error("a log that can't be read is no error")
		}
		n.wantKept(op, "pod/z=first pod/a=second")
	}

	successor := podWith(ended, "a")
	successor.UID, n.logs = "another", map[string]string{"a": "third"}
	n.must(n.Keep(t.Context(), op, successor))
	n.wantKept(op, "pod/a=third")

	n.cluster.ClearActions()
	n.must(n.Keep(t.Context(), op, successor))
	for _, action := range n.cluster.Actions() {
		if action.GetVerb() != "get" {
			t.Errorf("an unchanged log cost a request to %s", action.GetVerb())
		}
	}
}

func TestARestartedContainerKeepsItsCrash(t *testing.T) {
	n, pod := newNode(t, map[string]string{"main:previous": "crash\n", "main": "starting\n"}), podWith(running, "main")
	pod.Status.ContainerStatuses[0].LastTerminationState = ended
	n.must(n.Keep(t.Context(), op, pod))
	n.wantKept(op, "pod/main=crash\nstarting\n")
}

func TestAPodThatNeverStartedLeavesNothing(t *testing.T) {
	n := newNode(t, nil)
	n.must(n.Keep(t.Context(), op, podWith(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}, "main")))
	if actions := n.cluster.Actions(); len(actions) > 0 {
		t.Errorf("requests: %v", actions)
	}
}

func TestWhatAPodSaysAsItIsStoppedIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, pod := newNode(t, map[string]string{"main": "working\n", "main:follow": "working\nterminated\n"}), podWith(running, "main")
		call, endCall := context.WithCancel(t.Context())
		n.must(n.KeepToEnd(call, op, pod))
		endCall()
		synctest.Wait()
		n.must(n.KeepToEnd(t.Context(), op, pod))
		n.wantKept(op, "pod/main=working\nterminated\n")
	})
}
