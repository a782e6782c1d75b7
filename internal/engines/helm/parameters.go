package helm

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const schema = `
type: object
properties:
  targetVersion:
    type: string
    description: >-
      The chart version to upgrade to, as one exact SemVer version such as 6.7.0.
      One of targetVersion, toLatest, toRevision and valuesPatch must be set.
  toLatest:
    type: boolean
    description: >-
      Upgrades to the instance's status.availableVersion, as it is when the Operation is created. It is refused if there is none.
      A schedule then skips its tick, as it does if that version has already failed on the instance. Not with targetVersion.
  toRevision:
    type: integer
    minimum: 1
    description: >-
      The number of one of the instance's status.revisions, whose chart and values are deployed. Data is not rolled back. Needs the verb
      update on the instance, and get on each Secret that it newly names. Not with targetVersion, toLatest or valuesPatch.
  valuesPatch:
    type: object
    description: A JSON merge patch for the instance's inline values, in which null removes a key. Needs the verb update on the instance.
  planOnly:
    type: boolean
    description: Computes the plan, which the subresource plan serves, and changes nothing. Defaults to false.
  onFailure:
    type: string
    enum: [Rollback, RollbackAndRestore]
    description: >-
      What a failed upgrade does. Rollback, the default, puts the instance's spec back, unless someone has changed it since.
      RollbackAndRestore implies backupFirst, and then restores that backup in place too; it needs the right to create that Restore.
  backupFirst:
    type: boolean
    description: Runs a child Backup first, and upgrades only if it succeeds. Needs the right to create that Backup. Defaults to false.
`

type parameters struct {
	TargetVersion string                     `json:"targetVersion"`
	ToLatest      bool                       `json:"toLatest"`
	ToRevision    int64                      `json:"toRevision"`
	ValuesPatch   *runtime.RawExtension      `json:"valuesPatch"`
	PlanOnly      bool                       `json:"planOnly"`
	OnFailure     appsv1alpha1.FailurePolicy `json:"onFailure"`
	BackupFirst   *bool                      `json:"backupFirst"`
}

func validate(_ *opsv1alpha1.OperationSpec, p parameters) field.ErrorList {
	var errs field.ErrorList
	path := engines.ParametersPath("targetVersion")
	hasVersion, hasRevision := p.TargetVersion != "", p.ToRevision != 0
	if !hasVersion && !p.ToLatest && !hasRevision && p.ValuesPatch == nil {
		errs = append(errs, field.Required(path, "set targetVersion, valuesPatch or both, or else toLatest or toRevision"))
	} else if _, err := chartref.ParseVersion(p.TargetVersion); err != nil && hasVersion {
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
	exclude := func(areBothSet bool, name, other string) {
		if areBothSet {
			errs = append(errs, field.Forbidden(engines.ParametersPath(name), "can't be set together with "+other+"; remove one of the two"))
		}
	}
	exclude(p.ToLatest && hasVersion, "toLatest", "targetVersion")
	exclude(hasRevision && hasVersion, "toRevision", "targetVersion")
	exclude(hasRevision && p.ToLatest, "toRevision", "toLatest")
	exclude(hasRevision && p.ValuesPatch != nil, "toRevision", "valuesPatch")
	if p.guards().restores && p.BackupFirst != nil && !*p.BackupFirst {
		const fix = "onFailure RollbackAndRestore needs a backup; remove this parameter"
		errs = append(errs, field.Invalid(engines.ParametersPath("backupFirst"), false, fix))
	}
	return errs
}

// guards is what an Upgrade does around each leg, beyond putting the release back after a failure.
type guards struct {
	backsUp, restores bool
}

func guardsOf(wanted *appsv1alpha1.UpgradePolicy) guards {
	if wanted == nil {
		return guards{}
	}
	restores := wanted.OnFailure == appsv1alpha1.OnFailureRollbackAndRestore
	return guards{backsUp: wanted.BackupFirst || restores, restores: restores}
}

func (p parameters) guards() guards {
	return guardsOf(&appsv1alpha1.UpgradePolicy{BackupFirst: p.BackupFirst != nil && *p.BackupFirst, OnFailure: p.OnFailure})
}

// and returns the guards that either has.
func (g guards) and(other guards) guards {
	return guards{backsUp: g.backsUp || other.backsUp, restores: g.restores || other.restores}
}
