package renderer

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
)

// The limits of single texts in a plan.
const (
	maxNameBytes    = 400
	maxValueBytes   = 400
	maxMessageBytes = 800
	maxFailureBytes = 1500
	// contextBytes is how much is kept before and after the part in which two long texts differ.
	contextBytes = 40
	ellipsis     = "..."
)

// name makes a name, a path or an image from a chart fit for the plan.
func (p *planner) name(text string) string {
	return oneline.Of(p.secrets.mask(text), maxNameBytes)
}

// message makes an error's text fit for the plan. A long one loses its middle, since the cause comes last.
func (p *planner) message(text string, limit int) string {
	text = p.secrets.mask(text)
	if half := (limit - len(ellipsis)) / 2; len(text) > limit {
		text = text[:runeStart(text, half)] + ellipsis + text[runeStart(text, len(text)-half+utf8.UTFMax):]
	}
	return oneline.Of(text, limit)
}

// shown returns two values as JSON. Of long ones it keeps the part that differs, in a JSON string.
func shown(from, to any) (fromJSON, toJSON string) {
	if fromJSON, toJSON = asJSON(from), asJSON(to); len(fromJSON) <= maxValueBytes && len(toJSON) <= maxValueBytes {
		return fromJSON, toJSON
	}
	a, b := asText(from), asText(to)
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	cut := func(text, whole string) string {
		if whole == "" {
			return ""
		}
		first := runeStart(text, max(start-contextBytes, 0))
		last := runeStart(text, min(len(text)-end+contextBytes, first+maxValueBytes))
		part := text[first:last]
		if first > 0 {
			part = ellipsis + part
		}
		if last < len(text) {
			part += ellipsis
		}
		return asJSON(part)
	}
	return cut(a, fromJSON), cut(b, toJSON)
}

func asText(value any) string {
	if text, isText := value.(string); isText {
		return text
	}
	return asJSON(value)
}

func asJSON(value any) string {
	if value == nil {
		return ""
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// What was decoded from JSON always encodes.
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}

// runeStart returns the last place at or before another where a text can be cut.
func runeStart(text string, at int) int {
	if at >= len(text) {
		return len(text)
	}
	for at > 0 && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}
