// Package terminal writes for people: in colour on a terminal, plainly in a pipe,
// and never with a control character that came from someone else.
package terminal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// stripper drops control characters. It drops the whole of a sequence that sets a
// colour or moves the cursor, which would otherwise leave litter such as [31m.
type stripper struct {
	afterEscape, inSequence bool
}

func (s *stripper) keeps(r rune) bool {
	afterEscape, inSequence := s.afterEscape, s.inSequence
	s.afterEscape = r == '\x1b'
	s.inSequence = afterEscape && r == '[' || inSequence && r >= ' ' && r <= '?'
	if s.inSequence || inSequence && r >= '@' && r <= '~' {
		return false
	}
	return r == '\n' || r == '\t' || !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clean returns text as one line without control characters.
func Clean(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var s stripper
	return strings.Map(func(r rune) rune {
		switch {
		case !s.keeps(r):
			return -1
		case r == '\n' || r == '\t':
			return ' '
		}
		return r
	}, text)
}

// Copy copies text as it arrives, without control characters other than line feed and tab.
func Copy(to io.Writer, from io.Reader) error {
	reader, writer := bufio.NewReader(from), bufio.NewWriter(to)
	var s stripper
	for {
		r, _, err := reader.ReadRune()
		if errors.Is(err, io.EOF) {
			return writer.Flush()
		} else if err != nil {
			return errors.Join(err, writer.Flush())
		}
		if s.keeps(r) {
			_, _ = writer.WriteRune(r) // Flush returns the error.
		}
		if reader.Buffered() == 0 {
			if err := writer.Flush(); err != nil {
				return err
			}
		}
	}
}

// Reveal writes each invisible character as a JSON escape, for text of which nothing may be hidden.
func Reveal(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}
