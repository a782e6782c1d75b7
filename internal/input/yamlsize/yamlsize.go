// Package yamlsize measures YAML with its aliases written out. The parsers' own guard counts
// nodes, so it lets a few aliases of one long string turn kilobytes into gigabytes.
package yamlsize

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const (
	// Max is the usual limit, in bytes.
	Max = 4 << 20
	// nodeCost keeps many empty nodes from being free.
	nodeCost = 4
	// maxDepth ends the walk of an anchor that holds its own alias. No field may nest this deep.
	maxDepth = 128
	// manyMarks are parsed in a few MiB.
	manyMarks = 8192
)

// ErrTooLarge completes a sentence about a document.
var ErrTooLarge = errors.New("is too large or too deeply nested once its YAML aliases are written out")

// The zero is the other byte of UTF-16.
var (
	anchor = regexp.MustCompile(`&\x00?[\w-]`)
	alias  = regexp.MustCompile(`\*\x00?[\w-]`)
)

func mayHaveAliases(content []byte) bool {
	return anchor.Match(content) && alias.Match(content) && !json.Valid(content)
}

// Dense reports, without parsing, whether YAML or JSON may have so many nodes that parsing it takes
// a hundred times its size. Every node but the root needs one of a few marks.
func Dense(content []byte) bool {
	marks := 0
	for _, mark := range []byte(",:-?[{") {
		marks += bytes.Count(content, []byte{mark})
	}
	return marks > manyMarks
}

// Bulky reports whether content is Dense, or may be with its aliases written out.
func Bulky(content []byte) bool {
	return Dense(content) || mayHaveAliases(content)
}

// Check returns ErrTooLarge if content has aliases, and is larger than maxBytes with them written out.
// Any other error is the parser's, which may quote the content. Convert the content only after nil.
func Check(content []byte, maxBytes int) error {
	if !mayHaveAliases(content) {
		return nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !fits(&document, &maxBytes, maxDepth) {
			return ErrTooLarge
		}
	}
}

// Fits reports whether a parsed node is within both limits with its aliases written out.
func Fits(node *yaml.Node, maxBytes, maxDepth int) bool {
	return fits(node, &maxBytes, maxDepth)
}

// fits stops as soon as it is past a limit.
func fits(node *yaml.Node, bytesLeft *int, levelsLeft int) bool {
	if node.Alias != nil {
		node = node.Alias
	}
	if *bytesLeft -= nodeCost + len(node.Value); *bytesLeft < 0 || levelsLeft < 0 {
		return false
	}
	for _, child := range node.Content {
		if !fits(child, bytesLeft, levelsLeft-1) {
			return false
		}
	}
	return true
}
