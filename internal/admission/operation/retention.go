package operation

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// checkRetention marks a Backup whose data a retention will delete, and refuses one that a retention couldn't govern.
func (r *review) checkRetention(ctx context.Context) error {
	isAsked := r.Retained || r.mandate.retained
	if !isAsked || r.decision.Spec.Type != opsv1alpha1.TypeBackup {
		return nil
	}
	// As for deleting a restore point by hand, the right must cover all templates.
	right := access.Type("delete", r.namespace(), opsv1alpha1.TypeBackup, "")
	if err := r.require(ctx, access.Need{Right: right, By: "a retention"}); err != nil {
		return err
	}
	if r.decision.Spec.Engine == opsv1alpha1.EngineVolSync {
		return refusal.Invalid(field.Forbidden(enginePath,
			"engine volsync can't delete one backup at a time, as a retention does; "+
				"use its parameter retain, or engine velero or snapshot"))
	}
	if engine, expires := r.engine.(engines.Expiring); expires && engine.HasOwnLifetime(r.draft()) {
		return refusal.Invalid(field.Forbidden(engines.ParametersPath("ttl"),
			"the engine would delete backups that the retention keeps; remove one of the two, or choose a template that fixes no ttl"))
	}
	r.decision.Admitted.Retained = true
	return nil
}
