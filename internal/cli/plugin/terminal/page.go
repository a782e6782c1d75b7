package terminal

import (
	"strings"
	"unicode/utf8"
)

const (
	columnGap = 2
	// minWrap is the narrowest column that is worth wrapping in.
	minWrap = 24
)

// Row is the cells of one line of a table.
type Row []Text

// Field returns a row of a label and its value.
func Field(label string, style Style, value string) Row {
	return Row{{Bold, label}, {style, value}}
}

// Header returns a row of column names.
func Header(names ...string) Row {
	row := make(Row, len(names))
	for i, name := range names {
		row[i] = Text{Bold, name}
	}
	return row
}

// Page is lines that are laid out for a screen, and not yet written.
type Page struct {
	screen *Screen
	lines  []string
}

// NewPage returns an empty page.
func (s *Screen) NewPage() *Page { return &Page{screen: s} }

// String returns the page's lines.
func (p *Page) String() string { return strings.Join(p.lines, "\n") }

// Line adds a line.
func (p *Page) Line(style Style, text string) {
	p.lines = append(p.lines, p.screen.paint(Text{style, text}))
}

// Table adds rows in columns. On a terminal, each row's last cell wraps within its column.
func (p *Page) Table(rows ...Row) {
	screenWidth, _ := p.screen.size()
	p.table(rows, screenWidth)
}

// Columns is Table without wrapping, for rows that must each stay one line.
func (p *Page) Columns(rows ...Row) { p.table(rows, 0) }

func (p *Page) table(rows []Row, screenWidth int) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], length(cell.Text)+columnGap)
		}
	}
	for _, row := range rows {
		start, indent, last := "", 0, row[len(row)-1]
		for i, cell := range row[:len(row)-1] {
			start += p.screen.paint(cell) + strings.Repeat(" ", widths[i]-length(cell.Text))
			indent += widths[i]
		}
		for _, part := range wrap(Clean(last.Text), screenWidth-indent) {
			p.lines = append(p.lines, strings.TrimRight(start+p.screen.paint(Text{last.Style, part}), " "))
			start = strings.Repeat(" ", indent)
		}
	}
}

func length(text string) int { return utf8.RuneCountInString(Clean(text)) }

// wrap breaks text at spaces. A longer word stays whole, so that an address can be copied.
func wrap(text string, width int) []string {
	if width < minWrap {
		return []string{text}
	}
	words := strings.Split(text, " ")
	lines := []string{words[0]}
	for _, word := range words[1:] {
		if last := &lines[len(lines)-1]; utf8.RuneCountInString(*last)+1+utf8.RuneCountInString(word) <= width {
			*last += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
