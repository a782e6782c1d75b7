package inplace

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Parameters is the part of a restore's parameters that Schema describes.
type Parameters struct {
	InPlace        bool   `json:"inPlace"`
	RetainFor      string `json:"retainFor"`
	UndoOperation  string `json:"undoOperation"`
	Release        string `json:"release"`
	RestoreSecrets *bool  `json:"restoreSecrets"`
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
  release:
    type: string
    enum: [Keep, Revert]
    description: With inPlace, Revert also puts the instance's chart version and values back to the backup's. It needs update on the instance.
    default: Keep
  restoreSecrets:
    type: boolean
    description: With inPlace, puts the application's Secrets back with the data. It needs update on the instance. By default only with Revert.
  undoOperation:
    type: string
    description: Instead of a backup, the Restore of this namespace whose replaced volumes, Secrets, version and values to put back. It implies inPlace.
    ` + claims.NameSchema

// The key of status.outputs that a restore's template gains, and its meaning.
const (
	Output        = "retainedVolumes"
	OutputMeaning = "With inPlace, the PersistentVolumes that hold the replaced data, comma-separated."
)

// releaseRevert is the value of Parameters.Release that changes the instance.
const releaseRevert = "Revert"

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
	const alone = "needs inPlace, since no other restore replaces the data that the application runs on"
	switch {
	case p.replacesVolumes():
	case p.Release == releaseRevert:
		return field.ErrorList{field.Forbidden(engines.ParametersPath("release"), alone)}
	case ptr.Deref(p.RestoreSecrets, false):
		return field.ErrorList{field.Forbidden(engines.ParametersPath("restoreSecrets"), alone)}
	}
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
