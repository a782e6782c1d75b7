//go:build e2e

package soak

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const veleroNamespace = "velero"

// csiPrograms ends with the driver, since the sidecars would exit on losing it.
var csiPrograms = []string{tools.CSIProvisioner.Name, tools.CSISnapshotter.Name, tools.CSIDriver.Name}

var nodeMix = mix{
	faults: []fault{
		leaderKilled, leaderPaused, hostKilled, serversKilled, serverPaused, responsesLost, watchesHeld,
		{name: "pause the leader until its restore has ended", inject: (*trial).oversleep, hasTarget: (*trial).isAboutToStop},
		// Velero fails all that it was doing, and needs many seconds for each try.
		{name: "kill Velero's server or node agent", inject: (*trial).killVelero, roundsOff: 2},
		{name: "kill the CSI driver", inject: func(r *trial) { r.outage(csiPrograms...) }},
		{name: "kill helm-controller", inject: func(r *trial) { r.outage(cluster.HelmController) }, roundsOff: 1},
		{name: "kill VolSync", inject: func(r *trial) { r.outage(tools.VolSync.Name) }, roundsOff: 1},
		{name: "kill a helper Pod", inject: (*trial).killHelper, hasTarget: func(r *trial) bool { return len(r.pods(isHelper)) > 0 }, roundsOff: 1},
		{name: etcdKilled.name, inject: etcdKilled.inject, roundsOff: 1},
		leaderKilled,
	},
	leaderWrites: []*regexp.Regexp{
		operationStatus,
		regexp.MustCompile(`/persistentvolumes`),
		regexp.MustCompile(`/(persistentvolumeclaims|deployments|statefulsets)`),
	},
	watches: []string{
		"operations", "applicationinstances", "helmreleases", "namespaces",
		"persistentvolumeclaims", "persistentvolumes", "volumesnapshots", "pods", "deployments", "statefulsets",
	},
	lostResponses: 3,
	isHurried:     true,
}

// longestSleep is a little less than the time after which the controller gives up a call of an engine.
const longestSleep = 27 * time.Second

// isAboutToStop reports whether a restore will soon write to its workloads.
func (r *trial) isAboutToStop() bool {
	return r.hasStandby() && slices.ContainsFunc(r.witness.runningRestores(), func(step string) bool {
		return step == "SuspendingRelease" || step == "RetainingVolumes"
	})
}

// oversleep pauses the leader in the middle of a restore's step, and lets other faults go on. The leader
// wakes once its successor has ended that restore, and does the rest of a step that is long past.
func (r *trial) oversleep() {
	leader := r.strikeLeader(regexp.MustCompile(`/deployments/`), func(leader string) { r.signal(leader, syscall.SIGSTOP) })
	deadline, stopping := time.Now().Add(longestSleep), r.witness.restoresAt(stoppingStep)
	isRunning := func(key client.ObjectKey) bool {
		_, hasEnded := r.witness.latest(key)
		return !hasEnded
	}
	r.isOversleeping.Store(true)
	var sleep sync.WaitGroup
	sleep.Go(func() {
		for slices.ContainsFunc(stopping, isRunning) && time.Now().Before(deadline) {
			pause(context.Background(), 50*time.Millisecond)
		}
		r.signal(leader, syscall.SIGCONT)
		r.isOversleeping.Store(false)
	})
	r.t.Cleanup(sleep.Wait)
	r.expireLease()
}

// isHelper picks out the Pods that copy data: all but the applications', their hooks' and Velero's own two.
func isHelper(pod corev1.Pod) bool {
	isApplications := strings.HasPrefix(pod.Namespace, tenantPrefix) && strings.HasPrefix(pod.Name, releaseName+"-")
	return !isApplications && !isVeleros(pod)
}

func isVeleros(pod corev1.Pod) bool {
	controller := metav1.GetControllerOf(&pod)
	return pod.Namespace == veleroNamespace && controller != nil && (controller.Kind == "ReplicaSet" || controller.Kind == "DaemonSet")
}

// pods returns those that match, and have neither ended nor been deleted.
func (r *trial) pods(matches func(corev1.Pod) bool) []corev1.Pod {
	var all corev1.PodList
	r.must(func(ctx context.Context) error { return r.workload.admin.List(ctx, &all) })
	return slices.DeleteFunc(all.Items, func(pod corev1.Pod) bool {
		hasEnded := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return !matches(pod) || hasEnded || pod.DeletionTimestamp != nil
	})
}

// killPod deletes one Pod that matches, as soon as there is one, and leaves it a second to end.
func (r *trial) killPod(matches func(corev1.Pod) bool) {
	r.until("a Pod to kill", func() bool {
		pods := r.pods(matches)
		if len(pods) == 0 {
			return !pause(r.t.Context(), 250*time.Millisecond)
		}
		return r.workload.admin.Delete(r.t.Context(), new(pick(r.dice, pods...)), client.GracePeriodSeconds(1)) == nil
	})
}

func (r *trial) killVelero() { r.killPod(isVeleros) }

func (r *trial) killHelper() { r.killPod(isHelper) }
