//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestHealthFollowsTheWorkloads(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	a.install("statefulSet: {enabled: true, replicas: 2}")

	a.exec("pod/blog-db-1", "touch /tmp/unready")
	instance := a.awaitReason("Degraded", "WorkloadUnavailable", "StatefulSet blog-db has 1 of 2", "Pod blog-db-1", "probe")
	wantHealth(t, instance, appsv1alpha1.HealthDegraded)

	a.exec(awkwardWeb, "touch /tmp/unready")
	instance = a.awaitReason("Degraded", "WorkloadUnavailable", "Deployment blog has 0 of 1")
	wantHealth(t, instance, appsv1alpha1.HealthDown)
	if !meta.IsStatusConditionTrue(instance.Status.Conditions, "Ready") {
		t.Error("the generation is deployed, but the instance is not Ready")
	}
	a.Consistently(t, 3*time.Second, func() error {
		now := a.blog()
		harness.Must(t, a.Client.Get(t.Context(), client.ObjectKeyFromObject(now), now))
		if now.ResourceVersion != instance.ResourceVersion {
			return fmt.Errorf("the instance was written at rest: %v", now.Status.Conditions)
		}
		return nil
	})

	a.exec("pod/blog-db-1", "rm /tmp/unready")
	a.exec(awkwardWeb, "rm /tmp/unready")
	a.awaitHealth(appsv1alpha1.HealthHealthy)
	a.AwaitCondition(t, a.blog(), "Degraded", metav1.ConditionFalse, "Recovered")

	a.kubectl("delete", "persistentvolumeclaim/data-blog-db-0", "--wait=false")
	wantHealth(t, a.awaitReason("Degraded", "VolumeAtRisk", "data-blog-db-0", "Pod blog-db-0"), appsv1alpha1.HealthDegraded)

	// Each of these would end the Pod, and the claim with it.
	volume := a.volumesOf("data-blog-db-0")[0]
	upgrade := a.submit(a.operation(opsv1alpha1.TypeUpgrade, "valuesPatch: {rollout: second}"))
	a.wantCondition(upgrade, "Blocked", "TargetNotReady", "a claim that is being deleted")
	a.cancel(upgrade)
	a.patch("{values: {inline: {rollout: third}}}")
	a.awaitReason("Ready", "Reconciling", "has not been deployed", "data-blog-db-0")
	a.patch("{stopped: true}")
	a.awaitReason("Degraded", "VolumeAtRisk", "spec.stopped wait")
	if replicas := a.kubectl("get", awkwardDatabase, "--output=jsonpath={.spec.replicas}"); replicas != "2" || a.volumesOf("data-blog-db-0")[0] != volume {
		t.Errorf("the StatefulSet has %s replicas, or another volume", replicas)
	}
}

func TestRollbackReplacesAStuckPod(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	a.install("{deployment: {enabled: false}, claims: {data: false}, statefulSet: {enabled: true}}")
	a.write("first", awkwardDatabase)

	a.patch("{release: {timeout: 40s}, values: {inline: {statefulSet: {crash: true}}}}")
	instance := a.awaitReason("Ready", "RolledBack", "the earlier values", "Pod blog-db-0 of StatefulSet blog-db", "exited with code 3")
	if pod := instance.Status.FailedPod; pod == nil || pod.Name != "blog-db-0" || pod.Revision != 2 {
		t.Errorf("status.failedPod is %+v", pod)
	}
	a.awaitHealth(appsv1alpha1.HealthHealthy)
	a.wantRead("first", awkwardDatabase)

	a.patch("{values: {inline: {statefulSet: {crash: false}}}}")
	if pod := a.awaitWell().Status.FailedPod; pod != nil {
		t.Errorf("a good upgrade has left %+v", pod)
	}
}

func TestFailedUpgradeNamesItsPodAndKeepsItsLog(t *testing.T) {
	t.Parallel()
	for owner, patch := range map[string]string{
		"Deployment blog":           "{deployment: {crash: true}}",
		"hook Job blog-pre-upgrade": "{hooks: {fail: [pre-upgrade], deletePolicy: [hook-failed]}}",
	} {
		t.Run(owner, func(t *testing.T) {
			t.Parallel()
			a := newAwkwardTenant(t)
			a.install("{}")
			a.patch("{release: {timeout: 40s}}")
			a.awaitWell()

			upgrade := a.submit(a.operation(opsv1alpha1.TypeUpgrade, "valuesPatch: "+patch))
			a.wantCondition(upgrade, "Failed", "", "of "+owner)
			a.wantCondition(upgrade, "Failed", "", "exited with code 3")
			harness.WantText(t, a.log(a.User, upgrade), "FATAL: the configuration is broken")
			a.awaitWell()
		})
	}
}

func TestWithoutHelmsWaitReadyFollowsTheWorkloads(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	// Only the CronJob mounts this claim, so Helm would wait for it in vain.
	a.install("{claims: {cronJob: true, storageClass: directory-wait}, cronJob: {schedule: '0 0 1 1 *'}}",
		func(spec *appsv1alpha1.ApplicationInstanceSpec) { spec.Release.Wait = new(false) })
	a.exec(awkwardWeb, "true")

	a.patch("{release: {timeout: 20s}, values: {inline: {deployment: {badImage: true}}}}")
	a.awaitReason("Ready", "HelmReleaseFailed", "spec.release.wait", "Deployment blog", "can't pull image")
	a.awaitHealth(appsv1alpha1.HealthDown)
	a.patch("{release: {timeout: 5m}, values: {inline: {deployment: {badImage: false}}}}")
	a.awaitWell()
}

func TestStopAndStart(t *testing.T) {
	t.Parallel()
	a := newAwkwardTenant(t)
	a.install(`{statefulSet: {enabled: true, replicas: 2, retention: {whenScaled: Delete}}, daemonSet: {enabled: true},
		cronJob: {enabled: true, paused: true, schedule: '0 0 1 1 *'}}`)
	a.write("first", awkwardWeb, "pod/blog-db-1")
	settings := func() string {
		return a.kubectl("get", "deployments,statefulsets,daemonsets,cronjobs", "--output=jsonpath={range .items[*]}{.metadata.name} "+
			"{.spec.replicas} {.spec.suspend} {.spec.persistentVolumeClaimRetentionPolicy} {.spec.template.spec.nodeSelector};{end}")
	}
	before := settings()

	a.patch("{stopped: true}")
	if stopped := a.awaitHealth(appsv1alpha1.HealthStopped); !meta.IsStatusConditionTrue(stopped.Status.Conditions, "Ready") {
		t.Errorf("a stopped instance is not Ready: %v", stopped.Status.Conditions)
	}
	if running := a.kubectl("get", "pods", "--field-selector=status.phase=Running", "--output=name"); running != "" {
		t.Errorf("it is Stopped, but these run: %s", running)
	}
	if suspended := a.kubectl("get", "cronjobs", "--output=jsonpath={.items[*].spec.suspend}"); suspended != "true true" {
		t.Errorf("the CronJobs' suspend is %q", suspended)
	}
	a.scale(3, awkwardWeb)
	a.Eventually(t, func() error {
		if replicas := a.kubectl("get", awkwardWeb, "--output=jsonpath={.spec.replicas}"); replicas != "0" {
			return fmt.Errorf("a stopped Deployment was left at %s replicas", replicas)
		}
		return nil
	})

	a.patch("{stopped: false}")
	a.awaitWell()
	if after := settings(); after != before {
		t.Errorf("started as %q, want %q", after, before)
	}
	a.wantRead("first", awkwardWeb, "pod/blog-db-1")
	a.wantObjects("secrets", "secret/sh.helm.release.v1.blog.v1")
	a.AwaitCondition(t, a.blog(), "Degraded", metav1.ConditionFalse, "")
}
