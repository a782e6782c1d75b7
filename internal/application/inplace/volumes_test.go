package inplace_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

func TestNewClaimIsTheOldOneOnAnotherVolume(t *testing.T) {
	r := newRestore(t, bySnapshot)
	r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, labels: {cost: blog, velero.io/restore-name: earlier},
  annotations: {example.com/resize: "true", volume.kubernetes.io/selected-node: gone}}, spec: {resources: {requests: {storage: 5Gi}}}}`)
	r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0,
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true, blockOwnerDeletion: true}]}}`)
	// The driver had rounded the volume up.
	r.Patch(snapshotObject(r.nightly(dbClaim), "status: {restoreSize: 2Gi}"))
	r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {persistentVolumeReclaimPolicy: Retain}}`)
	r.begin().driver.Verify = func(engines.Result) { r.wantRunning(backedUp, both...) }
	r.ends(restored)
	web, db := r.claim(webClaim), r.claim(dbClaim)
	describe := func(claim *corev1.PersistentVolumeClaim) string {
		volume := r.volume(claim.Spec.VolumeName)
		return fmt.Sprint(claim.Spec.Resources.Requests.Storage(), " on ", volume.Spec.Capacity.Storage(), " ", volume.Spec.PersistentVolumeReclaimPolicy)
	}
	got := []string{
		web.Labels["cost"], web.Annotations["example.com/resize"], web.Labels["velero.io/restore-name"], web.Annotations["volume.kubernetes.io/selected-node"],
		describe(web), describe(db), fmt.Sprint(db.OwnerReferences[0].Name, " ", db.OwnerReferences[0].BlockOwnerDeletion),
	}
	if want := []string{"blog", "true", "", "", "5Gi on 5Gi Retain", "1Gi on 2Gi Delete", "db <nil>"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestClaimFromAnotherNamespaceBecomesThisReleases(t *testing.T) {
	const elsewhere = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, annotations: {meta.helm.sh/release-namespace: production},
  labels: {helm.toolkit.fluxcd.io/namespace: production, velero.io/restore-name: earlier}}}`
	for _, isMissing := range []bool{false, true} {
		r := newRestore(t, byMover)
		r.Patch(elsewhere)
		r.contents.Claims[1] = claims.RecordClaim(r.claim(webClaim))
		if isMissing {
			r.isStopped = true
			r.Remove(`{apiVersion: v1, kind: Pod, metadata: {name: web-1-x}}`)
			r.lose(webClaim)
		}
		r.begin().ends(restored)
		claim := r.claim(webClaim)
		if claim.Labels[claims.ReleaseNamespaceLabel] != ct.Namespace || claim.Annotations["meta.helm.sh/release-namespace"] != ct.Namespace {
			t.Errorf("missing %t: the claim has %v and %v", isMissing, claim.Labels, claim.Annotations)
		}
	}
}

func TestClassThatNamesDirectoriesAfterClaims(t *testing.T) {
	for _, b := range allBackends {
		r := newRestore(t, b)
		r.patchClass(`parameters: {subDir: "${pvc.metadata.name}"}`)
		r.directoryOf = func(claim *corev1.PersistentVolumeClaim) string { return claim.Name }
		r.begin().reach("StartingWorkloads")
		r.driver.Cancel()
		r.ends(undone)
	}
}

// The cluster ends the test if the old directory is written to or deleted.
func TestStorageThatIsNotNewIsNeitherWrittenNorDeleted(t *testing.T) {
	for want, isCancelled := range map[string]bool{"Failed/StorageNotNew: the storage of another volume": false, undone: true} {
		r := newRestore(t, byMover)
		r.directoryOf = func(*corev1.PersistentVolumeClaim) string { return webClaim }
		// The volumes are provisioned, and have not been looked at.
		r.begin().driver.Turn()
		if isCancelled {
			r.driver.Cancel()
		}
		r.endsWithoutDowntime(want)
	}
}

func TestFreeVolumeIsGivenBackUntouched(t *testing.T) {
	r := newRestore(t, byMover)
	r.contents.Claims = r.contents.Claims[1:]
	r.Add(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: spare},
  spec: {persistentVolumeReclaimPolicy: Delete, csi: {volumeHandle: spare, volumeAttributes: {subDir: spare}}}}`)
	r.data["spare"], r.used["spare"] = "someone's", "someone's"
	r.tick()
	r.begin().endsWithoutDowntime("Failed/StorageNotNew: the free volume spare")
	if spare := r.volume("spare"); spare.Status.Phase != corev1.VolumeAvailable || spare.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		t.Errorf("the volume is left %s, with policy %s", spare.Status.Phase, spare.Spec.PersistentVolumeReclaimPolicy)
	}
}

func TestClassWithTheTenantsSecretsProvisionsBesideTheApplication(t *testing.T) {
	for _, b := range allBackends {
		r := newRestore(t, b)
		r.patchClass(`parameters: {csi.storage.k8s.io/node-stage-secret-namespace: "${pvc.namespace}"}`)
		r.directoryOf = func(claim *corev1.PersistentVolumeClaim) string {
			if claim.Namespace != ct.Namespace {
				t.Errorf("a volume was provisioned with the Secrets of namespace %s", claim.Namespace)
			}
			return claim.Name
		}
		r.begin().ends(restored)
	}
}

func TestProvisionerThatKeepsFailingIsQuoted(t *testing.T) {
	for message, want := range map[string]string{
		"rpc error: code = ResourceExhausted desc = pool is full": "Failed/ProvisioningFailed: pool is full",
		"rpc error: code = DeadlineExceeded desc = still copying": "Running/StagingVolumes: after an error: rpc error: code = DeadlineExceeded",
	} {
		r := newRestore(t, byMover)
		r.contents.Claims, r.outOfSpace = r.contents.Claims[1:], true
		r.begin().linger(1)
		var staged corev1.PersistentVolumeClaimList
		r.Must(r.Client.List(t.Context(), &staged, client.HasLabels{staging.Label}))
		r.driver.Clock.SetTime(r.Clock.Now().Add(time.Minute))
		r.Must(r.Client.Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: staged.Items[0].Namespace, Name: "failure"}, InvolvedObject: corev1.ObjectReference{UID: staged.Items[0].UID},
			Reason: "ProvisioningFailed", Message: message, Count: 5, LastTimestamp: metav1.NewTime(r.driver.Clock.Now()),
		}))
		if r.linger(1); r.driver.Result.Undoing {
			r.endsWithoutDowntime(want)
		}
		r.Want(r.driver.Result, want)
	}
}

func TestNewVolumeIsMadeWhereTheApplicationRuns(t *testing.T) {
	zoned := func() *restore {
		r := newRestore(t, byMover)
		r.patchClass("volumeBindingMode: WaitForFirstConsumer")
		for node, zone := range map[string]string{"another": "west", "node": "east"} {
			r.Add(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {zone: %s}}}`, node, zone))
		}
		r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {nodeAffinity: ` + inZone("east") + `}}`)
		return r
	}
	r := zoned()
	r.directoryOf = func(claim *corev1.PersistentVolumeClaim) string {
		if node := claim.Annotations["volume.kubernetes.io/selected-node"]; node != "node" {
			t.Errorf("a volume was provisioned for node %q", node)
		}
		return claim.Name
	}
	r.begin().ends(restored)

	// This provisioner takes no hint.
	r = zoned()
	r.zone = "west"
	r.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {nodeSelector: {zone: east}}}}}`)
	r.begin().endsWithoutDowntime("Failed/VolumeUnreachable: claim files")
}

// A deposed leader can find no claim, and then the volume that its successor has just bound.
func TestBoundVolumeIsNotPromisedAgain(t *testing.T) {
	r := newRestore(t, byMover)
	claim := r.claim(webClaim)
	isAvailable, err := staging.Promise(t.Context(), r.Client, r.volume(webClaim), client.ObjectKeyFromObject(claim))
	if uid := r.volume(webClaim).Spec.ClaimRef.UID; isAvailable || err != nil || uid != claim.UID {
		t.Errorf("available: %t, error: %v, and the volume is bound to %q", isAvailable, err, uid)
	}
}

func TestLostClaimGetsItsVolumeAgain(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("SwappingVolumes")
	for r.claim(webClaim) == nil || r.claim(webClaim).Spec.VolumeName == webClaim {
		r.driver.Turn()
	}
	claim := r.claim(webClaim)
	r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: ` + claim.Spec.VolumeName + `}, spec: {claimRef: {uid: null}}}`)
	r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}, status: {phase: Lost}}`)
	r.driver.Call()
	if uid := r.volume(claim.Spec.VolumeName).Spec.ClaimRef.UID; uid != claim.UID {
		t.Errorf("the volume is bound to %q, want %q", uid, claim.UID)
	}
}

func TestLateEndLeavesALaterRestoresVolumeRetained(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("ResumingRelease")
	name := r.claim(webClaim).Spec.VolumeName
	r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: ` + name + `, annotations: {ops.vworkspace.io/retained-by: later}}}`)
	r.driver.Call()
	if policy := r.volume(name).Spec.PersistentVolumeReclaimPolicy; policy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("the volume has policy %s", policy)
	}
}
