package templates

import (
	"fmt"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

func unknownKey(parent *field.Path, key string, known []string) *field.Error {
	detail := "unknown parameter; this template takes none here"
	if len(known) > 0 {
		detail = fmt.Sprintf("unknown parameter; did you mean %q? The valid keys are %s", nearest(key, known), strings.Join(known, ", "))
	}
	return field.Forbidden(freeform.Child(parent, key), detail)
}

// nearest returns the first of the choices that the fewest edits turn the word into.
func nearest(word string, choices []string) string {
	const longest = 64
	word = strings.ToLower(word[:min(len(word), longest)])
	best, fewest := "", math.MaxInt
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		edits := distance(word, lower)
		// "version" is nearer to targetVersion than its count of edits says.
		if len(word) > 3 && strings.Contains(lower, word) {
			edits = min(edits, 2)
		}
		if edits < fewest {
			best, fewest = choice, edits
		}
	}
	return best
}

// distance is the Levenshtein distance.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
