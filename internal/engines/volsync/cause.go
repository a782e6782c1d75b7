package volsync

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
)

const (
	moverContainer = "restic"
	// moverAttempts is how many of a mover's Pods may fail for a cause that can pass. VolSync itself never gives up.
	moverAttempts = 3
	logLines      = 200
	logTimeout    = 5 * time.Second
)

// retryingWords are restic's when it asks a store again.
const retryingWords = "returned error, retrying"

// openingLine is the last that a mover prints until the store answers. VolSync holds restic's errors back meanwhile.
var openingLine = regexp.MustCompile(`^=== (Starting unlock|Check for dir initialized) ===`)

// cause is one way in which a mover fails. Its log is never relayed, since that can show the repository's URL, which is from a Secret.
type cause struct {
	// pattern finds it in the log. A group, if there is one, is the name of one of the claim's files.
	pattern *regexp.Regexp
	reason  string
	// text goes on from "the mover ". In it, $file is that name and $secret the repository's Secret.
	text string
	// mayPass says that another attempt can succeed.
	mayPass bool
}

var causes = []cause{
	{regexp.MustCompile(`wrong password|incorrect password`), reasonMoverFailed,
		"can't open the repository: RESTIC_PASSWORD in Secret $secret is wrong", false},
	{regexp.MustCompile(`x509: `), reasonMoverFailed,
		"doesn't trust the certificate of the store in Secret $secret; set repository.customCA", false},
	{regexp.MustCompile(`no space left on device|disk quota exceeded`), reasonMoverFailed,
		"ran out of space; raise cache.capacity, or the capacity of a claim that is being restored", false},
	{regexp.MustCompile(`(?m)^ignoring error for (.*?): lchown .*: operation not permitted`), reasonOwners,
		"is root without capabilities, and can't give $file its owner; set mover.runAsUser to the application's user, which gives all files " +
			"that owner, or have the namespace annotated " + privilegedAnnotation + "=true, which keeps the owners", false},
	// Of a file that it could not create, restic may only say that it is missing.
	{regexp.MustCompile(`(?m)^ignoring error for (.*?): .*(?:permission denied|no such file or directory)`), reasonMoverFailed,
		"may not write $file to the new volume; set mover.fsGroup to the application's group", false},
	{regexp.MustCompile(`(?m)^(?:error|ls): .*\b(?:open directory|openat|open|lstat|access) '?(.*?)'?: [pP]ermission denied`),
		reasonUnreadable, "may not read $file; set mover.runAsUser to its owner, or have the namespace annotated " + privilegedAnnotation + "=true", false},
	{regexp.MustCompile(`at least one source file could not be read`), reasonUnreadable, "could not read all files of the claim", false},
	{regexp.MustCompile(`already locked`), reasonMoverFailed,
		"found the repository in Secret $secret locked; a Backup clears the lock of an interrupted run once it is 30 minutes old", true},
	{regexp.MustCompile(`(?i)access denied|access key|signature|unauthorized|forbidden`), reasonMoverFailed,
		"is refused by the store; check the credentials in Secret $secret", true},
	{regexp.MustCompile(`dial tcp|no such host`), reasonMoverFailed,
		"can't reach the store; check RESTIC_REPOSITORY in Secret $secret, and the namespace's NetworkPolicies", true},
	{regexp.MustCompile(`parsing repository location failed`), reasonMoverFailed, "can't parse RESTIC_REPOSITORY in Secret $secret", false},
	{regexp.MustCompile(`copy-trigger`), reasonMoverFailed,
		"waited in vain for the claim's annotation volsync.backube/copy-trigger to change", false},
}

// knownCause returns the failure that a mover's log shows, or nil, and whether another attempt can succeed.
func knownCause(log, secret string) (failure *engines.Result, mayPass bool) {
	for _, c := range causes {
		if match := c.pattern.FindStringSubmatch(log); match != nil {
			words := strings.NewReplacer("$secret", secret, "$file", fmt.Sprintf("%.200q", match[len(match)-1]))
			return new(engines.Report(engines.Failed, c.reason, "the mover %s", words.Replace(c.text))), c.mayPass
		}
	}
	return nil, false
}

// explain is knownCause for a mover that has certainly failed.
func explain(log, secret string) (failure engines.Result, mayPass bool) {
	if known, mayPass := knownCause(log, secret); known != nil {
		return *known, mayPass
	}
	return engines.Report(engines.Failed, reasonMoverFailed,
		"the mover failed; check RESTIC_REPOSITORY and the credentials in Secret %s", secret), true
}

// failureOf judges the Pods of a mover that have failed. It is nil if none has, and Running while another attempt is worth making.
func failureOf(ctx context.Context, run engines.Run, pods podrun.Pods, secret string) *engines.Result {
	failed := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed })
	if len(failed) == 0 {
		return nil
	}
	last := slices.MaxFunc(failed, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	log := readLog(ctx, run, last, logLines)
	result, mayPass := explain(log, secret)
	if strings.Contains(log, retryingWords) && strings.Contains(log, "failure unlocking repository") {
		// restic has tried for a quarter of an hour already.
		mayPass = false
	}
	switch end := endingOf(last); {
	case end == nil || last.Status.Reason != "":
		result = engines.Report(engines.Failed, reasonMoverFailed,
			"the mover's Pod was ended: %s", cmp.Or(last.Status.Message, last.Status.Reason))
	case end.Reason == "OOMKilled":
		result, mayPass = engines.Report(engines.Failed, reasonMoverFailed, "the mover ran out of memory; raise mover.memory"), false
	}
	if mayPass && len(failed) < moverAttempts {
		result = engines.Report(engines.Running, reasonRetrying, "VolSync is trying again, as Pod %s has failed: %s", last.Name, result.Message)
	}
	return &result
}

// storeTrouble looks at the last line of a running mover, since restic asks a store again for a quarter of an hour before it fails.
func storeTrouble(ctx context.Context, run engines.Run, pod corev1.Pod, secret string) *engines.Result {
	if pod.Status.StartTime == nil || run.Clock.Since(pod.Status.StartTime.Time) < recheckInterval {
		return nil
	}
	line := readLog(ctx, run, pod, 1)
	if openingLine.MatchString(line) {
		return new(engines.Report(engines.Running, reasonRetrying, "the mover can't open the repository yet, and restic tries for up to 15 minutes; "+
			"check the address, bucket and credentials in Secret %s, repository.customCA, and the namespace's NetworkPolicies", secret))
	}
	if failure, _ := knownCause(line, secret); failure != nil && strings.Contains(line, retryingWords) {
		return new(engines.Report(engines.Running, reasonRetrying, "%s", failure.Message))
	}
	return nil
}

// endingOf returns how the mover's container has ended, or nil.
func endingOf(pod corev1.Pod) *corev1.ContainerStateTerminated {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == moverContainer {
			return status.State.Terminated
		}
	}
	return nil
}

// readLog returns the end of a mover's log. A log that can't be read leaves the cause unknown, and holds nothing up.
func readLog(ctx context.Context, run engines.Run, pod corev1.Pod, lines int64) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var log []byte
	cluster, err := corev1client.NewForConfig(run.Config)
	if err == nil {
		options := &corev1.PodLogOptions{Container: moverContainer, TailLines: &lines, LimitBytes: new(int64(1 << 20))}
		log, err = cluster.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "The log of a mover can't be read", "pod", klog.KObj(&pod))
		return ""
	}
	return string(log)
}
