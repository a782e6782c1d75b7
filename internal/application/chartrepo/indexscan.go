package chartrepo

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const (
	maxIndexBytes = 128 << 20
	// maxPieceBytes bounds what is parsed at once: a small index, or one version's item in a large one.
	// A parser takes up to a hundred times the size of its input.
	maxPieceBytes = 256 << 10
)

// indexItem is what we need of one version in an index.
type indexItem struct {
	Version    string   `json:"version" yaml:"version"`
	AppVersion string   `json:"appVersion" yaml:"appVersion"`
	URLs       []string `json:"urls" yaml:"urls"`
}

// scanIndex calls found for each version of one chart. It holds one piece of the index in memory at a time.
func scanIndex(body io.Reader, chart string, found func(indexItem)) error {
	reader := bufio.NewReaderSize(&budget{reader: body, left: maxIndexBytes, spent: tooLarge("index.yaml", maxIndexBytes)}, maxPieceBytes)
	start, err := reader.Peek(maxPieceBytes)
	switch {
	case errors.Is(err, io.EOF):
		return parseWholeIndex(start, chart, found)
	case err != nil:
		return err
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")):
		return scanJSONIndex(reader, chart, found)
	default:
		return scanYAMLIndex(reader, chart, found)
	}
}

// parseWholeIndex takes YAML in any style.
func parseWholeIndex(data []byte, chart string, found func(indexItem)) error {
	var index struct {
		Entries map[string]yaml.Node `yaml:"entries"`
	}
	if err := yaml.Unmarshal(data, &index); err != nil || index.Entries == nil {
		return errMalformed
	}
	node, hasChart := index.Entries[chart]
	if !hasChart {
		return nil
	}
	return decodeItems(node.Decode, found)
}

func decodeItems(decode func(into any) error, found func(indexItem)) error {
	var items []indexItem
	if err := decode(&items); err != nil {
		return errMalformed
	}
	for _, item := range items {
		found(item)
	}
	return nil
}

// scanYAMLIndex finds the chart's items by their indentation, so it needs the block style that Helm and the repository servers write.
func scanYAMLIndex(reader io.Reader, chart string, found func(indexItem)) error {
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxPieceBytes)
	var item []byte
	flush := func() error {
		defer func() { item = item[:0] }()
		return decodeItems(func(into any) error { return yaml.Unmarshal(item, into) }, found)
	}
	inEntries, inChart := false, false
	// Both are 0 until the first chart's name, and the first dash of our chart, have been seen.
	nameIndent, dashIndent := 0, 0
	for lines.Scan() {
		line := lines.Bytes()
		text := bytes.TrimLeft(line, " ")
		indent := len(line) - len(text)
		isDash := bytes.HasPrefix(text, []byte("- ")) || string(text) == "-"
		switch {
		case len(text) == 0 || text[0] == '#':
		case indent == 0:
			inEntries, inChart = keyOf(text) == "entries", false
		case inEntries && !isDash && (nameIndent == 0 || indent == nameIndent):
			nameIndent, inChart = indent, keyOf(text) == chart
			continue
		case inChart && isDash && (dashIndent == 0 || indent == dashIndent):
			dashIndent = indent
			if err := flush(); err != nil {
				return err
			}
		}
		if inChart {
			if item = append(append(item, line...), '\n'); len(item) > maxPieceBytes {
				return tooLarge("one version's item in index.yaml", maxPieceBytes)
			}
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	if nameIndent == 0 {
		return errMalformed
	}
	return flush()
}

func keyOf(line []byte) string {
	key, _, _ := bytes.Cut(line, []byte(":"))
	return string(bytes.Trim(key, `"' `))
}

// scanJSONIndex reads what helm repo index --json writes.
func scanJSONIndex(reader io.Reader, chart string, found func(indexItem)) error {
	piece := &budget{reader: reader, spent: tooLarge("one version's item in index.yaml", maxPieceBytes)}
	// To find duplicates, the decoder would remember every name.
	decoder := jsontext.NewDecoder(piece, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	// keys holds the current key of the whole index, and that of its entries.
	var keys [2]string
	for {
		piece.left = maxPieceBytes
		depth := decoder.StackDepth()
		if depth == len(keys)+1 && keys == [2]string{"entries", chart} && decoder.PeekKind() == '{' {
			var item indexItem
			if err := jsonv2.UnmarshalDecode(decoder, &item); err != nil {
				return err
			}
			found(item)
			continue
		}
		kind, read := decoder.StackIndex(depth)
		token, err := decoder.ReadToken()
		if err != nil || decoder.StackDepth() == 0 {
			return err
		}
		if isKey := kind == '{' && read%2 == 0 && token.Kind() == '"'; isKey && depth <= len(keys) {
			keys[depth-1] = token.String()
		}
	}
}

// budget is io.LimitedReader with an error of its own, where that one would pretend that the input has ended.
type budget struct {
	reader io.Reader
	left   int
	spent  error
}

func (b *budget) Read(into []byte) (int, error) {
	if b.left <= 0 {
		return 0, b.spent
	}
	n, err := b.reader.Read(into[:min(len(into), b.left)])
	b.left -= n
	return n, err
}
