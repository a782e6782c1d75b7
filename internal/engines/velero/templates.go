package velero

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

type backupParameters struct {
	quiesce.Parameters
	filters
	Scope                    string `json:"scope"`
	TTL                      string `json:"ttl"`
	StorageLocation          string `json:"storageLocation"`
	SnapshotVolumes          *bool  `json:"snapshotVolumes"`
	SnapshotMoveData         *bool  `json:"snapshotMoveData"`
	DefaultVolumesToFsBackup *bool  `json:"defaultVolumesToFsBackup"`
	SnapshotClassName        string `json:"snapshotClassName"`
}

const backupSchema = `
type: object
properties:
  scope:
    type: string
    description: Whether to back up the whole namespace (the default), or only the target's objects and volumes.
    enum: [Namespace, Application]
  ttl:
    type: string
    description: How long Velero keeps the backup, such as 720h or 30d; at most 3650d. By default as Velero is configured, usually 30d.
    minLength: 1
    maxLength: 32
  storageLocation:
    type: string
    description: The BackupStorageLocation to write to. Any but the default one needs the verb use on it.
    ` + claims.NameSchema + `
  snapshotVolumes:
    type: boolean
    description: Whether to snapshot volumes (the default). With false, only file-system backup stores their data.
  snapshotMoveData:
    type: boolean
    description: Copies each CSI snapshot to the storage location, so that the backup outlives the storage system.
  defaultVolumesToFsBackup:
    type: boolean
    description: Copies the files of every volume that a running Pod mounts, in place of a snapshot.
  snapshotClassName:
    type: string
    description: The VolumeSnapshotClass to use for its driver's volumes.
    ` + claims.NameSchema + filtersSchema + quiesce.Schema

const (
	scopeNamespace   = "Namespace"
	scopeApplication = "Application"
)

type restoreParameters struct {
	inplace.Parameters
	filters
	BackupName             string            `json:"backupName"`
	RestorePoint           string            `json:"restorePoint"`
	FromOperation          string            `json:"fromOperation"`
	Scope                  string            `json:"scope"`
	RestorePVs             *bool             `json:"restorePVs"`
	ExistingResourcePolicy string            `json:"existingResourcePolicy"`
	NamespaceMapping       map[string]string `json:"namespaceMapping"`
}

const restoreSchema = `
type: object
properties:
  backupName:
    type: string
    description: >-
      The Velero Backup to restore. One that was not made in this namespace needs rights where it came from.
      If there is none of that name, it stands for fromOperation. Set one of this, fromOperation and restorePoint.
    ` + claims.NameSchema + `
  fromOperation:
    type: string
    description: The Backup Operation of this namespace whose backup to restore.
    ` + claims.NameSchema + `
  scope:
    type: string
    description: Whether to restore the target's objects (the default) or all of the namespace's.
    enum: [Application, Namespace]
    default: Application
  restorePVs:
    type: boolean
    description: Whether to restore the volumes' data (the default). With false, missing claims come back empty.
    default: true
  existingResourcePolicy:
    type: string
    description: Whether an object that exists is left alone (none, the default) or updated from the backup. Neither refills a claim.
    enum: [none, update]
  namespaceMapping:
    type: object
    description: One entry, from the namespace in the backup to this one. Needed only for a backup that no Operation made.
    maxProperties: 1
    additionalProperties:
      type: string` + claims.PointSchema + filtersSchema + inplace.Schema

// Templates returns backup.velero and restore.velero.
func (Engine) Templates() []engines.Template {
	const (
		confined = "a Backup or Restore only ever covers the Operation's own namespace"
		asAdmin  = "Velero would apply it as a cluster administrator"
	)
	return []engines.Template{{
		Name:        "backup.velero",
		Type:        opsv1alpha1.TypeBackup,
		Description: "Backs up the target's whole namespace or the target alone, objects and volumes, with Velero.",
		Timeout:     "4h",
		Schema:      backupSchema,
		Aliases:     map[string]string{"retention": "ttl", "csiSnapshotClassName": "snapshotClassName"},
		Refused:     map[string]string{"includedNamespaces": confined, "includeClusterResources": confined, "hooks": asAdmin + "; annotate the Pod instead"},
		Outputs: map[string]string{
			"backupName":      "The Velero Backup.",
			claims.PointKey:   claims.PointOutputMeaning,
			quiesce.Output:    quiesce.OutputMeaning,
			"volumesCaptured": "How many of the application's volumes the backup holds the data of.",
			"volumesExpected": "How many it should hold.",
		},
		Validate: engines.Typed(validateBackup),
	}, {
		Name:        "restore.velero",
		Type:        opsv1alpha1.TypeRestore,
		Description: "Restores the target, or its whole namespace, from a Velero backup.",
		Timeout:     "30m",
		Schema:      restoreSchema,
		Refused: map[string]string{
			"includedNamespaces": confined, "includeClusterResources": confined,
			"hooks": asAdmin + "; annotate the Pod instead", "resourceModifier": asAdmin, "scheduleName": "name one backup in backupName",
		},
		Outputs:  map[string]string{"restoreName": "The Velero Restore.", inplace.Output: inplace.OutputMeaning},
		Validate: inplace.Validate(validateRestore),
	}}
}

const (
	day    = 24 * time.Hour
	maxTTL = 3650 * day
)

// parseTTL reads a duration, or a number of days. Zero is refused: Velero takes it for its default.
func parseTTL(text string) (ttl time.Duration, valid bool) {
	return engines.ParsePeriod(text, time.Minute, maxTTL)
}

func validateBackup(_ *opsv1alpha1.OperationSpec, p backupParameters) field.ErrorList {
	errs := p.validate()
	if _, valid := parseTTL(p.TTL); p.TTL != "" && !valid {
		errs = append(errs, field.Invalid(engines.ParametersPath("ttl"), p.TTL, "must be a duration such as 720h or 30d, from 1m to 3650d"))
	}
	if p.Stops() && isTrue(p.DefaultVolumesToFsBackup) {
		errs = append(errs, field.Forbidden(engines.ParametersPath("quiesce", "mode"),
			"a file-system backup needs the Pods that mode Stop stops; use mode Hooks, or leave out defaultVolumesToFsBackup"))
	}
	if isFalse(p.SnapshotVolumes) && isTrue(p.SnapshotMoveData) {
		errs = append(errs, field.Forbidden(engines.ParametersPath("snapshotMoveData"), "there is no snapshot to move when snapshotVolumes is false"))
	}
	return errs
}

func validateRestore(_ *opsv1alpha1.OperationSpec, p restoreParameters) field.ErrorList {
	errs := slices.Concat(claims.OneSource("backupName", p.BackupName, p.FromOperation, p.RestorePoint), p.validate(), p.validateInPlace())
	for from := range p.NamespaceMapping {
		// Velero would expand a glob to other namespaces.
		if len(validation.IsDNS1123Label(from)) > 0 {
			errs = append(errs, field.Invalid(engines.ParametersPath("namespaceMapping"), from, "the key must be the name of one namespace"))
		}
	}
	for i, resource := range p.Included {
		path := engines.ParametersPath("includedResources").Index(i)
		if neverRestored(resource) {
			errs = append(errs, field.Forbidden(path, fmt.Sprintf("a Restore never brings back %s", resource)))
		} else if names(resource, podNames) && !p.wantsVolumes() {
			errs = append(errs, field.Forbidden(path, "Velero refills a restored Pod's volumes, so Pods can't be restored without persistentvolumeclaims and restorePVs"))
		}
	}
	return errs
}

func (p restoreParameters) wantsVolumes() bool {
	return !isFalse(p.RestorePVs) && p.keepsClaims()
}

func isTrue(flag *bool) bool  { return flag != nil && *flag }
func isFalse(flag *bool) bool { return flag != nil && !*flag }
