package volsync

import (
	"fmt"
	"strings"
	"testing"

	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

const exited = "phase: Failed, containerStatuses: [{name: restic, state: {terminated: {exitCode: 1}}}]"

func TestFailingMoverIsGivenUp(t *testing.T) {
	const url = "rest:https://me:hunter2@example.com/"
	for _, test := range []struct {
		log, status string
		attempts    int
		want        string
	}{
		{"error: open db/rows: permission denied\nsnapshot 0ff74383 saved", exited, 1, `FilesUnreadable: may not read "db/rows"`},
		{"ls: cannot open directory '/data': Permission denied", exited, 1, `FilesUnreadable: may not read "/data"`},
		{"error: open $secret\x1b[2J: permission denied", exited, 1, `FilesUnreadable: "$secret\x1b[2J"`},
		{"Warning: at least one source file could not be read", exited, 1, "FilesUnreadable"},
		{"ignoring error for /a: lchown /data/a: operation not permitted", exited, 1, `OwnersNotRestorable: "/a" its owner`},
		{"ignoring error for /a: open /data/a: permission denied", exited, 1, "VolSyncFailed: mover.fsGroup"},
		{"ignoring error for /a: chmod /data/a: no such file or directory", exited, 1, "VolSyncFailed: mover.fsGroup"},
		{"error: openfile for readdirnames failed: open db: permission denied", exited, 1, `FilesUnreadable: may not read "db"`},
		{"Fatal: wrong password or no key found", exited, 1, "VolSyncFailed: RESTIC_PASSWORD in Secret restic"},
		{"tls: failed to verify certificate: x509: certificate signed by unknown authority", exited, 1, "VolSyncFailed: customCA"},
		{"write /cache/x: no space left on device", exited, 1, "VolSyncFailed: cache.capacity"},
		{"", strings.Replace(exited, "exitCode: 1", "reason: OOMKilled", 1), 1, "VolSyncFailed: mover.memory"},
		{"repository is already locked by PID 9", exited, 3, "VolSyncFailed: locked"},
		{"returned error, retrying after 9s: dial tcp\nERROR: failure unlocking repository", exited, 1, "VolSyncFailed: can't reach the store"},
		{"dial tcp: connection refused", exited, 3, "VolSyncFailed: can't reach the store"},
		{"", "phase: Failed, reason: Evicted, message: The node is low on memory", 3, "VolSyncFailed: low on memory"},
		{"", exited, 3, "VolSyncFailed: Secret restic"},
	} {
		t.Run(test.want, func(t *testing.T) {
			w := newWorld(t, data)
			nightly, _ := w.begin("nightly", typeBackup, toBackUp)
			serveLog(t, nightly, url+"\n"+test.log)
			var pods []string
			for i := range test.attempts {
				if i > 0 {
					w.Want(nightly.Observe(), "Running/VolSyncRetrying")
				}
				pods = append(pods, moverPod(nightly, fmt.Sprint("mover-", i), test.status))
				w.Add(pods[i])
			}
			for range 3 {
				w.Want(nightly.Observe(), "Running/VolSyncStopping")
			}
			w.Remove(pods...)
			result := nightly.Observe()
			w.Want(result, "Failed/"+test.want)
			if strings.Contains(result.Message, "example.com") || w.Exists(withStatus(nightly, "")) {
				t.Errorf("the message shows the Secret, or VolSync goes on: %s", result.Message)
			}
		})
	}
}

func TestMoverThatCannotRunIsReported(t *testing.T) {
	const unschedulable = `phase: Pending, conditions: [{type: PodScheduled, status: "False", message: no node in zone b}]`
	type scene = func(w world, op *ct.Operation, source *replication)
	condition := func(message string) scene {
		return func(w world, op *ct.Operation, _ *replication) {
			w.Patch(withStatus(op, fmt.Sprintf(
				`conditions: [{type: Synchronizing, status: "False", reason: Error, message: %q, lastTransitionTime: "2030-01-01T00:00:00Z"}]`, message)))
		}
	}
	refusal := func(message string) scene {
		return func(w world, _ *ct.Operation, source *replication) {
			w.Add(child(source, "batch/v1, kind: Job", "mover", ""), event("mover", "FailedCreate", message))
		}
	}
	pod := func(status string, more ...string) scene {
		return func(w world, op *ct.Operation, source *replication) {
			w.Add(append(more, moverPod(op, "mover", status), child(source, "v1, kind: PersistentVolumeClaim", "mover-cache", "status: {phase: Pending}"))...)
		}
	}
	running := func(lastLine string) scene {
		return func(w world, op *ct.Operation, _ *replication) {
			serveLog(w.T, op, lastLine)
			w.Add(moverPod(op, "mover", `phase: Running, startTime: "2029-12-31T23:59:30Z"`))
		}
	}
	// After two minutes, what is still Running stays so until the timeout.
	const givenUp = "Running/VolSyncStopping"
	for name, test := range map[string]struct {
		scene
		atOnce, later string
	}{
		"storage quota": {condition("forbidden: exceeded quota: disks"), givenUp + ": quota: disks", givenUp},
		"no Secret":     {condition("Secret restic not found"), "Running/VolSyncRetrying: Secret restic not found", givenUp},
		"CPU quota":     {refusal("exceeded quota: cores"), givenUp + ": quota: cores", givenUp},
		"no requests":   {refusal("failed quota: cores: must specify requests.cpu"), givenUp + ": set mover.cpu", givenUp},
		"Pod Security":  {refusal("violates PodSecurity"), givenUp + ": set mover.runAsUser", givenUp},
		"webhook down":  {refusal("failed calling webhook"), "Running/MoverPending: failed calling webhook", givenUp},
		"no node":       {pod(unschedulable), "Running/MoverPending: zone b", "Running/MoverPending"},
		"no mount":      {pod("phase: Pending", event("mover", "FailedAttachVolume", "busy")), "Running/MoverPending: busy", "Running/MoverPending"},
		"no cache":      {pod(unschedulable, event("mover-cache", "FailedBinding", "no class")), "Running/MoverPending: cache.storageClassName", givenUp},
		"no image": {pod("phase: Pending, containerStatuses: [{name: restic, state: {waiting: {reason: ImagePullBackOff}}}]"),
			"Running/MoverPending: can't pull", givenUp},
		"no store":  {running("=== Starting unlock ===\n"), "Running/VolSyncRetrying: can't open the repository", "Running/VolSyncRetrying"},
		"an outage": {running("Save(<data/1f>) returned error, retrying after 1s: dial tcp"), "Running/VolSyncRetrying", "Running/VolSyncRetrying"},
		"at work":   {running("[0:10] 5.00% /data/signature.png"), "Running/VolSyncInProgress", "Running/VolSyncInProgress"},
		"no snapshot": {func(w world, _ *ct.Operation, source *replication) {
			w.Add(child(source, "snapshot.storage.k8s.io/v1, kind: VolumeSnapshot", "copy", "status: {error: {message: no room}}"))
		}, "Running/VolSyncRetrying: no room", givenUp},
		"failures that were missed": {func(w world, op *ct.Operation, _ *replication) {
			w.Patch(withStatus(op, "latestMoverStatus: {result: Failed, logs: wrong password}"))
		}, givenUp + ": RESTIC_PASSWORD", givenUp},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, data)
			nightly, source := w.begin("nightly", typeBackup, toBackUp)
			test.scene(w, nightly, source)
			w.Want(nightly.Observe(), test.atOnce)
			w.pass(errorGrace)
			w.Want(nightly.Observe(), test.later)
		})
	}
}

func TestRestoreThatIsGivenUpLeavesNoClaim(t *testing.T) {
	w := newWorld(t, data)
	back, _ := w.begin("back", typeRestore, repository+", pvc: copy")
	w.Patch(withStatus(back, "latestMoverStatus: {result: Failed}"))
	back.Observe()
	back.Observe()
	w.Want(back.Observe(), "Failed/VolSyncFailed: claim copy was deleted")
}
