package inplace_test

import (
	"context"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestStoppedInstanceStaysStopped(t *testing.T) {
	r := newRestore(t, byMover)
	r.isStopped = true
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, spec: {stopped: true}}`)
	change := func(do func(client.Object)) {
		for _, object := range []client.Object{get[appsv1.Deployment](r.cluster, ct.Namespace, "web"), get[appsv1.StatefulSet](r.cluster, ct.Namespace, "db")} {
			do(object)
			r.update(object)
		}
	}
	change(workloads.Stop)
	r.refuse = func(_ string, object client.Object) error {
		if workloads.SettingOf(object).Replicas > 0 {
			t.Fatalf("%s was started at step %s", object.GetName(), r.step())
		}
		return nil
	}
	r.begin().driver.Verify = func(ending engines.Result) {
		r.isStopped, r.refuse = false, nil
		change(workloads.Start)
		r.verify(ending)
	}
	r.ends(restored + ": stays stopped, as spec.stopped asks")
}

func TestLogOfAnEndedPodGoesToItsOperation(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("StoppingWorkloads")
	command := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: "command", UID: "command-uid"}}
	r.Must(r.Client.Create(t.Context(), command))
	for name, labels := range map[string]map[string]string{"of-command": {opsv1alpha1.OperationLabel: string(command.UID)}, "of-cron": nil} {
		pod := podOn(name, webClaim)
		pod.Labels, pod.Status.Phase = labels, corev1.PodSucceeded
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: name, Controller: new(true)}}
		r.Must(r.Client.Create(t.Context(), pod))
	}
	var kept []string
	r.op.KeepLog = func(_ context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod) error {
		kept = append(kept, op.Name+"/"+pod.Name)
		return nil
	}
	r.op.Observe()
	if !slices.Contains(kept, "command/of-command") || !slices.Contains(kept, "back/of-cron") {
		t.Errorf("kept %q", kept)
	}
}

// Otherwise a stop would end the wait for an application that never comes up on the backup, as a success.
func TestStopDuringARestoreWaitsForItsEnd(t *testing.T) {
	r := newRestore(t, byMover).begin()
	r.crashing = true
	r.reach("StartingWorkloads").linger(3)
	r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, spec: {stopped: true}}`)
	r.linger(10)
	r.Want(r.driver.Result, "Running/StartingWorkloads: Deployment web")
	r.driver.Cancel()
	r.ends(undone)
}
