package inplace

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Parameters is the part of a restore's parameters that Schema describes.
type Parameters struct {
	InPlace       bool   `json:"inPlace"`
	RetainFor     string `json:"retainFor"`
	UndoOperation string `json:"undoOperation"`
}

// Schema continues the properties of a restore's schema.
const Schema = `
  inPlace:
    type: boolean
    description: Fills new volumes from the backup, and restarts the application on them. The old volumes are retained.
    default: false
  retainFor:
    type: string
    description: How long the replaced volumes are kept, such as 72h or 30d. By default as the namespace's policy says, or for ever.
    maxLength: 32
  undoOperation:
    type: string
    description: Instead of a backup, the Restore of this namespace whose replaced volumes to put back. It implies inPlace.
    ` + claims.NameSchema

// The key of status.outputs that a restore's template gains, and its meaning.
const (
	Output        = "retainedVolumes"
	OutputMeaning = "With inPlace, the PersistentVolumes that hold the replaced data, comma-separated."
)

// maxRetention is ten years, as for a backup.
const maxRetention = 3650 * 24 * time.Hour

func (p Parameters) replacesVolumes() bool {
	return p.InPlace || p.UndoOperation != ""
}

// Validate returns a restore template's check. The engine's own is left out for an undo, which names no backup.
func Validate[P any](
	ofEngine func(*opsv1alpha1.OperationSpec, P) field.ErrorList,
) func(*opsv1alpha1.OperationSpec, *runtime.RawExtension) field.ErrorList {
	return func(spec *opsv1alpha1.OperationSpec, raw *runtime.RawExtension) field.ErrorList {
		return engines.Typed(func(_ *opsv1alpha1.OperationSpec, p Parameters) field.ErrorList {
			if p.UndoOperation != "" {
				return p.validate()
			}
			return append(p.validate(), engines.Typed(ofEngine)(spec, raw)...)
		})(spec, raw)
	}
}

func (p Parameters) validate() field.ErrorList {
	path := engines.ParametersPath("retainFor")
	switch _, isValid := engines.ParsePeriod(p.RetainFor, time.Second, maxRetention); {
	case p.RetainFor == "":
	case !p.replacesVolumes():
		return field.ErrorList{field.Forbidden(path, "needs inPlace, since no other restore replaces a volume")}
	case !isValid:
		return field.ErrorList{field.Invalid(path, p.RetainFor, "must be from 1s to 3650d, such as 72h or 30d")}
	}
	return nil
}
