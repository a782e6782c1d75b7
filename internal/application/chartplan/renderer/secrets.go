package renderer

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fielddiff"
)

const (
	// shortestDatum is the shortest text that is looked for. A shorter one turns up in other texts by chance.
	shortestDatum = 6
	hiddenMark    = "(hidden)"
)

// secretData knows what the release's Secrets hold, for a chart that repeats a password of its own making in another object.
//
// Data that consists of words from the charts or the values, such as an account's name, is not looked for:
// it would hide half of the plan, and whoever may see the plan's values may see those too.
type secretData struct {
	data, publicWords sets.Set[string]
	// forms has the other data in each way that it could be written. It is nil until it is needed.
	forms []string
}

func newSecretData() secretData {
	return secretData{data: sets.New[string](), publicWords: sets.New[string]()}
}

func (d *secretData) declarePublic(text string) {
	d.publicWords.Insert(chartplan.WordsOf(text)...)
	d.forms = nil
}

// add notes an object's data, if it is a Secret.
func (d *secretData) add(object *unstructured.Unstructured) {
	if object == nil || object.GroupVersionKind().GroupKind() != secretKind {
		return
	}
	d.forms = nil
	for _, field := range []string{"data", "stringData"} {
		entries, _ := object.Object[field].(map[string]any)
		for _, value := range entries {
			text, _ := value.(string)
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				text = string(decoded)
			}
			d.data.Insert(text)
		}
	}
}

func (d *secretData) allForms() []string {
	if d.forms != nil {
		return d.forms
	}
	d.forms = []string{}
	for datum := range d.data {
		if plain := strings.TrimSpace(datum); len(plain) >= shortestDatum && !d.publicWords.HasAll(chartplan.WordsOf(plain)...) {
			d.forms = append(d.forms, plain, strings.Trim(strconv.Quote(plain), `"`), base64.StdEncoding.EncodeToString([]byte(datum)))
		}
	}
	// A longer datum goes first, as it may have a shorter one in it.
	slices.SortFunc(d.forms, func(a, b string) int { return len(b) - len(a) })
	return d.forms
}

func (d *secretData) mask(text string) string {
	for _, form := range d.allForms() {
		text = strings.ReplaceAll(text, form, hiddenMark)
	}
	return text
}

// quotesSecret reports whether decoded JSON has a Secret's data anywhere in it.
func (p *planner) quotesSecret(value any) (quotes bool) {
	eachText(value, func(text string) { quotes = quotes || p.secrets.mask(text) != text })
	return quotes
}

func isSecretData(path string) bool {
	return fielddiff.Within(path, "data") || fielddiff.Within(path, "stringData")
}

// isOpenInSecret reports whether a field of a Secret may be shown. An annotation may not, since some tools copy the data into one.
func isOpenInSecret(path string) bool {
	return fielddiff.Within(path, "metadata.labels") || path == "type" || path == "immutable"
}
