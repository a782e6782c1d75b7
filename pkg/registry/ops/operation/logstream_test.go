package operation

import (
	"bufio"
	"io"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestFollowerWakesOnWatches(t *testing.T) {
	c := storetest.Open[object](t, NewREST)
	op := c.MustCreate(admitted)
	host, podWatches := fake.NewClientset(), make(chan *watch.FakeWatcher, 8)
	host.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
		watcher := watch.NewFake()
		podWatches <- watcher
		return true, watcher, nil
	})
	stream, err := NewLogREST(c.REST, host.CoreV1()).(rest.GetterWithOptions).Get(c.Context("team"), "op",
		&opsv1alpha1.OperationLogOptions{Follow: true})
	c.Must(err)
	body, _, _, err := stream.(rest.ResourceStreamer).InputStream(t.Context(), "", "")
	c.Must(err)
	log := bufio.NewReader(body)

	// The Operation starts.
	operations := <-c.Memory.Watches
	op = c.MustUpdateStatus(op, `{status: {phase: Running, logsRef: {kind: Job, name: job}}}`)
	operations.Modify(op)

	// Another Pod changes, which is no reason to look, and then its own Pod starts.
	<-c.Memory.Watches
	pods := <-podWatches
	pods.Add(&corev1.Pod{})
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "job"}}},
		Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", ContainerID: "id"}}},
	}
	c.Must(host.Tracker().Add(pod))
	pods.Add(pod)
	_, err = log.Peek(1)
	c.Must(err)

	// The Operation ends.
	operations = <-c.Memory.Watches
	<-podWatches
	operations.Modify(c.MustUpdateStatus(op, `{status: {phase: Succeeded}}`))
	text, err := io.ReadAll(log)
	c.Must(err)
	lists := 0
	for _, action := range host.Actions() {
		if action.Matches("list", "pods") {
			lists++
		}
	}
	c.Want("the log, and the lists of Pods", "fake logs 3", string(text), lists)
}
