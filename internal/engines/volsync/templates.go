package volsync

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const capability = "ops.vworkspace.io/replicate"

// location is the parameters that both templates have.
type location struct {
	PVC        string `json:"pvc"`
	Repository struct {
		SecretName string `json:"secretName"`
	} `json:"repository"`
}

const repositorySchema = `
  repository:
    type: object
    description: The restic repository. Give each claim one of its own.
    required: [secretName]
    properties:
      secretName:
        type: string
        description: The Secret of this namespace that holds RESTIC_REPOSITORY, RESTIC_PASSWORD and the store's credentials. Needs get on it.
        maxLength: 253
        pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
      type:
        type: string
        description: The kind of repository. Only restic is supported.
        enum: [restic]`

type backupParameters struct {
	location
	CopyMethod              string `json:"copyMethod"`
	VolumeSnapshotClassName string `json:"volumeSnapshotClassName"`
	Retain                  retain `json:"retain"`
}

// The patterns of within and last matter: both reach restic's command line unquoted.
const backupSchema = `
type: object
required: [repository, retain]
properties:
  pvc:
    type: string
    description: The claim of the application to back up. It may be left out when there is only one.
    ` + claims.NameSchema + repositorySchema + `
  copyMethod:
    type: string
    description: What restic reads. Snapshot (the default) and Clone are copies of one moment; Direct is the live volume.
    enum: [Snapshot, Clone, Direct]
    default: Snapshot
  volumeSnapshotClassName:
    type: string
    description: The VolumeSnapshotClass to use. By default, the driver's default class.
    ` + claims.NameSchema + `
  retain:
    type: object
    description: Which of the repository's snapshots to keep. This backup forgets all others.
    minProperties: 1
    properties:
      hourly: {type: integer, minimum: 1, maximum: 100000, description: How many hourly snapshots to keep.}
      daily: {type: integer, minimum: 1, maximum: 100000, description: How many daily snapshots to keep.}
      weekly: {type: integer, minimum: 1, maximum: 100000, description: How many weekly snapshots to keep.}
      monthly: {type: integer, minimum: 1, maximum: 100000, description: How many monthly snapshots to keep.}
      yearly: {type: integer, minimum: 1, maximum: 100000, description: How many yearly snapshots to keep.}
      within:
        type: string
        description: Keeps every snapshot this close to the newest, such as 30d or 1y6m (years, months, days, hours).
        pattern: '^([1-9][0-9]{0,4}[ymdh]){1,4}$'
      last:
        type: string
        description: How many of the newest snapshots to keep, as a string such as "5".
        pattern: '^[1-9][0-9]{0,4}$'
  direction:
    type: string
    description: Which end of the copy the claim is. It follows from the type, so it may be left out.
    enum: [source]`

type restoreParameters struct {
	inplace.Parameters
	location
	Capacity    string `json:"capacity"`
	RestoreAsOf string `json:"restoreAsOf"`
	Previous    *int32 `json:"previous"`
}

const restoreSchema = `
type: object
required: [repository]
properties:
  pvc:
    type: string
    description: The name of the new claim, or with inPlace the one to replace. By default, that of the claim that was backed up to the repository.
    ` + claims.NameSchema + repositorySchema + `
  capacity:
    type: string
    description: The size of the new claim, such as 10Gi. By default, that of the claim that was backed up.
    pattern: '^[0-9]{1,18}(\.[0-9]{1,3})?([KMGTP]i|[kMGTP])?$'
  restoreAsOf:
    type: string
    description: Restores the newest snapshot taken up to this time, such as 2026-01-31T04:00:00Z. By default, the newest of all.
    maxLength: 40
  previous:
    type: integer
    description: Goes this many snapshots further back.
    minimum: 0
    maximum: 100000
  direction:
    type: string
    description: Which end of the copy the claim is. It follows from the type, so it may be left out.
    enum: [destination]` + inplace.Schema

// Templates returns backup.volsync and restore.volsync.
func (Engine) Templates() []engines.Template {
	const noSchedule = "an Operation runs once; repeat it with an OperationSchedule"
	return []engines.Template{{
		Name:        "backup.volsync",
		Type:        opsv1alpha1.TypeBackup,
		Description: "Copies one of the application's claims to a restic repository with VolSync.",
		Timeout:     "4h",
		Schema:      backupSchema,
		Refused:     map[string]string{"schedule": noSchedule},
		Outputs:     map[string]string{"replicationName": "The ReplicationSource."},
		Capability:  capability,
		Validate:    engines.Typed(validateBackup),
	}, {
		Name:        "restore.volsync",
		Type:        opsv1alpha1.TypeRestore,
		Description: "Creates a claim and fills it from a restic repository with VolSync.",
		Timeout:     "4h",
		Schema:      restoreSchema,
		Refused:     map[string]string{"schedule": noSchedule},
		Outputs:     map[string]string{"replicationName": "The ReplicationDestination.", "pvcName": "The new claim.", inplace.Output: inplace.OutputMeaning},
		Capability:  capability,
		Validate:    engines.Typed(validateRestore),
	}}
}

func validateDeletion(spec *opsv1alpha1.OperationSpec) field.ErrorList {
	if spec.DeletionPolicy != opsv1alpha1.DeletionPolicyDelete {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("spec", "deletionPolicy"),
		"VolSync can't delete one snapshot from a repository; use Retain, and the retain parameter to forget old snapshots")}
}

func validateBackup(spec *opsv1alpha1.OperationSpec, p backupParameters) field.ErrorList {
	errs := validateDeletion(spec)
	if p.VolumeSnapshotClassName != "" && p.CopyMethod != "" && p.CopyMethod != copySnapshot {
		errs = append(errs, field.Forbidden(engines.ParametersPath("volumeSnapshotClassName"), "needs copyMethod Snapshot"))
	}
	return errs
}

func validateRestore(spec *opsv1alpha1.OperationSpec, p restoreParameters) field.ErrorList {
	errs := validateDeletion(spec)
	if _, err := time.Parse(time.RFC3339, p.RestoreAsOf); p.RestoreAsOf != "" && err != nil {
		errs = append(errs, field.Invalid(engines.ParametersPath("restoreAsOf"), p.RestoreAsOf, "must be an RFC 3339 time, such as 2026-01-31T04:00:00Z"))
	}
	if size, err := resource.ParseQuantity(p.Capacity); p.Capacity != "" && (err != nil || size.Sign() <= 0) {
		errs = append(errs, field.Invalid(engines.ParametersPath("capacity"), p.Capacity, "must be a size above zero, such as 10Gi"))
	}
	return errs
}
