package plugin

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// volumeParameters are those of a Velero Backup that say where the volumes' data goes.
type volumeParameters struct {
	SnapshotVolumes          *bool `json:"snapshotVolumes"`
	SnapshotMoveData         bool  `json:"snapshotMoveData"`
	DefaultVolumesToFsBackup bool  `json:"defaultVolumesToFsBackup"`
}

// warnOfVolumes warns if a FleetOperation's Backups would take no data of volumes, or keep it only in snapshots.
func (s *session) warnOfVolumes(ctx context.Context, work *opsv1alpha1.FleetWork) {
	if work.Type != opsv1alpha1.TypeBackup {
		return
	}
	engine, layers := work.Engine, []*runtime.RawExtension{work.Parameters}
	if work.Template != "" {
		templates, err := s.templates(ctx, work.Type)
		if err != nil {
			s.warn("the preview can't say where the volumes' data goes: " + err.Error())
			return
		}
		for _, template := range templates {
			if template.Name == work.Template {
				engine, layers = template.Spec.Engine, append(layers, template.Spec.Parameters)
			}
		}
	}
	var parameters volumeParameters
	for _, layer := range layers {
		if layer != nil {
			_ = json.Unmarshal(layer.Raw, &parameters) // The server refuses what can't be read.
		}
	}
	if caveat := volumeCaveat(engine, parameters); caveat != "" {
		s.warn(caveat)
	}
}

// volumeCaveat allows for what the plugin can't see: Velero's own defaults, and the annotations of Pods.
func volumeCaveat(engine opsv1alpha1.OperationEngine, parameters volumeParameters) string {
	const snapshotsOnly = "the volumes' backups will be snapshots that stay in the cluster's storage, and are not off-site"
	switch isVelero := engine == "" || engine == opsv1alpha1.EngineVelero; {
	case engine == opsv1alpha1.EngineSnapshot:
		return snapshotsOnly
	case !isVelero || parameters.DefaultVolumesToFsBackup || parameters.SnapshotMoveData:
		return ""
	case !ptr.Deref(parameters.SnapshotVolumes, true):
		return "with snapshotVolumes=false no volume data will be taken, unless a Pod or Velero's own settings ask for file-system backup; " +
			"to copy the files, set the parameter defaultVolumesToFsBackup=true"
	}
	return snapshotsOnly + ", unless a Pod or Velero's own settings ask for a copy; " +
		"for one, set the parameter snapshotMoveData=true or defaultVolumesToFsBackup=true"
}
