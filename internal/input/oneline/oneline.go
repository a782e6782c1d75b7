// Package oneline makes foreign text fit for a status, an Event or a warning.
package oneline

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Of makes one line of at most limit bytes from text that a chart, a container or
// another program wrote. Nothing in it can steer a terminal or reorder what is shown.
func Of(text string, limit int) string {
	const ellipsis = "..."
	var line strings.Builder
	space := false
	for _, r := range text {
		if unicode.IsSpace(r) || !unicode.IsGraphic(r) {
			space = line.Len() > 0
			continue
		}
		if space {
			line.WriteByte(' ')
			space = false
		}
		line.WriteRune(r)
		if line.Len() > limit {
			cut := max(limit-len(ellipsis), 0)
			for cut > 0 && !utf8.RuneStart(line.String()[cut]) {
				cut--
			}
			return line.String()[:cut] + ellipsis
		}
	}
	return line.String()
}
