package flux

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const maxRelayed = 1500

// Flux's words for objects that it waited for in vain, and ours for a wait that ended with only Go's words.
const (
	timedOutOn = "timeout waiting for"
	stalledOn  = "failed early due to stalled resources"
	timeRanOut = "spec.release.timeout ran out"
)

// refusedHooks is Helm's words for a post-renderer that fails on a chart's hooks.
const refusedHooks = "error while running post render on hooks"

// causes is all that is told of a withheld message. Redacting isn't enough, because a
// template can encode or cut a value, or quote one that the Secret no longer holds.
var causes = []struct{ sign, cause string }{
	{"invalid ownership metadata", "an object of the chart exists already and doesn't belong to this release"},
	{"don't meet the specifications of the schema", "the values don't match the chart's schema"},
	{"execution error at", "a template of the chart refused the values"},
	{"parse error", "a template of the chart could not be rendered"},
	{"template: ", "a template of the chart could not be rendered"},
	{"no matches for kind", "the cluster doesn't know the kind of one of its objects"},
	{timedOutOn, "its objects did not become ready within spec.release.timeout"},
	{timeRanOut, "it did not finish within spec.release.timeout"},
	{stalledOn, "one of its workloads failed"},
	{"exceeded quota", "a ResourceQuota is used up"},
	{"is invalid", "the cluster refused one of its objects as invalid"},
}

// explain returns a message of Flux's as it may be shown, with advice if the way out is known.
func explain(release *helmv2.HelmRelease, condition *metav1.Condition, withhold bool) string {
	message := withoutLog(condition.Message)
	switch condition.Reason {
	case helmv2.InstallFailedReason, helmv2.UpgradeFailedReason, helmv2.RollbackFailedReason, helmv2.UninstallFailedReason:
		message = withoutDeadlineNoise(message)
	case driftRefusedReason:
		_, refusal, _ := strings.Cut(message, "unable to determine cluster state: ")
		message = "An object differs from the chart in a way that can't be undone: " + refusal
	}
	help := advice(release, condition.Reason, message, withhold)
	if !withhold {
		return followedBy(printable(message), help)
	}
	summary := "Flux reports " + printable(condition.Reason)
	if condition.Reason == driftRefusedReason {
		summary = "An object differs from the chart in a way that can't be undone"
	}
	for _, known := range causes {
		if strings.Contains(message, known.sign) {
			summary += ": " + known.cause
			break
		}
	}
	if condition.Type == helmv2.RemediatedCondition {
		// This one is shown after the upgrade's own.
		return followedBy(summary, help)
	}
	return followedBy(followedBy(summary, help), fmt.Sprintf("Flux's message is withheld, because it could quote values from a Secret. "+
		"Run kubectl get --raw /apis/%s/namespaces/%s/applicationinstances/%s/report to read it, if you may list this namespace's Secrets.",
		appsv1alpha1.SchemeGroupVersion, release.Namespace, release.Labels[appsv1alpha1.InstanceLabel]))
}

// followedBy adds a sentence, which may be empty, to a message.
func followedBy(message, sentence string) string {
	if sentence == "" {
		return message
	}
	return strings.TrimSuffix(message, ".") + ". " + sentence
}

const deadlineWords = `(?:client rate limiter Wait returned an error: )?` +
	`(?:rate: Wait\(n=\d+\) would exceed context deadline|context deadline exceeded|timed out waiting for the condition)`

var (
	deadline = regexp.MustCompile(deadlineWords)
	// rollbackWait matches a rollback that has applied its objects, and then given up waiting for them.
	rollbackWait = regexp.MustCompile(`failed: release \S+ failed: (?:` + timedOutOn + `|` + stalledOn + `|` + deadlineWords + `)`)
	// awaitedList matches the objects that Flux names when it stops waiting.
	awaitedList = regexp.MustCompile(`(` + timedOutOn + `|` + stalledOn + `): \[([^\]]*)\]`)
	// cutShort matches an entry of that list whose last reading was ended by the wait's own end.
	cutShort = regexp.MustCompile(`^(\S+) status: '\w+': .*(?:` + deadlineWords + `|context canceled)$`)
)

// withoutDeadlineNoise rewords the errors that a client gives when Helm's time is up. They read like a cause, and aren't.
func withoutDeadlineNoise(message string) string {
	message = awaitedList.ReplaceAllStringFunc(message, func(list string) string {
		parts := awaitedList.FindStringSubmatch(list)
		var unready, unread []string
		for entry := range strings.SplitSeq(parts[2], ", ") {
			if match := cutShort.FindStringSubmatch(entry); match != nil {
				unread = append(unread, match[1])
			} else {
				unready = append(unready, entry)
			}
		}
		if len(unready) == 0 {
			unready = slices.Sorted(slices.Values(unread))
		}
		return parts[1] + ": [" + strings.Join(unready, ", ") + "]"
	})
	if strings.Contains(message, "failed calling webhook") {
		// That deadline is the webhook's own.
		return message
	}
	return deadline.ReplaceAllLiteralString(message, timeRanOut)
}

// withoutLog drops Helm's log, which follows a failure's message and differs with every try.
func withoutLog(message string) string {
	message, _, _ = strings.Cut(message, "\n\nLast Helm logs:")
	return message
}

// printable returns text as one bounded line that does nothing to a terminal.
func printable(text string) string {
	return oneline.Of(text, maxRelayed)
}
