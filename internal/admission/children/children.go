// Package children admits an Operation that is a step of another. A child acts for
// its parent's requester, and doesn't conflict with its parent.
package children

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type operation = *opsv1alpha1.Operation

type plugin struct {
	reader  lookup.Reader
	checker *access.Checker
}

// New returns the plugin.
func New(reader lookup.Reader, checker *access.Checker) admission.Interface {
	return rule.Early(plugin{reader, checker}.admit, admission.Create)
}

func (p plugin) admit(ctx context.Context, r rule.Request[operation]) error {
	child := r.Object
	uid, labelled := child.Labels[opsv1alpha1.ParentOperationLabel]
	if !labelled {
		return nil
	}
	parent, err := p.running(ctx, child.Namespace, types.UID(uid))
	if err != nil {
		return err
	}
	const label = "the label " + opsv1alpha1.ParentOperationLabel
	if parent == nil {
		return r.Forbid("%s must hold the UID of an Operation that is running in this namespace", label)
	}
	if parent.Status.Admitted.TargetUID != child.Status.Admitted.TargetUID {
		return r.Forbid("%s needs the same target as parent %q, which is %q", label, parent.Name, parent.Spec.TargetRef.Name)
	}

	account := parent.Status.ServiceAccountName
	fromWorkflow := account != "" && account != opsv1alpha1.RunnerServiceAccount &&
		r.GetUserInfo().GetName() == serviceaccount.MakeUsername(parent.Namespace, account)
	if !fromWorkflow {
		if delegate, err := p.checker.IsDelegate(ctx, r.GetUserInfo(), child.Namespace); err != nil {
			return err
		} else if !delegate {
			return r.Forbid("%s is accepted only from the controller, or from the parent workflow's own ServiceAccount, which can't be %s",
				label, opsv1alpha1.RunnerServiceAccount)
		}
	}

	child.Status.RequestedBy = parent.Status.RequestedBy.DeepCopy()
	// The server writes the reference, so that it names the parent rightly and needs no right to delete.
	child.OwnerReferences = append(
		slices.DeleteFunc(child.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == parent.UID }),
		metav1.OwnerReference{APIVersion: opsv1alpha1.SchemeGroupVersion.String(), Kind: "Operation", Name: parent.Name, UID: parent.UID})
	if !fromWorkflow || child.Spec.Type == opsv1alpha1.TypeBackup {
		inheritApproval(child, parent)
	}
	return nil
}

// running ends with a live read, since the cache could lag behind another replica.
func (p plugin) running(ctx context.Context, namespace string, uid types.UID) (operation, error) {
	unfinished, err := p.reader.Unfinished(ctx, namespace)
	index := slices.IndexFunc(unfinished, func(op operation) bool { return op.UID == uid })
	if index < 0 {
		return nil, err
	}
	parent, err := p.reader.Operation(ctx, namespace, unfinished[index].Name)
	if err != nil || parent.UID != uid || parent.Status.Phase != opsv1alpha1.PhaseRunning {
		return nil, client.IgnoreNotFound(err)
	}
	return parent, nil
}

func inheritApproval(child, parent operation) {
	given := parent.Spec.Approvals
	if given == nil || given.Decision != opsv1alpha1.DecisionApproved {
		return
	}
	approvals := ptr.Deref(child.Spec.Approvals, opsv1alpha1.Approvals{})
	approvals.Decision, approvals.ApprovedBy, approvals.ApprovedAt = given.Decision, given.ApprovedBy, given.ApprovedAt.DeepCopy()
	child.Spec.Approvals = &approvals
}
