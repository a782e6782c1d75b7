package soak

import (
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// The names that the manual gives, and the claims of chart notes.
const (
	stagingPrefix = "vworkspace-staging-"
	stagedLabel   = "ops.vworkspace.io/staged-by"
	retainedLabel = "ops.vworkspace.io/retained-from"
	webClaim      = releaseName + "-files"
	databaseClaim = "data-" + releaseName + "-db-0"
)

// inventory is all the storage of a cluster at rest.
type inventory struct {
	namespaces corev1.NamespaceList
	claims     corev1.PersistentVolumeClaimList
	volumes    corev1.PersistentVolumeList
	snapshots  snapshotv1.VolumeSnapshotList
	contents   snapshotv1.VolumeSnapshotContentList
	// volumeDirs and snapshotDirs are the CSI driver's directories, which have the names of its handles.
	volumeDirs, snapshotDirs []string
	// veleroSnapshots holds the handles of Velero's snapshots, of which it leaves no object in the cluster.
	veleroSnapshots sets.Set[string]
}

// leftovers returns what belongs to no application and no backup, and isn't a retained volume.
func (i *inventory) leftovers() (left []breach) {
	report := func(format string, args ...any) { left = append(left, breachOf(nothingStaged, format, args...)) }
	for _, namespace := range i.namespaces.Items {
		if isStaging(namespace.Name) {
			report("namespace %s is still there", namespace.Name)
		}
	}
	for _, claim := range i.claims.Items {
		isApplications := claim.Name == webClaim || claim.Name == databaseClaim
		isBackupCache := slices.ContainsFunc(claim.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "ReplicationSource" })
		if isStaged(&claim) || !isApplications && !isBackupCache {
			report("claim %s/%s is still there, with the labels %v", claim.Namespace, claim.Name, claim.Labels)
		}
	}
	volumeHandles := sets.New[string]()
	for _, volume := range i.volumes.Items {
		volumeHandles.Insert(volume.Spec.CSI.VolumeHandle)
		if flaw := flawOfVolume(&volume); flaw != "" {
			claim := ptr.Deref(volume.Spec.ClaimRef, corev1.ObjectReference{})
			report("volume %s %s; it is %s, for claim %s/%s", volume.Name, flaw, volume.Status.Phase, claim.Namespace, claim.Name)
		}
	}
	for _, snapshot := range i.snapshots.Items {
		if isStaged(&snapshot) {
			report("VolumeSnapshot %s/%s is staged", snapshot.Namespace, snapshot.Name)
		}
	}
	snapshotHandles := i.veleroSnapshots.Clone()
	for _, content := range i.contents.Items {
		snapshotHandles.Insert(handleOf(&content))
		if snapshot := content.Spec.VolumeSnapshotRef; isStaged(&content) || isStaging(snapshot.Namespace) {
			report("VolumeSnapshotContent %s is staged, for %s/%s", content.Name, snapshot.Namespace, snapshot.Name)
		}
	}
	for _, dir := range sets.List(sets.New(i.volumeDirs...).Difference(volumeHandles)) {
		report("the driver's volume %s has no PersistentVolume", dir)
	}
	for _, dir := range sets.List(sets.New(i.snapshotDirs...).Difference(snapshotHandles)) {
		report("the driver's snapshot %s is part of no backup", dir)
	}
	return left
}

// flawOfVolume says why a volume shouldn't be as it is at rest. Every class here has the policy Delete.
func flawOfVolume(volume *corev1.PersistentVolume) string {
	isBound, isRetained := volume.Status.Phase == corev1.VolumeBound, volume.Labels[retainedLabel] != ""
	outlivesClaim := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	switch {
	case isStaged(volume):
		return "is staged"
	case volume.Spec.ClaimRef != nil && isStaging(volume.Spec.ClaimRef.Namespace):
		return "points into a staging namespace"
	case !isBound && !isRetained:
		return "is neither in use nor retained"
	case isBound && (isRetained || outlivesClaim):
		return "is in use, and still retained"
	}
	return ""
}

func isStaging(namespace string) bool { return strings.HasPrefix(namespace, stagingPrefix) }

func isStaged(object metav1.Object) bool { return object.GetLabels()[stagedLabel] != "" }

// handleOf is empty until the driver has taken the snapshot.
func handleOf(content *snapshotv1.VolumeSnapshotContent) string {
	if content.Status == nil {
		return ""
	}
	return ptr.Deref(content.Status.SnapshotHandle, "")
}

// litter returns one leftover of each kind that is an object, and what the check must say of each.
func litter() (*inventory, []breach) {
	const staging = stagingPrefix + "planted"
	staged := map[string]string{stagedLabel: "planted"}
	volume := func(name string, labels map[string]string, claimNamespace string) corev1.PersistentVolume {
		return corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{VolumeHandle: name}},
			ClaimRef:               &corev1.ObjectReference{Namespace: claimNamespace, Name: "nobody"},
		}}
	}
	content := func(name string, labels map[string]string, snapshotNamespace string) snapshotv1.VolumeSnapshotContent {
		return snapshotv1.VolumeSnapshotContent{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
			Spec:       snapshotv1.VolumeSnapshotContentSpec{VolumeSnapshotRef: corev1.ObjectReference{Namespace: snapshotNamespace, Name: name}},
		}
	}
	all := &inventory{}
	all.namespaces.Items = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: staging}}}
	all.claims.Items = []corev1.PersistentVolumeClaim{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: webClaim, Labels: staged}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "unmarked"}},
	}
	all.volumes.Items = []corev1.PersistentVolume{volume("marked", staged, "default"), volume("promised", nil, staging), volume("unmarked", nil, "default")}
	all.snapshots.Items = []snapshotv1.VolumeSnapshot{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "marked", Labels: staged}}}
	all.contents.Items = []snapshotv1.VolumeSnapshotContent{content("marked", staged, "default"), content("promised", nil, staging)}
	all.volumeDirs, all.snapshotDirs = []string{"forgotten"}, []string{"forgotten"}
	return all, []breach{
		{nothingStaged, "namespace " + staging},
		{nothingStaged, "claim default/" + webClaim},
		{nothingStaged, "claim default/unmarked"},
		{nothingStaged, "volume marked is staged"},
		{nothingStaged, "volume promised points into"},
		{nothingStaged, "volume unmarked is neither"},
		{nothingStaged, "VolumeSnapshot default/marked"},
		{nothingStaged, "VolumeSnapshotContent marked"},
		{nothingStaged, "VolumeSnapshotContent promised"},
		{nothingStaged, "volume forgotten"},
		{nothingStaged, "snapshot forgotten"},
	}
}

func TestPlantedLeftovers(t *testing.T) {
	t.Parallel()
	all, planted := litter()
	add := func(name string, phase corev1.PersistentVolumePhase, policy corev1.PersistentVolumeReclaimPolicy, labels map[string]string) {
		volume := corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
		volume.Spec.CSI, volume.Spec.PersistentVolumeReclaimPolicy, volume.Status.Phase = &corev1.CSIPersistentVolumeSource{VolumeHandle: name}, policy, phase
		all.volumes.Items, all.volumeDirs = append(all.volumes.Items, volume), append(all.volumeDirs, name)
	}
	add("kept", corev1.VolumeBound, corev1.PersistentVolumeReclaimRetain, nil)
	planted = append(planted, breach{nothingStaged, "volume kept is in use, and still retained"})

	// These are as they should be.
	add("live", corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete, nil)
	add("replaced", corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain, map[string]string{retainedLabel: "tenant"})
	all.snapshotDirs, all.veleroSnapshots = append(all.snapshotDirs, "nightly"), sets.New("nightly")

	found := all.leftovers()
	wantCaught(t, found, planted)
	if len(found) != len(planted) {
		t.Errorf("planted %d leftovers, and found %v", len(planted), found)
	}
}
