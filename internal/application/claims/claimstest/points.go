package claimstest

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Point is the Restorable RestorePoint of a Backup of instance app, listed in a namespace. Ref is its status.engineRef.
func Point(backup *Operation, namespace, ref string) string {
	operation := backup.Operation
	return fmt.Sprintf(`{apiVersion: ops.vworkspace.io/v1alpha1, kind: RestorePoint, metadata: {name: point, namespace: %s}, status: {
  engine: %s, engineRef: {%s}, chart: {release: app}, conditions: [{type: Restorable, status: "True"}],
  source: {namespace: %s, namespaceUID: %[4]s-uid, instance: app, operationUID: "%[5]s"}}}`,
		namespace, operation.Spec.Engine, ref, operation.Namespace, operation.UID)
}

// RestoreFrom creates instance copy of release app in another namespace, and the Restore for its spec.restoreFrom.
// That names the RestorePoint point of a namespace, which need not exist.
func (w *World) RestoreFrom(namespace, pointNamespace string) *Operation {
	w.T.Helper()
	var point opsv1alpha1.RestorePoint
	w.Must(client.IgnoreNotFound(w.Client.Get(w.T.Context(), client.ObjectKey{Namespace: pointNamespace, Name: "point"}, &point)))
	restore := w.Operation("restore-into-"+namespace, opsv1alpha1.TypeRestore, "restorePoint: point, inPlace: true")
	target := restore.Target
	target.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: "copy"}
	target.Spec.Chart.Version = target.Status.DeployedVersion
	target.Spec.RestoreFrom = &appsv1alpha1.RestoreFrom{Namespace: pointNamespace, Name: "point"}
	target.Status = appsv1alpha1.ApplicationInstanceStatus{Restore: &appsv1alpha1.RestoreStatus{RestorePointUID: point.UID}}
	w.Add(NamespaceObject(namespace))
	w.Must(w.Client.Create(w.T.Context(), target))
	restore.Operation.Namespace, restore.Operation.Spec.TargetRef.Name = namespace, target.Name
	restore.Operation.Labels = map[string]string{opsv1alpha1.RestoreFromLabel: string(target.UID)}
	return restore
}

// RefuseSecrets has the cluster answer the Operation's creation of a Secret with an error.
func (o *Operation) RefuseSecrets(refusal error) {
	o.Client = secretless{Client: o.Client, refusal: refusal}
	o.Deployer = func() (client.Client, error) { return o.Client, nil }
}

type secretless struct {
	client.Client
	refusal error
}

func (s secretless) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if _, isSecret := object.(*corev1.Secret); isSecret {
		return s.refusal
	}
	return s.Client.Create(ctx, object, options...)
}
