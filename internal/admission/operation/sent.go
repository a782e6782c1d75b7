package operation

import (
	"cmp"
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type sentKey struct{}

// RememberSent keeps a copy of an Operation that is being created in someone else's name. Call it
// before the cluster's webhooks and policies can change the object, and give Plugin the context.
func RememberSent(ctx context.Context, a admission.Attributes) context.Context {
	op, isOperation := a.GetObject().(*opsv1alpha1.Operation)
	if !isOperation || a.GetOperation() != admission.Create {
		return ctx
	}
	for _, delegation := range delegations {
		if _, labelled := op.Labels[delegation.label]; labelled {
			return context.WithValue(ctx, sentKey{}, op.DeepCopy())
		}
	}
	return ctx
}

// rememberedSent returns RememberSent's copy, or nil.
func rememberedSent(ctx context.Context) *opsv1alpha1.Operation {
	sent, _ := ctx.Value(sentKey{}).(*opsv1alpha1.Operation)
	return sent
}

// restoreMarks puts back the name, and our own labels and annotations, as they were sent. Without them
// the Operation would run with the controller's rights, and the controller would not find it again.
func restoreMarks(op, sent *opsv1alpha1.Operation) {
	const ours = opsv1alpha1.GroupName + "/"
	op.Name = cmp.Or(sent.Name, op.Name)
	for key, value := range sent.Labels {
		if strings.HasPrefix(key, ours) {
			metav1.SetMetaDataLabel(&op.ObjectMeta, key, value)
		}
	}
	for key, value := range sent.Annotations {
		if strings.HasPrefix(key, ours) {
			metav1.SetMetaDataAnnotation(&op.ObjectMeta, key, value)
		}
	}
}
