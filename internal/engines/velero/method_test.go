package velero

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	optingIn  = ct.Pod("web", "data", optInAnnotation+": data")
	optingOut = ct.Pod("web", "data", optOutAnnotation+": data")
)

func begunByFleet(w *ct.World, parameters string) *ct.Operation {
	w.T.Helper()
	operation := w.Operation("platform", typeBackup, parameters)
	operation.Operation.Status.Admitted.Fleet = &opsv1alpha1.AdmittedFleet{Name: "nightly"}
	w.Want(operation.Begin(), "Running/VeleroBackupQueued")
	return operation
}

func TestPodsDoNotChooseTheFleetsMethod(t *testing.T) {
	for _, test := range []struct{ name, parameters, pod, member, action string }{
		{"opting in", onlyTheApplication, optingIn, memberBySnapshot, "snapshot"},
		{"opting out", onlyTheApplication + ", " + byFiles, optingOut, memberByFiles, "fs-backup"},
	} {
		t.Run(test.name, func(t *testing.T) {
			// Only its label selects this claim.
			w := newWorld(t, ct.Claim("data", ""), web, test.pod)
			platform := begunByFleet(w, test.parameters)
			wantMember(w, "data", test.member)
			object, err := backup{installed}.own(t.Context(), platform.Run)
			w.Must(err)
			wantSelected(w, object.Spec.OrLabelSelectors, "PersistentVolumeClaim", "data")
			var policy corev1.ConfigMap
			w.Must(w.Client.Get(t.Context(), client.ObjectKey{Namespace: installed.namespace, Name: object.Spec.ResourcePolicy.Name}, &policy))
			if rule := test.member + "}}, action: {type: " + test.action + "}"; !strings.Contains(policy.Data["policy.yaml"], rule) {
				t.Errorf("policy = %v", policy.Data)
			}
			if test.member == memberByFiles {
				w.Add(fileCopy(platform, "data", "phase: Completed"))
			}
			w.Patch(withStatus(platform, oneSnapshot))
			w.Want(platform.Observe(), "Succeeded/VeleroBackupSucceeded: 1 of 1")

			if _, own := begun(w, "own", test.parameters); own.Spec.ResourcePolicy != nil || hasFixedMethod(own.ObjectMeta) {
				t.Errorf("the tenant's own Backup = %+v", own)
			}
			wantMember(w, "data", memberIncluded)
		})
	}
}

func TestFleetCountsNoVolumeTakenAnotherWay(t *testing.T) {
	const missed, succeeded = "Failed/VolumesMissed: ", "Succeeded/VeleroBackupSucceeded: 1 of 1"
	for _, test := range []struct {
		name, parameters, claim string
		// pod is the Pod as it is once the Backup has begun, and filledIn what Velero adds to the spec.
		pod, filledIn string
		isCopied      bool
		want          string
	}{
		{name: "opting in late", claim: data, pod: optingIn, isCopied: true, want: missed + optInAnnotation},
		{name: "opting in for a moment", claim: data, pod: webPod, isCopied: true, want: missed + optInAnnotation},
		{name: "no CSI volume", claim: ct.LocalClaim("data", ct.Release("app")), pod: optingIn, isCopied: true, want: missed + optInAnnotation},
		{name: "opting out late", parameters: byFiles, claim: data, pod: optingOut, want: missed + optOutAnnotation},
		{name: "a snapshot, as asked", claim: data, pod: optingOut, want: succeeded},
		{name: "files, as asked", parameters: byFiles, claim: data, pod: webPod, isCopied: true, want: succeeded},
		{name: "files, by Velero's default", claim: data, pod: webPod, filledIn: byFiles, isCopied: true, want: succeeded},
		{name: "left to the Pods", parameters: "snapshotVolumes: false", claim: data, pod: optingIn, isCopied: true, want: succeeded},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld(t, test.claim, webPod, inVelero("BackupStorageLocation", "default", "", "spec: {default: true}"))
			platform := begunByFleet(w, test.parameters)
			w.Patch(test.pod)
			w.Patch(inVelero("Backup", platform.ObjectName(), "", "spec: {storageLocation: default, "+test.filledIn+"}"))
			if test.isCopied {
				w.Add(fileCopy(platform, "data", "phase: Completed"))
				w.Patch(withStatus(platform, "phase: Completed"))
			} else {
				w.Patch(withStatus(platform, oneSnapshot))
			}
			wantPoint := func(when string) {
				readers := archive.Readers{Live: w.Client, Cached: w.Client}
				stored, err := NewArchive(installed.namespace).Read(t.Context(), readers, platform.ObjectName())
				w.Must(err)
				if holdsData := len(stored[0].Status.Volumes) == 1; holdsData != (test.want == succeeded) {
					t.Errorf("%s the count, the point is %+v", when, stored[0])
				}
			}
			if test.isCopied {
				// A retention may look before the Operation does.
				wantPoint("before")
			}
			w.Want(platform.Observe(), test.want)
			wantPoint("after")
		})
	}
}
