package plans

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuekeys"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withheld stands in place of a name that could come from a Secret.
const withheld = "(withheld)"

// refusalCauses is all that is told of why the cluster would refuse a change.
var refusalCauses = []struct{ sign, cause string }{
	{"immutable", "a field can't be changed"},
	{"updates to statefulset spec", "a field can't be changed"},
	{"quota", "a ResourceQuota has no room"},
	{"doesn't belong", "the object exists already, and doesn't belong to this release"},
	{"denied", "a policy of the cluster forbids it"},
	{"invalid", "the object is not valid"},
	{"forbidden", "it is forbidden"},
}

// withhold returns a plan as those see it who lack the rights in needs. FailureKind takes the place of its failure.
//
// It builds the view from what is known to be safe, and never searches for a Secret's content. A template can
// encode that or cut it up, and a search would itself tell whether a guess is right.
func withhold(whole *opsv1alpha1.OperationPlan, failureKind string, needs keptplan.Needs, known vocabulary) *opsv1alpha1.OperationPlan {
	view := &opsv1alpha1.OperationPlan{
		FromVersion: known.name(whole.FromVersion), ToVersion: whole.ToVersion, Stops: whole.Stops, ComputedAt: whole.ComputedAt,
		EnforcedValues: whole.EnforcedValues, Notes: slices.Clone(whole.Notes), ValuesWithheld: true,
	}
	if view.Failure = failureKind; whole.Failure != failureKind {
		view.Failure = fmt.Sprintf("%s; operations/plan shows the whole message to whoever may %s", failureKind, needs)
	}
	for _, object := range whole.Objects {
		view.Objects = append(view.Objects, known.object(object))
	}
	for _, claim := range whole.DroppedClaims {
		view.DroppedClaims = append(view.DroppedClaims, known.name(claim))
	}
	view.Refusals = known.findings(whole.Refusals, func(message string) string {
		for _, refusal := range refusalCauses {
			if strings.Contains(strings.ToLower(message), refusal.sign) {
				return refusal.cause
			}
		}
		return "the cluster would refuse it"
	})
	view.SchemaErrors = known.findings(whole.SchemaErrors, func(string) string { return "the chart's schema refuses it" })
	view.UnknownValues = known.findings(whole.UnknownValues, func(message string) string {
		if known.hasWordsOf(message) {
			return message
		}
		return "the chart has no such key"
	})
	return view
}

// vocabulary is the words that are known without reading any Secret or ConfigMap.
type vocabulary struct {
	words sets.Set[string]
}

// publicWords adds, to the words of the charts, those that every reader of the instance and the catalog has.
func publicWords(s *subject, ofCharts []string) vocabulary {
	// These types have no value that can't be encoded.
	public, _ := json.Marshal([]any{
		s.released.Name, s.released.Namespace, s.released.Spec.Release, s.released.Status.DeployedVersion, s.released.Status.CatalogValues,
		policy.InputsOf(s.released), policy.InputsOf(s.wanted), s.rules.Entry(s.wanted), valuekeys.Unknown{}.Message(),
	})
	return vocabulary{sets.New(ofCharts...).Insert(chartplan.WordsOf(string(public))...)}
}

var (
	// plainText matches what has no other marks than those of names and paths.
	plainText = regexp.MustCompile(`^[\w./:=+" \[\]\\-]*$`)
	listIndex = regexp.MustCompile(`\[\d{1,3}\]`)
)

func (v vocabulary) hasWordsOf(text string) bool {
	return !slices.ContainsFunc(chartplan.WordsOf(listIndex.ReplaceAllString(text, " ")), func(word string) bool {
		isDigit := len(word) == 1 && word >= "0" && word <= "9"
		return !isDigit && !v.words.Has(word)
	})
}

func (v vocabulary) name(text string) string {
	if plainText.MatchString(text) && v.hasWordsOf(text) {
		return text
	}
	return withheld
}

// path keeps a path up to the first of its steps that isn't known.
func (v vocabulary) path(text string) string {
	start, inBrackets := 0, false
	for i, letter := range text + "." {
		if i == len(text) || !inBrackets && strings.ContainsRune("./ [", letter) {
			if step := text[start:i]; v.name(step) != step {
				separator := strings.ReplaceAll(step[:len(step)-len(strings.TrimLeft(step, "./ ["))], "[", ".")
				return text[:start] + separator + withheld
			}
			start = i
		}
		inBrackets = letter == '[' || inBrackets && letter != ']'
	}
	return text
}

func (v vocabulary) object(whole opsv1alpha1.PlannedObject) opsv1alpha1.PlannedObject {
	object := opsv1alpha1.PlannedObject{
		APIVersion: v.name(whole.APIVersion), Kind: v.name(whole.Kind), Namespace: v.name(whole.Namespace), Name: v.name(whole.Name),
		Action: whole.Action,
	}
	for _, field := range whole.Fields {
		object.Fields = append(object.Fields, opsv1alpha1.PlannedField{Path: v.path(field.Path), Hidden: true, Volatile: field.Volatile})
	}
	object.Fields = slices.Compact(object.Fields)
	for _, image := range whole.Images {
		object.Images = append(object.Images, opsv1alpha1.PlannedImage{Container: v.name(image.Container)})
	}
	return object
}

func (v vocabulary) findings(whole []opsv1alpha1.PlanFinding, reword func(message string) string) []opsv1alpha1.PlanFinding {
	var findings []opsv1alpha1.PlanFinding
	for _, finding := range whole {
		findings = append(findings, opsv1alpha1.PlanFinding{Subject: v.path(finding.Subject), Message: reword(finding.Message)})
	}
	return findings
}
