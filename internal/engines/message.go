package engines

import (
	"fmt"
	"strings"
)

// Plural returns the wording that agrees with a number.
func Plural[N int | int64](n N, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

// Count returns "1 volume" or "2 volumes", for a noun whose plural adds an s.
func Count[N int | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, Plural(n, noun, noun+"s"))
}

// Abridge lists the first names for a message, and counts the rest.
func Abridge(names []string, shown int) string {
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
