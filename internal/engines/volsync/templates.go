package volsync

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const capability = "ops.vworkspace.io/replicate"

type backupParameters struct {
	location
	CopyMethod              string `json:"copyMethod"`
	VolumeSnapshotClassName string `json:"volumeSnapshotClassName"`
	Retain                  retain `json:"retain"`
}

func (p backupParameters) copyMethod() string {
	return cmp.Or(p.CopyMethod, copySnapshot)
}

// The patterns of within and last matter: both reach restic's command line unquoted.
const backupSchema = `
type: object
required: [repository, retain]
properties:
  pvc:
    type: string
    description: The claim of the application to back up. It may be left out when there is only one.
    ` + claims.NameSchema + locationSchema + `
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
    enum: [source]` + quiesce.Schema

type restoreParameters struct {
	inplace.Parameters
	location
	RestorePoint string `json:"restorePoint"`
	Capacity     string `json:"capacity"`
	RestoreAsOf  string `json:"restoreAsOf"`
	Previous     int32  `json:"previous"`
}

// selection goes by whole seconds in UTC, as the mover does.
func (p restoreParameters) selection() selection {
	wanted := selection{Previous: p.Previous}
	if asOf, err := time.Parse(time.RFC3339, p.RestoreAsOf); err == nil {
		// The zero time would stand for the newest snapshot of all.
		wanted.AsOf = metav1.Unix(max(0, asOf.Unix()), 0)
	}
	return wanted
}

const restoreSchema = `
type: object
properties:
  pvc:
    type: string
    description: The name of the new claim, or with inPlace the one to replace. By default, that of the claim that was backed up to the repository.
    ` + claims.NameSchema + locationSchema + `
  capacity:
    type: string
    description: The size of the new claim, such as 10Gi. By default, that of the claim that was backed up.
    pattern: ` + sizePattern + `
  restoreAsOf:
    type: string
    description: Restores the newest snapshot taken up to this time, such as 2026-01-31T04:00:00Z. By default, the newest of all.
    maxLength: 40
  previous:
    type: integer
    description: Goes this many snapshots further back. Those of Backups that did not succeed are passed over.
    minimum: 0
    maximum: 100000
  direction:
    type: string
    description: Which end of the copy the claim is. It follows from the type, so it may be left out.
    enum: [destination]` + claims.PointSchema + inplace.Schema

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
		Outputs: map[string]string{
			"replicationName": "The ReplicationSource.", claims.PointKey: claims.PointOutputMeaning, quiesce.Output: quiesce.OutputMeaning,
		},
		Capability: capability,
		Validate:   engines.Typed(validateBackup),
	}, {
		Name:        "restore.volsync",
		Type:        opsv1alpha1.TypeRestore,
		Description: "Creates a claim and fills it from a restic repository with VolSync.",
		Timeout:     "4h",
		Schema:      restoreSchema,
		Refused:     map[string]string{"schedule": noSchedule},
		Outputs:     map[string]string{"replicationName": "The ReplicationDestination.", "pvcName": "The new claim.", inplace.Output: inplace.OutputMeaning},
		Capability:  capability,
		Validate:    inplace.Validate(validateRestore),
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
	errs := append(validateDeletion(spec), p.validate()...)
	if p.Mover.FSGroup != nil && p.copyMethod() == copyDirect {
		errs = append(errs, field.Forbidden(engines.ParametersPath("mover", "fsGroup"),
			"with copyMethod Direct it would change the application's files; use mover.supplementalGroups"))
	}
	if p.VolumeSnapshotClassName != "" && p.copyMethod() != copySnapshot {
		errs = append(errs, field.Forbidden(engines.ParametersPath("volumeSnapshotClassName"), "needs copyMethod Snapshot"))
	}
	return errs
}

func validateRestore(spec *opsv1alpha1.OperationSpec, p restoreParameters) field.ErrorList {
	errs := append(validateDeletion(spec), p.validate()...)
	if p.RestorePoint != "" && (p.RestoreAsOf != "" || p.Previous != 0) {
		errs = append(errs, field.Forbidden(engines.ParametersPath(claims.PointKey),
			"may not be set together with restoreAsOf or previous"))
	}
	if p.Repository.SecretName == "" && p.RestorePoint == "" {
		errs = append(errs, field.Required(engines.ParametersPath("repository"),
			"name the repository's Secret in repository.secretName, or set restorePoint"))
	}
	if _, err := time.Parse(time.RFC3339, p.RestoreAsOf); p.RestoreAsOf != "" && err != nil {
		errs = append(errs, field.Invalid(engines.ParametersPath("restoreAsOf"), p.RestoreAsOf, "must be an RFC 3339 time, such as 2026-01-31T04:00:00Z"))
	}
	return append(errs, validateAmount(p.Capacity, "10Gi", "capacity")...)
}
