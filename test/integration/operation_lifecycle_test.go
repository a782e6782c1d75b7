package integration

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// startCommand returns once the Operation's Job exists.
func (o *opTarget) startCommand(op *opsv1alpha1.Operation) *batchv1.Job {
	o.t.Helper()
	o.Create(o.t, op)
	o.await(op, "Running")
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: op.Namespace, Name: op.Status.EngineRef.Name}}
	o.Await(o.t, job, func() error { return nil })
	o.await(op, "Running/JobPending")
	return job
}

func TestOperationWaitsClearByThemselves(t *testing.T) {
	t.Parallel()
	o := newOpTarget(t, opPlaceholder)
	alone := &opsv1alpha1.OperationTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "alone-"},
		Spec:       opsv1alpha1.OperationTemplateSpec{Type: opsv1alpha1.TypeRunCommand, Engine: opsv1alpha1.EngineJob, Exclusive: true, Parameters: o.command("").Spec.Parameters},
	}
	o.CreateForTest(t, alone)
	first := o.command("first")
	first.Spec.Template, first.Spec.Parameters = alone.Name, nil
	o.startCommand(first)

	second, impatient := o.command("second"), o.command("impatient")
	second.Spec.Approvals, impatient.Spec.WaitTimeout = &opsv1alpha1.Approvals{Required: new(true)}, "2s"
	o.wantWarnings(second, "AwaitingApproval", "Operation first (RunCommand of blog) must finish first")
	o.Create(t, second, impatient)
	o.await(impatient, "Failed/WaitTimedOut")
	o.await(second, "Blocked/AwaitingApproval")
	approver := o.UserWithRoles(t, second.Namespace, "approver", "vworkspace:approver")
	approver.Kubectl(t, "patch", "operation", "second", "-n", second.Namespace, "--type=merge", "-p", `{"spec":{"approvals":{"decision":"Approved"}}}`)
	o.await(second, "Blocked/ConflictingOperation")

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: second.Namespace}}
	o.patch(namespace, `{"metadata":{"labels":{"managed-by":null}}}`)
	o.await(second, "Blocked/NamespaceNotGated")
	o.patch(namespace, `{"metadata":{"labels":{"managed-by":"vworkspace"}}}`)
	o.await(second, "Blocked/ConflictingOperation")
	o.patch(first, `{"spec":{"cancel":true}}`)
	o.await(first, "Cancelled/CancelRequested")
	o.await(second, "Running")
}

func TestOperationEndings(t *testing.T) {
	t.Parallel()
	tests := map[string]func(*testing.T, *opTarget, *opsv1alpha1.Operation){
		"timeout and TTL": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			op.Spec.Timeout = "2s"
			o.Create(t, op)
			o.await(op, "Failed/TimedOut")
			o.patch(op, `{"spec":{"ttlSecondsAfterFinished":1}}`)
			o.AwaitGone(t, op)
		},
		"deletion": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			job := o.startCommand(op)
			harness.Must(t, o.Client.Delete(t.Context(), op))
			o.AwaitGone(t, op)
			o.AwaitGone(t, job)
		},
		"target deleted": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			o.startCommand(op)
			harness.Must(t, o.Client.Delete(t.Context(), o.instance))
			o.await(op, "Cancelled/TargetDeleted")
		},
		"namespace deleted": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			o.startCommand(op)
			harness.Must(t, o.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: op.Namespace}}))
			o.AwaitGone(t, op)
		},
		"restored by Velero": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			op.Labels = map[string]string{"velero.io/restore-name": "all"}
			o.Create(t, op)
			o.await(op, "Failed/RestoredFromBackup")
		},
		"a child of the controller's": func(t *testing.T, o *opTarget, op *opsv1alpha1.Operation) {
			o.startCommand(op)
			child := o.command("child")
			child.Labels = map[string]string{opsv1alpha1.ParentOperationLabel: string(op.UID)}
			o.ServiceAccount(t, "vworkspace-system", "vworkspace-controller").Create(t, child)
			o.await(child, "Running")
			o.patch(op, `{"spec":{"cancel":true}}`)
			o.await(child, "Cancelled/ParentStopped")
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOpTarget(t, opPlaceholder)
			test(t, o, o.command("work"))
		})
	}
}

func TestOperationSurvivesARestart(t *testing.T) {
	o := newOpTarget(t, opPlaceholder)
	robbed, waiting := o.command("robbed"), o.command("waiting")
	waiting.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	o.Create(t, waiting)
	o.await(waiting, "Blocked")
	job, version := o.startCommand(robbed), waiting.ResourceVersion

	o.StopComponent(t, cluster.Controller)
	harness.Must(t, o.Client.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	o.StartComponent(t, cluster.Controller)
	o.await(robbed, "Failed/ExternalDeletion")
	if jobs := o.Kubectl(t, "get", "jobs", "-n", job.Namespace, "-o=name"); jobs != "" {
		t.Errorf("the work was started again: %s", jobs)
	}
	if o.await(waiting, "Blocked"); waiting.ResourceVersion != version {
		t.Error("the restart wrote to an Operation at rest")
	}
}
