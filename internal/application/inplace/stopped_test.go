package inplace_test

import (
	"context"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestStoppedInstanceStaysStopped(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
		r.isStopped = true
		r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app}, spec: {stopped: true}}`)
		web, db := get[appsv1.Deployment](r.cluster, ct.Namespace, "web"), get[appsv1.StatefulSet](r.cluster, ct.Namespace, "db")
		workloads.Stop(web)
		workloads.Stop(db)
		r.update(web)
		r.update(db)
		r.until(func() bool {
			web, db = get[appsv1.Deployment](r.cluster, ct.Namespace, "web"), get[appsv1.StatefulSet](r.cluster, ct.Namespace, "db")
			if *web.Spec.Replicas+*db.Spec.Replicas > 0 {
				t.Fatalf("a workload was started at step %s", r.step())
			}
			return false
		})
		r.Want(r.result, restored+": stays stopped, as spec.stopped asks")

		r.isStopped = false
		workloads.Start(web)
		workloads.Start(db)
		r.update(web)
		r.update(db)
		for range 4 {
			r.tick()
		}
		r.wantRunning(backedUp, r.claims...)
	})
}

func TestLogOfAnEndedPodGoesToItsOperation(t *testing.T) {
	eachWay(t, func(t *testing.T, begin func(*testing.T) *restore) {
		r := begin(t)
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
		r.ends(restored)
		if !slices.Contains(kept, "command/of-command") || !slices.Contains(kept, "back/of-cron") {
			t.Errorf("kept %q", kept)
		}
	})
}
