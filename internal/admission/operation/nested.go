package operation

import (
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
)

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
