// Package valuesfile reads a document of chart values, which may come from a Secret.
package valuesfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

var errorLine = regexp.MustCompile(`^yaml: (line \d+): `)

// slips are the usual causes of a syntax error that an editor doesn't show, or that pasting brings.
var slips = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile("^\\s*```"), "remove the code fence around it"},
	{regexp.MustCompile(`(?m)^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), "replace its no-break spaces with plain ones"},
}

// Parse reads values as Helm does. The problem, if any, completes a sentence
// about the document. It never quotes it, as the parser's errors do.
func Parse(content []byte) (freeform.Object, string) {
	if freeform.Blank(content) {
		// A failed export leaves this, and the chart's defaults may have no volumes.
		return nil, "is empty; for no values, write {}"
	}
	decoder := yamlv3.NewDecoder(bytes.NewReader(content))
	for first := true; ; first = false {
		var node yamlv3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, invalid(content, err)
		}
		switch root := node.Content[0]; {
		case root.Tag == "!!null" && root.Value == "":
		case !first:
			return nil, "holds several YAML documents, of which Helm would read only the first"
		case root.Kind != yamlv3.MappingNode:
			return nil, "is not a YAML mapping of keys and values"
		case !yamlsize.Fits(root, yamlsize.Max, freeform.MaxDepth):
			return nil, "is larger than 4 MiB or nested more than 64 deep, once its aliases are expanded"
		}
	}
	var values freeform.Object
	if err := yaml.Unmarshal(content, &values); err != nil {
		return nil, invalid(content, err)
	}
	return values, ""
}

func invalid(content []byte, err error) string {
	if !utf8.Valid(content) && !bytes.HasPrefix(content, []byte("\xff\xfe")) && !bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return "is not UTF-8 text; save it as UTF-8"
	}
	problem := "is not valid YAML"
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		problem += " (" + match[1] + ")"
	}
	for _, slip := range slips {
		if slip.sign.Match(content) {
			return problem + "; " + slip.advice
		}
	}
	return problem
}
