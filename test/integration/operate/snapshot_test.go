package operate

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

func TestRestoredSnapshotRunsNothingAgain(t *testing.T) {
	env := harness.Shared(t)
	waiting, running := busyNamespace(t, env)
	server, err := env.Processes.Service(cluster.APIServer)
	harness.Must(t, err)
	snapshot := func(verb, stdin string) harness.Result {
		return env.Run(t, process.Command{Path: server.Path, Stdin: stdin, Args: []string{"snapshot", verb, "-", "--data-dir", env.Path("data", cluster.APIServer)}})
	}
	saved := snapshot("save", "")
	harness.Must(t, saved.Err)
	later := placeholder(waiting.Namespace, "later")
	env.Create(t, later)

	env.StopComponent(t, cluster.APIServer)
	harness.WantText(t, fmt.Sprint(snapshot("restore", saved.Stdout[1:]).Err), "error: the snapshot is damaged")
	restored := snapshot("restore", saved.Stdout)
	harness.Must(t, restored.Err)
	harness.WantText(t, restored.Stderr, "The former store is kept in")
	env.StartComponent(t, cluster.APIServer)

	for _, op := range []*opsv1alpha1.Operation{waiting, running} {
		env.AwaitCondition(t, op, opsv1alpha1.ConditionFailed, metav1.ConditionTrue, "StoreRestored")
	}
	events, err := env.Clientset.AppsV1alpha1().ApplicationInstances(later.Namespace).Watch(t.Context(),
		metav1.ListOptions{ResourceVersion: later.ResourceVersion, TimeoutSeconds: new(int64(60))})
	if err == nil {
		defer events.Stop()
		if event := <-events.ResultChan(); event.Type == watch.Error {
			err = apierrors.FromObject(event.Object)
		}
	}
	if !apierrors.IsResourceExpired(err) {
		t.Errorf("a watch from before the restore got %v, want to be told to relist", err)
	}
	env.AwaitGone(t, later)

	// The controller was never restarted.
	again := placeholder(waiting.Namespace, "again")
	env.Create(t, again)
	env.AwaitCondition(t, again, "Ready", metav1.ConditionTrue, "")
	// By now the logs hold a start, a shutdown, an outage and etcd's own lines.
	wantJSON(t, env.Log(t, cluster.APIServer)+env.Log(t, cluster.Controller))
}

func TestFatalErrorsAreJSON(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	for name, flag := range map[string]string{cluster.APIServer: "--data-dir=", cluster.Controller: "--velero-namespace="} {
		program, err := env.Processes.Service(name)
		harness.Must(t, err)
		result := env.Run(t, process.Command{Path: program.Path, Args: []string{"--logging-format=json", flag}})
		harness.WantText(t, result.Stderr, flag[:len(flag)-1])
		wantJSON(t, result.Stdout+result.Stderr)
	}
}
