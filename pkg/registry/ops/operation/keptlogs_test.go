package operation

import (
	"context"
	"io"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// keptLogs is a finished Operation, on a cluster where only the user "reader" may get pods/log.
type keptLogs struct {
	*storetest.Client[object]
	t    *testing.T
	op   object
	host *fake.Clientset
	// nodeSays is every container's log.
	nodeSays string
}

func newKeptLogs(t *testing.T, status string) *keptLogs {
	k := &keptLogs{Client: storetest.Open[object](t, NewREST), t: t, host: fake.NewClientset()}
	k.op = k.MustUpdateStatus(k.MustCreate(admitted), `{status: {phase: Failed, startedAt: "2030-01-01T00:00:00Z", `+status+`}}`)
	k.host.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &runtime.Unknown{Raw: []byte(k.nodeSays)}, nil
	})
	return k
}

func (k *keptLogs) keep(name, job, log string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: name, OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: job, Controller: new(true)}},
			Annotations: map[string]string{keptlog.DefaultContainerAnnotation: "main"},
		},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", ContainerID: "1"}, {Name: "side", ContainerID: "2"}}},
	}
	k.nodeSays = log
	k.Must(keptlog.NewKeeper(k.host.CoreV1(), "system").Keep(k.t.Context(), k.op, pod))
	return pod
}

// read returns the log, or the error.
func (k *keptLogs) read(caller string, options opsv1alpha1.OperationLogOptions) string {
	rights := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetUser().GetName() == "reader" && a.GetVerb()+a.GetResource()+a.GetSubresource()+a.GetNamespace() == "getpodslogteam" {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
	log := WithKeptLogs(NewLogREST(k.REST, k.host.CoreV1()), k.host.CoreV1().Secrets("system"), rights)
	ctx := request.WithUser(k.Context("team"), &user.DefaultInfo{Name: caller})
	stream, err := log.(rest.GetterWithOptions).Get(ctx, "op", &options)
	if err != nil {
		return err.Error()
	}
	body, _, _, err := stream.(rest.ResourceStreamer).InputStream(ctx, "", "")
	k.Must(err)
	text, err := io.ReadAll(body)
	k.Must(err)
	return string(text)
}

func TestKeptLogOfACommandNeedsNoMoreRights(t *testing.T) {
	k := newKeptLogs(t, "logsRef: {kind: Job, name: job}")
	pod := k.keep("pod", "job", "1\n2\n3\n")
	k.Want("the log", "1\n2\n3\n", k.read("requester", opsv1alpha1.OperationLogOptions{}))
	k.Want("its tail", "2\n3\n", k.read("requester", opsv1alpha1.OperationLogOptions{TailLines: new(int64(2)), Follow: true}))

	k.Must(k.host.Tracker().Add(pod))
	k.nodeSays = "all of it\n"
	k.Want("the log of a Pod that is still there", "all of it\n", k.read("requester", opsv1alpha1.OperationLogOptions{}))

	pod.DeletionTimestamp = new(metav1.Now())
	k.Must(k.host.Tracker().Update(corev1.SchemeGroupVersion.WithResource("pods"), pod, "team"))
	k.Want("the log of one that is going", "1\n2\n3\n", k.read("requester", opsv1alpha1.OperationLogOptions{}))
}

func TestKeptLogOfTheApplicationNeedsPodsLog(t *testing.T) {
	const withheld = "the log of Pod hook is kept, and reading it needs the verb get on pods/log in namespace team"
	upgrade := newKeptLogs(t, "")
	upgrade.keep("hook", "pre-upgrade", "boom\n")
	upgrade.Want("with the right", "==> hook/main <==\nboom\n==> hook/side <==\nboom\n", upgrade.read("reader", opsv1alpha1.OperationLogOptions{}))
	upgrade.Want("without it", `operations/log.ops.vworkspace.io "op" is forbidden: `+withheld,
		upgrade.read("requester", opsv1alpha1.OperationLogOptions{Follow: true}))

	mixed := newKeptLogs(t, "logsRef: {kind: Job, name: job}")
	mixed.keep("hook", "pre-upgrade", "boom\n")
	mixed.keep("pod", "job", "mine\n")
	mixed.Want("beside the requester's own", "mine\n==> "+withheld+" <==\n", mixed.read("requester", opsv1alpha1.OperationLogOptions{}))
}
