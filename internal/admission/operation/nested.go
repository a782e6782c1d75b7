package operation

import (
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// This file serves the kinds that hold an Operation in spec.operation: schedules and FleetOperations.

// UnderSpecOperation has a refusal of an Operation name the fields of the object that holds its spec: spec.x becomes spec.operation.x.
func UnderSpecOperation(err error) error {
	move := func(path string) string { return strings.Replace(path, "spec.", "spec.operation.", 1) }
	if refused := refusal.Own(err); refused != nil {
		refused.Cause.Field = move(refused.Cause.Field)
		for _, wrong := range refused.Fields {
			wrong.Field = move(wrong.Field)
		}
	}
	return err
}

// RetentionWarnings says what an edit that adds or removes a retention means for the backups that its owner has taken.
func RetentionWarnings(owner string, retention, was *opsv1alpha1.Retention) []string {
	switch {
	case was == nil && retention != nil:
		return []string{"spec.retention also deletes the backups that this " + owner + " has already taken, unless a rule keeps them; " +
			"those that it keeps still expire as before, unless you pin them"}
	case was != nil && retention == nil:
		return []string{"the backups that were taken under spec.retention don't expire, and now stay until you delete their restore points"}
	}
	return nil
}
