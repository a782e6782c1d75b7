package snapshot

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/inplace"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/quiesce"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const capability = "ops.vworkspace.io/snapshot"

type backupParameters struct {
	PVC                     string `json:"pvc"`
	VolumeSnapshotClassName string `json:"volumeSnapshotClassName"`
}

const backupSchema = `
type: object
properties:
  pvc:
    type: string
    description: The one claim of the application to snapshot. By default, all of them.
    ` + claims.NameSchema + `
  volumeSnapshotClassName:
    type: string
    description: The VolumeSnapshotClass to use. By default, the driver's default class.
    ` + claims.NameSchema + quiesce.Schema

type restoreParameters struct {
	inplace.Parameters
	VolumeSnapshotName string `json:"volumeSnapshotName"`
	RestorePoint       string `json:"restorePoint"`
	FromOperation      string `json:"fromOperation"`
	PVC                string `json:"pvc"`
}

const restoreSchema = `
type: object
properties:
  volumeSnapshotName:
    type: string
    description: The VolumeSnapshots of this namespace to restore, comma-separated. Set one of this, fromOperation and restorePoint.
    minLength: 1
    maxLength: 16384
  fromOperation:
    type: string
    description: The Backup Operation of this namespace whose backup to restore.
    ` + claims.NameSchema + `
  pvc:
    type: string
    description: The name of the new claim, when there is one snapshot. By default, that of the claim that it was taken of.
    ` + claims.NameSchema + claims.PointSchema + inplace.Schema

// Templates returns backup.snapshot and restore.snapshot.
func (Engine) Templates() []engines.Template {
	return []engines.Template{{
		Name:        "backup.snapshot",
		Type:        opsv1alpha1.TypeBackup,
		Description: "Takes a CSI snapshot of each of the application's claims.",
		Timeout:     "30m",
		Schema:      backupSchema,
		Outputs: map[string]string{
			"volumeSnapshotName": "The VolumeSnapshots, comma-separated.", claims.PointKey: claims.PointOutputMeaning,
			quiesce.Output: quiesce.OutputMeaning,
		},
		Capability: capability,
	}, {
		Name:        "restore.snapshot",
		Type:        opsv1alpha1.TypeRestore,
		Description: "Creates a claim from each of a backup's CSI snapshots.",
		Timeout:     "30m",
		Schema:      restoreSchema,
		Outputs:     map[string]string{"pvcName": "The new claims, comma-separated.", inplace.Output: inplace.OutputMeaning},
		Capability:  capability,
		Validate:    inplace.Validate(validateRestore),
	}}
}

func (p restoreParameters) snapshots() []string {
	if p.VolumeSnapshotName == "" {
		return nil
	}
	names := strings.Split(p.VolumeSnapshotName, ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}

func validateRestore(_ *opsv1alpha1.OperationSpec, p restoreParameters) field.ErrorList {
	errs := claims.OneSource("volumeSnapshotName", p.VolumeSnapshotName, p.FromOperation, p.RestorePoint)
	path := engines.ParametersPath("volumeSnapshotName")
	names := p.snapshots()
	if len(names) > maxNamed {
		return append(errs, field.TooMany(path, len(names), maxNamed))
	}
	for i, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			errs = append(errs, field.Invalid(path, name, "must be names of VolumeSnapshots in this namespace, separated by commas"))
		} else if slices.Contains(names[:i], name) {
			errs = append(errs, field.Duplicate(path, name))
		}
	}
	if p.PVC != "" && p.InPlace {
		errs = append(errs, field.Forbidden(engines.ParametersPath("pvc"), "names a copy, and inPlace replaces the claims that the snapshots were taken of"))
	} else if p.PVC != "" && len(names) > 1 {
		errs = append(errs, field.Forbidden(engines.ParametersPath("pvc"), "names one claim, so volumeSnapshotName must name one snapshot"))
	}
	return errs
}

// maxNamed bounds the reads that one request can cause at admission.
const maxNamed = 64
