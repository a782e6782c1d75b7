package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// plantFaults takes the controllers' place, does what a faulty product would, and wants each check to say so.
func (r *trial) plantFaults() {
	t, ctx, w := r.t, r.t.Context(), r.workload
	// A namespace of its own, whatever the last one was in the middle of.
	user := w.tenants[0]
	user.life++
	namespace := user.namespace()
	r.must(user.furnish)
	release := r.Instance(namespace, releaseName)
	r.AwaitCondition(t, release, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	w.stopEngines()
	r.kill(controllers...)
	wantNone(t, r.verdict())

	operation := func(name string) *opsv1alpha1.Operation {
		op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: migration(placeholderName)}
		harness.Must(t, w.create(ctx, op))
		return op
	}
	begin := func(op *opsv1alpha1.Operation, name string) {
		work := argoObject("Workflow", namespace, name)
		work.SetLabels(map[string]string{opsv1alpha1.OperationLabel: string(op.UID)})
		r.must(func(ctx context.Context) error { return w.admin.Create(ctx, work) })
	}
	twice := operation("twice")
	begin(twice, "first")
	begin(twice, "second")
	begin(operation("beside"), "third")
	harness.Must(t, r.Client.Status().Patch(ctx, operation("idle"), phasePatch("Succeeded")))
	refused := operation("refused")
	refused.Status.Phase = opsv1alpha1.PhaseFailed
	meta.SetStatusCondition(&refused.Status.Conditions, metav1.Condition{Type: "Failed", Status: "True", Reason: "JobRefused", Message: lacksRight})
	harness.Must(t, r.Client.Status().Update(ctx, refused))
	givenUp := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "given-up"}}
	givenUp.Spec = specOf(releaseName, opsv1alpha1.TypeUpgrade, `{"valuesPatch":{"message":"never"}}`)
	harness.Must(t, w.create(ctx, givenUp))
	givenUp.Status.Phase = opsv1alpha1.PhaseFailed
	meta.SetStatusCondition(&givenUp.Status.Conditions, metav1.Condition{Type: "Failed", Status: "True", Reason: "StartInterrupted"})
	harness.Must(t, r.Client.Status().Update(ctx, givenUp))
	_, err := r.witness.etcd.Delete(ctx, operationKeys+namespace+"/"+operation("lost").Name)
	harness.Must(t, err)
	harness.Must(t, w.delete(ctx, operation("stuck")))

	// Flux removes the rendered ConfigMap, and the instance goes on saying Ready.
	harness.Must(t, r.Client.Delete(ctx, &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: releaseName}}))
	r.AwaitGone(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: releaseName}})

	register := r.plantLostUpdate()
	_, found := r.registers.check(t)
	unsettled, err := w.unsettled(ctx, func() string { return "" })
	harness.Must(t, err)
	// On this signal Go's runtime ends a program as it does on a fatal error.
	r.signal(secondServer, syscall.SIGABRT)
	r.until("the server to abort", func() bool { return len(crashes(t, r.Env, secondServer)) > 0 })
	found = slices.Concat(found, unsettled, r.verdict())

	wantCaught(t, found, []breach{
		{writesLast, "/lost was acknowledged"},
		{linearizable, register + " is Illegal"},
		{startsOnce, "/twice has started 2 times"},
		{noOverlap, "/beside, a Migration, started beside twice"},
		{honestSuccess, "/idle"},
		{workResumes, "/given-up"},
		{noFalseRefusal, "/refused"},
		{noUninstall, fmt.Sprintf("HelmRelease %s/%s", namespace, releaseName)},
		{noUninstall, fmt.Sprintf("ConfigMap %s/%s", namespace, releaseName)},
		{finalizersLetGo, "/stuck"},
		{converges, "/twice is Pending"},
		{converges, fmt.Sprintf("instance %s/%s", namespace, releaseName)},
		{noCrash, secondServer},
	})
}

// wantCaught wants, for each planted fault, a breach of its promise that mentions its detail.
func wantCaught(t *testing.T, found, planted []breach) {
	t.Helper()
	for _, want := range planted {
		if !slices.ContainsFunc(found, func(b breach) bool { return b.promise == want.promise && strings.Contains(b.detail, want.detail) }) {
			t.Errorf("the check that %s missed what was planted (%s); all that was found: %v", want.promise, want.detail, found)
		}
	}
}

// plantLostUpdate takes a register back to before an acknowledged write, behind the servers' backs.
func (r *trial) plantLostUpdate() (name string) {
	ctx, registers := r.t.Context(), r.registers
	index := registers.next()
	name = registerName(index)
	r.must(func(ctx context.Context) error {
		_, err := registers.record(ctx, 0, index, request{verb: create, value: "old"}, "")
		return client.IgnoreAlreadyExists(err)
	})
	old, err := r.witness.etcd.Get(ctx, templateKeys+name)
	harness.Must(r.t, err)
	_, err = registers.record(ctx, 1, index, request{verb: patch, value: "new"}, "")
	harness.Must(r.t, err)
	_, err = r.witness.etcd.Put(ctx, templateKeys+name, string(old.Kvs[0].Value))
	harness.Must(r.t, err)
	return name
}
