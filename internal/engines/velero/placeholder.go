package velero

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Velero selects by labels, and no label need tell an application's claims from its neighbours'. So staging restores
// all claims, and turns most into a placeholder: a claim that exists already, and never gets a volume. One that Velero
// had created itself would not do, since Velero would hold up every tenant's Restores for ten minutes, waiting for it to bind.

const (
	// snapshotAnnotation names, on a placeholder, the restored VolumeSnapshot of a claim. Nothing else ties the two together.
	snapshotAnnotation = "ops.vworkspace.io/restored-snapshot"
	// moverLabel is in the selector by which the data mover keeps a claim from being provisioned.
	moverLabel             = "velero.io/dynamic-pv-restore"
	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
)

// unusedName is that of the one claim, and of the one Pod, that all unwanted ones become.
func unusedName(run engines.Run) string {
	return run.ObjectName("unused")
}

// pointerName is that of the placeholder that names a claim's snapshot.
func pointerName(run engines.Run, claim string) string {
	return run.ObjectName("snapshot", claim)
}

// placeholderNames returns those that must exist before Velero begins. Under its own name, one keeps Velero from restoring a claim's data.
func placeholderNames(run engines.Run, work stagePlan) []string {
	names := append(slices.Clone(work.Unwanted), unusedName(run))
	for _, claim := range work.Claims {
		if claim.Method == inSnapshot {
			names = append(names, pointerName(run, claim.Name))
		}
	}
	return names
}

// placeholderSpec leaves nothing to defaults, so that Velero's update of a placeholder changes no field of its spec.
func placeholderSpec() corev1.PersistentVolumeClaimSpec {
	like := claims.ClaimRecord{Size: resource.MustParse("1"), StorageClassName: new(""), VolumeMode: new(corev1.PersistentVolumeFilesystem)}
	spec := like.New("", "", nil).Spec
	spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{staging.Label: "nobody"}}
	return spec
}

// claimRules give the data mover the claims that the Area describes, and make a placeholder of every other.
func claimRules(run engines.Run, work stagePlan, area staging.Area) []rule {
	var exceptions []rule
	for _, volume := range area.Volumes {
		switch work.claim(volume.Claim).Method {
		case inSnapshot:
			pointer := metav1.ObjectMeta{Name: pointerName(run, volume.Claim), Annotations: map[string]string{snapshotAnnotation: ""}}
			exceptions = append(exceptions, rule{named(claimsResource, volume.Claim), []patch{
				set("/metadata", pointer), keep("/dataSource/name", keyIn("/metadata/annotations", snapshotAnnotation)),
			}})
		case inUpload:
			exceptions = append(exceptions, moverRule(volume))
		case inFiles, inNothing:
		}
	}
	return replaceAll(claimsResource, metav1.ObjectMeta{Name: unusedName(run)}, placeholderSpec(), exceptions)
}

// volumeRules have the cluster refuse each PersistentVolume that Velero would restore, which is a retained one without data in the backup.
func volumeRules(run engines.Run) []rule {
	return replaceAll(volumesResource, metav1.ObjectMeta{Name: unusedName(run)}, corev1.PersistentVolumeSpec{}, nil)
}

// moverRule keeps the claim's name, by which the data mover finds it. The mover has the
// volume provisioned for a copy of this claim, under a name that no claim has had.
func moverRule(volume staging.Volume) rule {
	like := claims.ClaimRecord{
		Size: volume.Size, AccessModes: volume.AccessModes, StorageClassName: &volume.Class,
		VolumeMode: volume.VolumeMode, VolumeAttributesClassName: volume.AttributesClass,
	}
	claim := like.New("", volume.Claim, nil)
	claim.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{moverLabel: ""}}
	if volume.Node != "" {
		// The mover would otherwise wait for a Pod to choose the node.
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, selectedNodeAnnotation, volume.Node)
	}
	selector := keyIn("/selector/matchLabels", moverLabel)
	return rule{named(claimsResource, volume.Claim), []patch{
		set("/metadata", claim.ObjectMeta), set("/spec", claim.Spec), keep(selector, "/spec"+selector),
	}}
}
