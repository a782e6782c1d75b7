package terminal

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"
)

// Style is how a piece of text looks where there is colour.
type Style string

// The styles, as parameters of an SGR sequence.
const (
	Plain Style = ""
	Bold  Style = "1"
	Faint Style = "2"
	Bad   Style = "31"
	Good  Style = "32"
	Warn  Style = "33"
	Busy  Style = "36"
)

const (
	eraseLine  = "\x1b[K"
	eraseBelow = "\x1b[J"
	eraseAll   = "\x1b[2J"
	home       = "\x1b[H"
	// What is drawn over must take one row a line, however narrow the window.
	wrapOff = "\x1b[?7l"
	wrapOn  = "\x1b[?7h"
)

// Text is styled text. It may hold anything: it is cleaned as it is written.
type Text struct {
	Style Style
	Text  string
}

// Marked returns text after the symbol of its style, so that colour is never the only sign.
func Marked(style Style, text string) Text {
	symbols := map[Style]string{Good: "✔ ", Bad: "✗ ", Warn: "! ", Busy: "● ", Faint: "- "}
	return Text{style, symbols[style] + text}
}

// Screen is one output stream.
type Screen struct {
	out          io.Writer
	fd           int
	live, colour bool
	drawn        bool
}

// NewScreen finds out what out can show. It obeys NO_COLOR and TERM=dumb.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if file, ok := out.(*os.File); ok {
		s.fd = int(file.Fd())
		// Of Windows' consoles, only Windows Terminal reads escape sequences unasked.
		s.live = term.IsTerminal(s.fd) && os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	}
	s.colour = s.live && os.Getenv("NO_COLOR") == ""
	return s
}

// Live reports whether what is written can be drawn over.
func (s *Screen) Live() bool { return s.live }

// size is zero where it is unknown.
func (s *Screen) size() (width, height int) {
	if s.live {
		width, height, _ = term.GetSize(s.fd)
	}
	return width, height
}

func (s *Screen) paint(text Text) string {
	clean := Clean(text.Text)
	if !s.colour || text.Style == Plain || clean == "" {
		return clean
	}
	return "\x1b[" + string(text.Style) + "m" + clean + "\x1b[0m"
}

// write drops errors: a closed pipe ends the program, and there is nowhere else to report one.
func (s *Screen) write(text string) {
	_, _ = io.WriteString(s.out, text)
}

// Say writes one line.
func (s *Screen) Say(style Style, format string, args ...any) {
	s.write(s.paint(Text{style, fmt.Sprintf(format, args...)}) + "\n")
}

// Ask writes a question, and leaves the cursor after it.
func (s *Screen) Ask(question string) {
	s.write(s.paint(Text{Bold, question}) + " ")
}

// Transient writes a line that the next one replaces. An empty one erases the last.
func (s *Screen) Transient(text Text) {
	if s.live {
		s.write("\r" + eraseLine + wrapOff + s.paint(text) + wrapOn)
	}
}

// Print writes a page.
func (s *Screen) Print(page *Page) {
	if len(page.lines) > 0 {
		s.write(page.String() + "\n")
	}
}

// Redraw puts a page in place of the last one. In a pipe it follows the last, after an empty line.
func (s *Screen) Redraw(page *Page) {
	first := !s.drawn
	s.drawn = true
	if !s.live {
		if !first {
			s.write("\n")
		}
		s.Print(page)
		return
	}
	lines := page.lines
	if _, height := s.size(); height > 2 && len(lines) >= height {
		lines = append(lines[:height-2:height-2], s.paint(Text{Faint, fmt.Sprintf("… %d more lines", len(lines)-height+2)}))
	}
	if first {
		s.write(eraseAll)
	}
	s.write(home + wrapOff + eraseLine + strings.Join(lines, "\n"+eraseLine) + "\n" + eraseBelow + wrapOn)
}
