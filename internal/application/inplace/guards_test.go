package inplace_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func quota(rest string) string {
	return `{apiVersion: v1, kind: ResourceQuota, metadata: {name: plan}, ` + rest + `}`
}

func (r *restore) patchClass(rest string) {
	r.Patch(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, ` + rest + `}`)
}

// runWith gives the Deployment and its running Pod a container.
func (r *restore) runWith(container string) {
	r.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [` + container + `]}}}}`)
	r.Patch(`{apiVersion: v1, kind: Pod, metadata: {name: web-1-x}, spec: {containers: [` + container + `]}, status: {phase: Running}}`)
}

const busy = "{name: main, resources: {requests: {cpu: 500m}}}"

func TestRefusalsChangeNothing(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*restore)
		want    string
	}{
		"an older backup":      {func(r *restore) { r.setVersion("2.0.0", "2.0.0") }, "Failed/ChartVersionMismatch: set its spec.chart.version to 1.0.0"},
		"a downgrade underway": {func(r *restore) { r.setVersion("1.0.0", "2.0.0") }, "Failed/ChartVersionMismatch: still runs 2.0.0"},
		"a failed upgrade":     {func(r *restore) { r.setVersion("2.0.0", "1.0.0") }, "Failed/ChartVersionMismatch: asks for 2.0.0"},
		"another's workload":   {func(r *restore) { r.Add(ct.Deployment("theirs", ct.Release("other"), webClaim)) }, "Failed/ClaimInUse: Deployment theirs"},
		"a bare Pod": {func(r *restore) {
			r.Must(r.Client.Create(r.T.Context(), scheduled("debug", corev1.PodRunning)))
		}, "Failed/ClaimInUse: Pod debug"},
		"another's claim": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, labels: {helm.toolkit.fluxcd.io/name: other}}}`)
		}, "Failed/ClaimNotReplaceable: not instance app's"},
		"an operator's claim": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files, ownerReferences: [{kind: Database, name: main, controller: true}]}}`)
		}, "Failed/ClaimNotReplaceable: Database main"},
		"a claim that names another's volume": {func(r *restore) {
			r.Patch(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: files}, spec: {claimRef: {namespace: other}}}`)
		}, "Failed/ClaimNotBound: files"},
		"a storage quota that is overdrawn": {func(r *restore) {
			r.Add(quota("spec: {hard: {requests.storage: 1Gi}}, status: {used: {requests.storage: 2Gi}}"))
		}, "Failed/QuotaExceeded: quota plan allows 1Gi of requests.storage, and the namespace needs 2Gi"},
		"a class's quota that is overdrawn": {func(r *restore) {
			const claims = "fast.storageclass.storage.k8s.io/persistentvolumeclaims"
			r.Add(quota("spec: {hard: {" + claims + ": 1}}, status: {used: {" + claims + ": 2}}"))
		}, "Failed/QuotaExceeded: quota plan allows 1 of fast."},
		"no room for a missing claim": {func(r *restore) {
			r.lose(dbClaim)
			r.Add(quota("spec: {hard: {requests.storage: 1Gi}}, status: {used: {requests.storage: 1Gi}}"))
		}, "Failed/QuotaExceeded: needs 2Gi"},
		"a CPU quota that is overdrawn": {func(r *restore) {
			r.runWith(busy)
			r.Add(quota("spec: {hard: {requests.cpu: 100m}, scopes: [NotTerminating]}, status: {used: {requests.cpu: 500m}}"))
		}, "Failed/QuotaExceeded: quota plan allows 100m of requests.cpu"},
		"a neighbour that waits for room": {func(r *restore) {
			r.runWith(busy)
			r.Add(quota("spec: {hard: {requests.cpu: 500m}}, status: {used: {requests.cpu: 500m}}"),
				`{apiVersion: apps/v1, kind: Deployment, metadata: {name: theirs}, status: {conditions: [{type: ReplicaFailure, status: "True",
  message: 'pods "theirs-1" is forbidden: exceeded quota: plan, requested: requests.cpu=500m'}]}}`)
		}, "Failed/QuotaExceeded: Deployment theirs is waiting for room in quota plan"},
		"a quota that is newer than the Pods": {func(r *restore) {
			r.runWith(busy)
			r.Add(quota("spec: {hard: {limits.memory: 1Gi}}"))
		}, "Failed/QuotaExceeded: limits.memory, which container main of Pod web-1-x doesn't state"},
		"a Secret that is gone": {func(r *restore) {
			r.runWith("{name: main, env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: former, key: password}}}]}")
		}, "Failed/WorkloadCannotRestart: Deployment web needs Secret former"},
		"a class that is gone":        {func(r *restore) { r.Remove(fastClass) }, "Failed/StorageClassUnusable: fast of claim data-db-0 does not exist"},
		"a class without provisioner": {func(r *restore) { r.patchClass("provisioner: kubernetes.io/no-provisioner") }, "Failed/StorageClassUnusable: provisions no"},
		"a directory for each namespace": {func(r *restore) {
			r.patchClass(`parameters: {subDir: "${pvc.metadata.namespace}"}`)
		}, "Failed/StorageClassUnusable: the directory of the present one"},
		"a Secret for each claim": {func(r *restore) {
			r.patchClass(`parameters: {csi.storage.k8s.io/node-stage-secret-name: "${pvc.name}"}`)
		}, "Failed/StorageClassUnusable: node-stage-secret-name"},
	} {
		for _, b := range allBackends {
			t.Run(b.name+"/"+name, func(t *testing.T) {
				r := newRestore(t, b)
				test.arrange(r)
				r.wantRefused(test.want)
			})
		}
	}
}

// lose deletes a claim with its volume, at once.
func (r *restore) lose(name string) {
	claim := r.claim(name)
	claim.Finalizers = nil
	r.update(claim)
	r.Remove(ct.Claim(name, ""))
	delete(r.used, name)
	delete(r.data, name)
}

func TestQuotasThatAreNoObstacle(t *testing.T) {
	r := newRestore(t, byMover)
	r.runWith("{name: main, resources: {requests: {cpu: 500m}}, envFrom: [{secretRef: {name: extra, optional: true}}]}")
	r.Add(`{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}`,
		quota("spec: {hard: {requests.storage: 2Gi, requests.cpu: 500m, limits.memory: 9Gi, services: 0}}, "+
			"status: {used: {requests.storage: 2Gi, requests.cpu: 500m, services: 1}}"),
		strings.Replace(quota("spec: {hard: {pods: 0}, scopes: [Terminating]}, status: {used: {pods: 1}}"), "plan", "jobs", 1))
	// A full quota takes a moment to notice that a claim has gone.
	refusals := 3
	r.refuse = func(verb string, object client.Object) error {
		if object.GetName() != webClaim || verb != "try" && verb != "create" || refusals == 0 {
			return nil
		}
		refusals--
		return apierrors.NewForbidden(corev1.Resource("claims"), webClaim, errors.New("exceeded quota: plan"))
	}
	r.begin().ends(restored)
}

func TestBackupThatLacksAClaimIsRefused(t *testing.T) {
	r := newRestore(t, bySnapshot)
	r.Remove(snapshotObject(r.nightly(dbClaim), ""))
	r.wantRefused("Failed/BackupNotUsable: no snapshot of data-db-0")
}

func TestBackupOfOtherClaimsIsRefused(t *testing.T) {
	r := newRestore(t, byMover)
	r.contents.Claims = []claims.ClaimRecord{{Name: "shop-files"}}
	r.wantRefused("Failed/BackupNotUsable: the backup holds shop-files, and instance app uses data-db-0, files")
}

func TestSnapshotThatGoesWhileItIsStaged(t *testing.T) {
	r := newRestore(t, bySnapshot).begin()
	r.driver.Turn()
	r.Remove(snapshotObject(r.nightly(dbClaim), ""))
	r.endsWithoutDowntime("Failed/BackupNotUsable: was deleted before the data of claim data-db-0 was read")
}

// Staging can take hours.
func TestEverythingIsCheckedAgainBeforeTheStop(t *testing.T) {
	for want, change := range map[string]func(*restore){
		"Failed/ChartVersionMismatch: asks for 2.0.0": func(r *restore) { r.setVersion("2.0.0", "2.0.0") },
		"Failed/ChartVersionMismatch: version 0.9.0":  func(r *restore) { r.contents.Origin.ChartVersion = "0.9.0" },
		"Failed/ClaimInUse: Deployment theirs":        func(r *restore) { r.Add(ct.Deployment("theirs", ct.Release("other"), webClaim)) },
		"Failed/QuotaExceeded: quota plan": func(r *restore) {
			r.Add(quota("spec: {hard: {persistentvolumeclaims: 1}}, status: {used: {persistentvolumeclaims: 2}}"))
		},
	} {
		r := newRestore(t, byMover).begin()
		r.driver.Turn()
		change(r)
		r.endsWithoutDowntime(want)
	}
}

func TestDryRunListsWhatWouldBeReplaced(t *testing.T) {
	r := newRestore(t, byMover)
	r.contents.Claims, r.contents.Caveats = r.contents.Claims[1:], []string{"sockets are left out"}
	r.Must(r.Client.Create(t.Context(), scheduled("hook", corev1.PodFailed)))
	want := []string{
		"inPlace: Deployment web will be stopped and started again",
		"inPlace: StatefulSet db will be stopped and started again",
		"inPlace: claim files will be replaced, and its volume files retained for 7d",
		"inPlace: Pod hook has ended, and will be deleted to free its claim",
		"inPlace: not in the backup, and so not replaced: data-db-0",
		"inPlace: sockets are left out",
	}
	op := r.Operation("back", opsv1alpha1.TypeRestore, r.parameters+", retainFor: 7d")
	r.writes = 0
	if diff := gocmp.Diff(want, op.Admit().Warnings); diff != "" || r.writes > 0 {
		t.Errorf("%d writes\n%s", r.writes, diff)
	}
}

func TestJobIsOutlastedWhileTheApplicationRuns(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, status: {%s},
  spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: files}}]}}}}`
	for _, step := range []string{"SuspendingRelease", "StoppingWorkloads"} {
		r := newRestore(t, byMover).begin().reach(step)
		// Between two tries, the Job has only a Pod that has failed. That one still holds the claim.
		r.Add(fmt.Sprintf(job, ""))
		r.Must(r.Client.Create(t.Context(), scheduled("migrate-1", corev1.PodFailed)))
		r.linger(10)
		if r.Want(r.driver.Result, "Running/"+step+": Job migrate"); r.hasBeenDown {
			t.Errorf("the application is down while %s waits", step)
		}
		r.Patch(fmt.Sprintf(job, `conditions: [{type: Failed, status: "True"}]`))
		r.linger(1)
		r.ends(restored)
	}
}

func TestWorkloadThatIsStartedTooEarly(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("SwappingVolumes")
	r.linger(1)
	r.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}`)
	r.driver.Call()
	r.ends("Failed/RestoreDisturbed: started Deployment web")
}

func TestVolumeThatAnotherPodUsedIsRetained(t *testing.T) {
	r := newRestore(t, byMover).begin().reach("SwappingVolumes")
	for r.claim(webClaim) == nil || r.claim(webClaim).Spec.VolumeName == webClaim {
		r.driver.Turn()
	}
	r.Must(r.Client.Create(t.Context(), scheduled("command", corev1.PodSucceeded)))
	r.used[r.directory(r.claim(webClaim))] = backedUp + webClaim
	r.driver.Cancel()
	r.ends("Stopped/: what was written during the restore is on pvc-")
}

func TestDaemonSetsAndCronJobsAreStoppedToo(t *testing.T) {
	r := newRestore(t, byMover)
	for _, kind := range []string{"apps/v1, kind: DaemonSet", "batch/v1, kind: CronJob"} {
		r.Add(fmt.Sprintf(`{apiVersion: %s, metadata: {name: aside, labels: {%s}}}`, kind, ct.Release("app")))
	}
	want := func(stopped bool) {
		t.Helper()
		selector, suspend := get[appsv1.DaemonSet](r.cluster, ct.Namespace, "aside").Spec.Template.Spec.NodeSelector, get[batchv1.CronJob](r.cluster, ct.Namespace, "aside").Spec.Suspend
		if len(selector) > 0 != stopped || ptr.Deref(suspend, false) != stopped {
			t.Errorf("node selector %v and suspend %t, want stopped: %t", selector, ptr.Deref(suspend, false), stopped)
		}
	}
	r.begin().reach("SwappingVolumes")
	want(true)
	r.ends(restored)
	want(false)
}
