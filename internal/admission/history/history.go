// Package history keeps tenants from cutting a namespace's history.keepAtLeast short.
//
// However an Operation is deleted, the controller holds it by its finalizer until that time has passed.
// So all that admission has to guard is the finalizer.
package history

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type request = rule.Request[*opsv1alpha1.Operation]

type rules struct {
	reader  lookup.Reader
	checker *access.Checker
	clock   clock.PassiveClock
}

// Plugin returns the plugin that guards the finalizer, and tells whoever deletes an Operation how long that will wait.
func Plugin(reader lookup.Reader, checker *access.Checker, clock clock.PassiveClock) admission.Interface {
	p := rules{reader, checker, clock}
	return admission.NewChainHandler(rule.Late(p.keepFinalizer, admission.Update), rule.Late(p.warnOfWait, admission.Delete))
}

func (p rules) keepFinalizer(ctx context.Context, r request) error {
	if !slices.Contains(r.Old.Finalizers, opsv1alpha1.Finalizer) || slices.Contains(r.Object.Finalizers, opsv1alpha1.Finalizer) {
		return nil
	}
	return lookup.Confirmed(p.reader, func(reader lookup.Reader) error {
		kept, err := p.whyKept(ctx, reader, r.Old)
		if kept == "" {
			return err
		}
		// Whoever runs the cluster could change the policy too.
		if isTrusted, err := p.checker.NewSession().IsDelegate(ctx, r.GetUserInfo(), metav1.NamespaceAll); isTrusted || err != nil {
			return err
		}
		refused := refusal.Forbidden(opsv1alpha1.CauseHistoryKept, "%s; leave its finalizer, and it is deleted then", kept)
		refused.Cause.Field = "metadata.finalizers"
		return refused
	})
}

func (p rules) warnOfWait(ctx context.Context, r request) error {
	// A warning is not worth failing a deletion for.
	if kept, _ := p.whyKept(ctx, p.reader, r.Old); kept != "" {
		rule.Warn(ctx, []string{kept + ", and its deletion waits until then"})
	}
	return nil
}

// whyKept says until when an Operation must stay, or nothing.
func (p rules) whyKept(ctx context.Context, reader lookup.Reader, op *opsv1alpha1.Operation) (string, error) {
	// Where no history is kept, an Operation can be removed even while its namespace can't be read.
	cluster, err := reader.Cluster(ctx)
	if err != nil || cluster == nil || !slices.ContainsFunc(cluster.Spec.NamespacePolicies, keepsHistory) {
		return "", err
	}
	namespace, err := lookup.OperationPolicy(ctx, reader, op.Namespace)
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	history, keeps := namespace.History(), "the namespace's history.keepAtLeast keeps Operation "+op.Name
	switch until := history.KeptUntil(op); {
	case history.KeepAtLeast > 0 && !op.Status.Phase.Terminal():
		return keeps + " for " + string(namespace.Policy.History.KeepAtLeast) + " after it has finished", nil
	case p.clock.Now().Before(until):
		return keeps + " until " + until.UTC().Format(time.RFC3339), nil
	}
	return "", nil
}

func keepsHistory(policy opsv1alpha1.NamespacePolicy) bool {
	return policy.History != nil && policy.History.KeepAtLeast != ""
}
