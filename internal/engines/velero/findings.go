package velero

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

const (
	reasonUpdateRefused = "UpdateRefused"
	shownFindings       = 3
	maxFindingRunes     = 300
)

// results is the warnings and errors that Velero stores beside a backup.
type results struct {
	Errors   findings `json:"errors"`
	Warnings findings `json:"warnings"`
}

type findings struct {
	Velero     []string            `json:"velero"`
	Cluster    []string            `json:"cluster"`
	Namespaces map[string][]string `json:"namespaces"`
}

// within returns the entries of some namespaces.
func (f findings) within(namespaces []string) []string {
	var entries []string
	for _, namespace := range namespaces {
		entries = append(entries, f.Namespaces[namespace]...)
	}
	return entries
}

// visibleFrom returns the entries of some namespaces, and then those of none. Another namespace's are not the requester's to see.
func (f findings) visibleFrom(namespaces []string) []string {
	return slices.Concat(f.within(namespaces), f.Velero, f.Cluster)
}

// subject is a finished Backup or Restore.
type subject struct {
	kind schema.GroupVersionKind
	name string
	// updates says that it was asked to update existing objects. Velero only warns of one that it couldn't.
	updates     bool
	authorities []byte
}

var (
	// leftAlone matches the warning about an existing object that Velero was not asked to update.
	leftAlone = regexp.MustCompile(`^could not restore, (\w+)[ :]"?([^" ]+)"? already exists`)
	// harmless matches the warnings that are no refused update: an object that the backup lacks or that has
	// gone again, and an existing claim or Pod, whose spec nobody can change and which a Restore never replaces.
	harmless = regexp.MustCompile(`^stat .*no such file or directory$|^\S+ "[^"]+" not found$|^(PersistentVolumeClaim|Pod|Job\.batch) "[^"]+" is invalid`)
)

// weigh names the findings in a result, and fails a success in which an update was refused.
func (s subject) weigh(result engines.Result, stored *results, namespaces []string) engines.Result {
	if errs := stored.Errors.visibleFrom(namespaces); len(errs) > 0 {
		result.Message += "; Velero's errors: " + listFindings(errs)
		return result
	}
	refused := slices.DeleteFunc(stored.Warnings.within(namespaces), func(entry string) bool {
		return harmless.MatchString(entry) || leftAlone.MatchString(entry)
	})
	if s.updates && len(refused) > 0 && result.Outcome == engines.Succeeded {
		result.Outcome, result.Reason = engines.Failed, reasonUpdateRefused
		result.Message += "; but the cluster refused an update, so delete that object and restore again: " + listFindings(refused)
		return result
	}
	var existing, others []string
	for _, entry := range stored.Warnings.visibleFrom(namespaces) {
		if match := leftAlone.FindStringSubmatch(entry); match != nil {
			existing = append(existing, match[1]+" "+match[2])
		} else {
			others = append(others, entry)
		}
	}
	if len(existing) > 0 {
		result.Message += "; left as they are, though the backup's differ: " + engines.Abridge(existing, 10)
	}
	if len(others) > 0 {
		result.Message += "; Velero's warnings: " + listFindings(others)
	}
	return result
}

// unread says that the findings could not be read. If one may be a refused update, success can't be claimed.
func (s subject) unread(result engines.Result, state status, why error) engines.Result {
	result.Message += fmt.Sprintf("; Velero's warnings and errors can't be shown, because %v (an administrator sees them with: velero %s describe %s)",
		why, strings.ToLower(s.kind.Kind), s.name)
	if s.updates && state.Warnings > 0 && result.Outcome == engines.Succeeded {
		result.Outcome, result.Reason = engines.Failed, reasonUpdateRefused
		result.Message += "; a warning can mean that an update was refused, so check the objects"
	}
	return result
}

func listFindings(entries []string) string {
	var worded []string
	for _, entry := range entries {
		if text := "[" + wordFinding(entry) + "]"; !slices.Contains(worded, text) {
			worded = append(worded, text)
		}
		// One more than is shown is enough to know that there are more.
		if len(worded) > shownFindings {
			return strings.Join(worded[:shownFindings], ", ") + " and more"
		}
	}
	return strings.Join(worded, ", ")
}

var (
	// logFields matches what a Backup's entries, which are made from its log, put between their parts.
	logFields = regexp.MustCompile(` (resource|name|message|error): /`)
	// invalidField matches a field and its fault in the cluster's refusal of an object. The value follows.
	invalidField = regexp.MustCompile(`(?:is invalid: \[?|, )([\w.\[\]/-]+: (?:Invalid value|Forbidden|Required value|Unsupported value|Duplicate value|Too long))`)
	denial       = regexp.MustCompile(`denied (the )?request`)
	ofOtherKind  = regexp.MustCompile(`^error restoring (pods|persistentvolumeclaims|services|[a-z]+\.(apps|batch|networking\.k8s\.io))/`)
	link         = regexp.MustCompile(`\b[a-z][a-z0-9]*://[^\s"]+`)
)

// wordFinding makes an entry fit for a status, which people read who may not read Secrets. It drops what can quote
// an object's content: the values in a refusal, and the words of a webhook or policy that may have judged a Secret.
func wordFinding(entry string) string {
	text := entry
	if head, _, isInvalid := strings.Cut(entry, " is invalid: "); isInvalid {
		text = head + " is invalid"
		if field := invalidField.FindStringSubmatch(entry); field != nil {
			text += ": " + field[1]
		}
		if strings.Contains(entry, "immutable") {
			text += " (immutable)"
		}
	}
	if at := denial.FindStringIndex(text); at != nil && !ofOtherKind.MatchString(text) {
		text = text[:at[1]]
	}
	text = link.ReplaceAllString(logFields.ReplaceAllString(text, ": "), "<address>")
	runes := []rune(strings.Join(strings.Fields(strings.TrimPrefix(text, ": ")), " "))
	if len(runes) > maxFindingRunes {
		return string(runes[:maxFindingRunes]) + "…"
	}
	return string(runes)
}
