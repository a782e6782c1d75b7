package valuekeys

import (
	"regexp"
	"strings"
)

// maxReads bounds the memory for templates that name very many keys.
const maxReads = 50_000

var (
	action = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// mention matches a chain of fields, such as .Values.image.tag, or a quoted key or path.
	mention = regexp.MustCompile(`(?:\.\w+)+|"[\w.-]+"`)
	// onlyTests matches an action that asks whether something is set, and passes nothing on.
	onlyTests = regexp.MustCompile(`^\{\{-?\s*(else\s+)?if\s+(not\s+|and\s+|or\s+)?[\w.$\s]+-?\}\}$`)
)

// Reads is what a chart's templates take from the values, as far as their text tells. The zero value is ready to use.
type Reads struct {
	// paths has each path that is written out after .Values, and its beginnings. It is true where the whole value is taken.
	paths map[string]bool
	// loose has the keys that are named without their way from .Values, as inside a with.
	loose map[string]bool
}

// AddTemplate notes what one template reads.
func (r *Reads) AddTemplate(text []byte) {
	for at := action.FindIndex(text); at != nil && len(r.paths)+len(r.loose) < maxReads; at = action.FindIndex(text) {
		code := string(text[at[0]:at[1]])
		text = text[at[1]:]
		if isComment := strings.HasPrefix(strings.TrimLeft(code, "{- "), "/*"); isComment {
			continue
		}
		for _, found := range mention.FindAllString(code, maxKeysInPath) {
			if _, path, isWrittenOut := strings.Cut(found+".", ".Values."); isWrittenOut {
				r.add(path, !onlyTests.MatchString(code))
				continue
			}
			for key := range strings.SplitSeq(strings.Trim(found, `".`), ".") {
				r.init()
				r.loose[key] = true
			}
		}
	}
}

// AddPath notes a path that is read in another way, such as a subchart's condition.
func (r *Reads) AddPath(path string) {
	r.add(path+".", false)
}

// maxKeysInPath bounds what one action adds.
const maxKeysInPath = 100

// add takes a path in which a dot follows each key.
func (r *Reads) add(path string, isWhole bool) {
	r.init()
	if strings.Count(path, ".") > maxKeysInPath {
		return
	}
	for i, letter := range path {
		if letter == '.' && !r.paths[path[:i+1]] {
			r.paths[path[:i+1]] = false
		}
	}
	r.paths[path] = r.paths[path] || isWhole
}

func (r *Reads) init() {
	if r.paths == nil {
		r.paths, r.loose = map[string]bool{}, map[string]bool{}
	}
}

// has reports whether the templates name a path: in full, or key by key from a map above it that they have in hand.
func (r *Reads) has(path []string) bool {
	if _, isWrittenOut := r.paths[dotted(path)]; isWrittenOut {
		return true
	}
	for depth := len(path) - 1; depth >= 0 && r.loose[path[depth]]; depth-- {
		if r.paths[dotted(path[:depth])] {
			return true
		}
	}
	return false
}

// takesWhole reports whether the templates take a map as a whole, or one above it other than the top.
func (r *Reads) takesWhole(path []string) bool {
	for depth := range path {
		if r.paths[dotted(path[:depth+1])] {
			return true
		}
	}
	return false
}

func dotted(path []string) string {
	if len(path) == 0 {
		return ""
	}
	return strings.Join(path, ".") + "."
}
