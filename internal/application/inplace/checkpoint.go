package inplace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// state is the checkpoint.
type state struct {
	steps.Position
	// Engine is the checkpoint of the engine's staging.Source.
	Engine *runtime.RawExtension `json:"engine,omitempty"`
	Area   staging.Area          `json:"area,omitzero"`
	// Origin and Caveats describe the data that is brought back.
	Origin  staging.Origin `json:"origin,omitzero"`
	Caveats []string       `json:"caveats,omitempty"`

	application
	configuration
	// Hooks is nil unless the catalog has afterRestore hooks for the instance.
	Hooks *hooks.Sequence `json:"hooks,omitempty"`
	// Remarks are the caveats that the application gives rise to.
	Remarks []string `json:"remarks,omitempty"`
	// NotReady names the workloads that had not come up again when the way back stopped waiting.
	NotReady []string `json:"notReady,omitempty"`
	// Former is set for a restore that began with a checkpoint of version 1.
	Former *formerRestore `json:"former,omitempty"`
}

// application is what the way back needs. Both versions of the checkpoint have it.
type application struct {
	// Release is the HelmRelease to hold. A placeholder has none.
	Release string `json:"release,omitempty"`
	// ChartVersion is the version that wrote the replaced data, and that will run on the restored.
	ChartVersion string `json:"chartVersion,omitempty"`
	// ReadyTimeout is how long the application gets to come up once its data is settled.
	ReadyTimeout metav1.Duration `json:"patience"`
	Workloads    []workload      `json:"workloads,omitempty"`
	Claims       []replacedClaim `json:"claims,omitempty"`
	// Retained names the volumes that are, or are about to be, kept from deletion.
	Retained []string `json:"retained,omitempty"`
	// StaysStopped is spec.stopped as the release was suspended. A later change takes effect once the restore has ended.
	StaysStopped bool `json:"staysStopped,omitempty"`
	// Exposed says that the application may have written to the new volumes.
	Exposed bool `json:"exposed,omitempty"`
	// Lost names the claims whose old volumes someone else has deleted or taken.
	Lost []string `json:"lost,omitempty"`
}

// configuration is what a restore changes beside the volumes. The data itself is on the Operation's Shelves.
type configuration struct {
	// HasBundle says that the backup's Bundle has been fetched.
	HasBundle bool `json:"hasBundle,omitempty"`
	// Writes are the Secrets and ConfigMaps that get the backup's data.
	Writes []write `json:"writes,omitempty"`
	// ChangesRelease says that the backup's chart version or values differ from those that run.
	ChangesRelease bool `json:"changesRelease,omitempty"`
	// Generation is the instance's, once the restore has changed its spec.
	Generation int64 `json:"generation,omitempty"`
	// Redeploy follows a run of Helm that has begun.
	Redeploy *redeploy `json:"redeploy,omitempty"`
	// ClassMapping is that of spec.restoreFrom, which can be removed meanwhile.
	ClassMapping map[string]string `json:"classMapping,omitempty"`
}

// Format implements engines.Checkpoint.
func (state) Format() engines.Format {
	return engines.Format{Kind: "RestoreInPlace", Version: 2}
}

// replacedClaim is a claim that gets another volume.
type replacedClaim struct {
	Name string `json:"name"`
	// Old is nil if there is none of that name. It is then created Like the one that was backed up.
	Old  *oldClaim           `json:"old,omitempty"`
	Like *claims.ClaimRecord `json:"like,omitempty"`
	// Request, if set, is the bytes that the chart which Helm is about to deploy asks for.
	Request int64 `json:"request,omitempty"`
	// New is empty until the volume is staged.
	New volumeRef `json:"new,omitzero"`
}

// volumeRef names a volume, and the reclaim policy that it has while it is the application's.
type volumeRef struct {
	Volume    string                               `json:"volume"`
	VolumeUID types.UID                            `json:"volumeUID"`
	Policy    corev1.PersistentVolumeReclaimPolicy `json:"policy"`
}

// oldClaim is what it takes to create a claim again. One that was never bound names no volume.
type oldClaim struct {
	UID         types.UID                           `json:"uid"`
	Labels      map[string]string                   `json:"labels,omitempty"`
	Annotations map[string]string                   `json:"annotations,omitempty"`
	Owners      []metav1.OwnerReference             `json:"owners,omitempty"`
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes"`
	Size        resource.Quantity                   `json:"size"`
	// Selector and DataSource choose nothing once the volume is named, but Helm couldn't add them later.
	Selector   *metav1.LabelSelector             `json:"selector,omitempty"`
	DataSource *corev1.TypedLocalObjectReference `json:"dataSource,omitempty"`
	// Class and VolumeMode are for a claim without a volume to take them from.
	Class      *string                      `json:"class,omitempty"`
	VolumeMode *corev1.PersistentVolumeMode `json:"volumeMode,omitempty"`
	volumeRef
}

// load reads the checkpoint, of either version.
func (r *restore) load() error {
	version, err := r.run.CheckpointVersion()
	if err != nil {
		return err
	}
	if version == 1 && r.run.Operation.Status.Checkpoint != nil {
		return r.migrate()
	}
	return r.run.Checkpoint(&r.state)
}

func (a *application) replaces(name string) bool {
	return slices.ContainsFunc(a.Claims, func(c replacedClaim) bool { return c.Name == name })
}

func (a *application) claimNames() []string {
	names := make([]string, len(a.Claims))
	for i, c := range a.Claims {
		names[i] = c.Name
	}
	return names
}

// oldVolume returns the name of the volume that the claim had, or nothing.
func (c replacedClaim) oldVolume() string {
	if c.Old == nil {
		return ""
	}
	return c.Old.Volume
}
