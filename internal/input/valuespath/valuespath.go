// Package valuespath reads a path into a chart's values, such as auth.password.
package valuespath

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits on a path.
const (
	maxBytes = 250
	maxKeys  = 32
)

// Parse splits a path at its dots. A backslash makes the dot, bracket or backslash after it part of a key.
// The error completes a sentence about the path, and doesn't quote it.
func Parse(path string) ([]string, error) {
	if len(path) > maxBytes {
		return nil, fmt.Errorf("must be no more than %d bytes", maxBytes)
	}
	if !utf8.ValidString(path) || strings.ContainsFunc(path, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return nil, errors.New("must have no spaces or control characters")
	}
	keys := []string{""}
	for i := 0; i < len(path); i++ {
		switch path[i] {
		case '.':
			keys = append(keys, "")
			continue
		case '[', ']':
			return nil, errors.New("can't lead into a list, because a layer of values replaces a list whole; put the list in a values document")
		case '\\':
			if i++; i == len(path) || !strings.ContainsAny(path[i:i+1], `.[]\`) {
				return nil, errors.New("may have a backslash only before a dot, a bracket or another backslash")
			}
		}
		keys[len(keys)-1] += path[i : i+1]
	}
	if slices.Contains(keys, "") {
		return nil, errors.New("must be keys with one dot between each two, such as auth.password")
	}
	if len(keys) > maxKeys {
		return nil, fmt.Errorf("must have no more than %d keys", maxKeys)
	}
	return keys, nil
}

// Nest returns values that hold one value, under at least one key.
func Nest(keys []string, value any) map[string]any {
	if len(keys) > 1 {
		value = Nest(keys[1:], value)
	}
	return map[string]any{keys[0]: value}
}
