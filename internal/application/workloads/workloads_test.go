package workloads

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func trimmed[T client.Object](t *testing.T, object T) T {
	t.Helper()
	once, _ := object.DeepCopyObject().(T)
	Trim(once)
	twice, _ := once.DeepCopyObject().(T)
	if Trim(twice); !equality.Semantic.DeepEqual(once, twice) {
		t.Errorf("a second Trim changed %+v into %+v", once, twice)
	}
	return once
}

func TestOf(t *testing.T) {
	deployment := func(text string) client.Object { return decode[appsv1.Deployment](t, text) }
	set := func(text string) client.Object { return decode[appsv1.StatefulSet](t, text) }
	for name, c := range map[string]struct {
		object client.Object
		want   string
	}{
		"at rest":         {deployment("status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}"), "1 of 1, false"},
		"not yet seen":    {deployment("{metadata: {generation: 2}, status: {observedGeneration: 1, updatedReplicas: 1}}"), "0 of 1, true"},
		"an old Pod runs": {deployment("status: {replicas: 2, updatedReplicas: 1, availableReplicas: 1}"), "1 of 1, true"},
		"paused":          {deployment("{spec: {paused: true}, status: {replicas: 1, availableReplicas: 1}}"), "1 of 1, false"},
		"given up": {
			deployment("status: {replicas: 2, updatedReplicas: 1, availableReplicas: 1, conditions: [{type: Progressing, status: 'False'}]}"),
			"1 of 1, false",
		},
		"set rolling":     {set("{spec: {replicas: 3}, status: {updatedReplicas: 1, availableReplicas: 2}}"), "2 of 3, true"},
		"set partitioned": {set("{spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {updatedReplicas: 1}}"), "0 of 3, false"},
		"set on delete":   {set("{spec: {updateStrategy: {type: OnDelete}}, status: {availableReplicas: 1}}"), "1 of 1, false"},
		"daemons": {
			decode[appsv1.DaemonSet](t, "status: {desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberAvailable: 2}"), "2 of 3, false",
		},
	} {
		for _, object := range []client.Object{c.object, trimmed(t, c.object)} {
			w := Of(object)
			if got := fmt.Sprintf("%d of %d, %t", w.Available, w.Wanted, w.RollingOut); got != c.want {
				t.Errorf("%s: got %s, want %s", name, got, c.want)
			}
		}
	}
}

func TestTrouble(t *testing.T) {
	const crash = "keeps crashing (CrashLoopBackOff): container app exited with code 3"
	app := func(status string) string {
		return "{phase: Running, containerStatuses: [{name: app, image: hunter2, " + status + "}]}"
	}
	const exited = "restartCount: 2, lastState: {terminated: {exitCode: 3, reason: Error, message: hunter2}}, "
	for name, c := range map[string]struct {
		status string
		want   Trouble
	}{
		"ready":          {"{phase: Running, conditions: [{type: Ready, status: 'True'}]}", Trouble{}},
		"succeeded":      {"phase: Succeeded", Trouble{}},
		"pending":        {"phase: Pending", Trouble{Vague, "has not started"}},
		"evicted":        {"{phase: Failed, reason: Evicted}", Trouble{Certain, "has failed (Evicted)"}},
		"unschedulable":  {"conditions: [{type: PodScheduled, status: 'False', message: no node}]", Trouble{Possible, "can't be scheduled: no node"}},
		"backing off":    {app(exited + "state: {waiting: {reason: CrashLoopBackOff}}"), Trouble{Certain, crash}},
		"just exited":    {app(exited + "state: {terminated: {exitCode: 3}}"), Trouble{Certain, crash}},
		"just restarted": {app(exited + "state: {running: {startedAt: '2029-12-31T23:59:55Z'}}"), Trouble{Certain, crash}},
		"restarted before": {app(exited + "state: {running: {startedAt: '2029-12-31T23:00:00Z'}}"),
			Trouble{Possible, "is not ready: container app runs, but does not pass its readiness or startup probe"}},
		"out of memory": {app("state: {terminated: {exitCode: 137, reason: OOMKilled}}"),
			Trouble{Certain, "keeps crashing (CrashLoopBackOff): container app exited with code 137 (OOMKilled)"}},
		"no image": {app("state: {waiting: {reason: ErrImagePull, message: hunter2}}"),
			Trouble{Certain, "can't pull the image of container app (ImagePullBackOff)"}},
		"no Secret": {app("state: {waiting: {reason: CreateContainerConfigError, message: secret db not found}}"),
			Trouble{Certain, "can't start container app: secret db not found"}},
		"failed init": {
			"{phase: Failed, initContainerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 1}}}]}",
			Trouble{Certain, "has failed: init container b exited with code 1"},
		},
		"slow init": {"{phase: Pending, initContainerStatuses: [{name: a, state: {running: {}}}]}",
			Trouble{Possible, "waits for init container a, which has not finished"}},
	} {
		if IsCertain(c.want.State) != (c.want.Certainty == Certain) {
			t.Errorf("%s: its certainty can't be told from its state", name)
		}
		pod := decode[corev1.Pod](t, "status:\n  "+c.status)
		for _, pod := range []*corev1.Pod{pod, trimmed(t, pod)} {
			if got := (Examiner{Now: now, Withhold: true}).Trouble(pod); got != c.want {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		}
	}
}

func TestCauseOfPodsThatAreRefused(t *testing.T) {
	refused := func(reason string) Workload {
		return Of(&appsv1.Deployment{Status: appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: `pods "web-x7k2p" is forbidden: ` + reason,
		}}}})
	}
	examiner := Examiner{Withhold: true}
	if got := examiner.Cause(t.Context(), nil, refused("exceeded quota: small"), nil); got != "its Pods can't be created: exceeded quota: small" {
		t.Errorf("got %q", got)
	}
	if got := examiner.Cause(t.Context(), nil, refused("a policy dislikes hunter2"), nil); got == "" || strings.Contains(got, "hunter2") {
		t.Errorf("got %q", got)
	}

	events := fake.NewClientBuilder().
		WithObjects(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: "e"}, InvolvedObject: corev1.ObjectReference{UID: "db"},
			Reason: "FailedCreate", Message: `create Pod db-0 failed: pods "db-0" is forbidden: exceeded quota: small`,
		}).
		WithIndex(&corev1.Event{}, "involvedObject.uid", func(object client.Object) []string {
			event, _ := object.(*corev1.Event)
			return []string{string(event.InvolvedObject.UID)}
		}).Build()
	set := Of(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{UID: "db"}})
	if got := examiner.Cause(t.Context(), events, set, nil); got != "its Pods can't be created: exceeded quota: small" {
		t.Errorf("got %q", got)
	}
}

func TestStartUndoesStop(t *testing.T) {
	for _, object := range []client.Object{
		decode[appsv1.Deployment](t, "spec: {replicas: 3}"),
		decode[appsv1.Deployment](t, "spec: {replicas: 0}"),
		decode[appsv1.StatefulSet](t, "spec: {replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}"),
		decode[appsv1.DaemonSet](t, "spec: {template: {spec: {nodeSelector: {disk: fast}}}}"),
		decode[batchv1.CronJob](t, "spec: {suspend: false}"),
		decode[batchv1.CronJob](t, "spec: {suspend: true}"),
		decode[batchv1.Job](t, "spec: {suspend: false}"),
	} {
		before := object.DeepCopyObject()
		Stop(object)
		if setting := SettingOf(object); setting != (Setting{}) {
			t.Errorf("%T was stopped, and has %+v", object, setting)
		}
		if WasStopped(object) {
			// Someone starts it by hand, and it is stopped again.
			Setting{Replicas: 7}.ApplyTo(object)
			Stop(object)
		}
		if Start(object); !equality.Semantic.DeepEqual(before, object) {
			t.Errorf("got %+v, want %+v", object, before)
		}
	}
}

func TestADaemonSetThatAnEarlierReleaseStoppedStartsAgain(t *testing.T) {
	set := decode[appsv1.DaemonSet](t, "spec: {template: {spec: {nodeSelector: {ops.vworkspace.io/stopped-for-restore: 'true'}}}}")
	if SettingOf(set).Replicas != 0 {
		t.Error("it counts as running")
	}
	if (Setting{Replicas: 1}).ApplyTo(set); len(set.Spec.Template.Spec.NodeSelector) > 0 {
		t.Errorf("its selector is still %v", set.Spec.Template.Spec.NodeSelector)
	}
}

func TestStuck(t *testing.T) {
	const crashing = "containerStatuses: [{name: app, state: {terminated: {exitCode: 1}}}]"
	for name, c := range map[string]struct {
		strategy, revision, status string
		rollingBack, want          bool
	}{
		"of a failed revision":       {revision: "bad", want: true},
		"of the wanted revision":     {revision: "new", status: crashing},
		"ready":                      {revision: "bad", status: "conditions: [{type: Ready, status: 'True'}]"},
		"of the last good one":       {revision: "old"},
		"of that one, crashing":      {revision: "old", status: crashing, want: true},
		"of that one, in a rollback": {revision: "old", rollingBack: true, want: true},
		"replaced only by hand":      {strategy: "type: OnDelete", revision: "bad"},
		"left out of the roll-out":   {strategy: "rollingUpdate: {partition: 1}", revision: "bad"},
	} {
		set := decode[appsv1.StatefulSet](t, "{metadata: {name: db, uid: db}, spec: {updateStrategy: {"+c.strategy+"}},"+
			"status: {currentRevision: old, updateRevision: new}}")
		pod := decode[corev1.Pod](t, "{metadata: {name: db-0, labels: {controller-revision-hash: "+c.revision+"},"+
			"ownerReferences: [{uid: db, controller: true}]}, status: {"+c.status+"}}")
		if got := (Examiner{Now: now}).Stuck(trimmed(t, set), trimmed(t, pod), c.rollingBack); got != c.want {
			t.Errorf("a Pod %s: got %t", name, got)
		}
	}
}
