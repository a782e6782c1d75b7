// Package input turns files and flags into chart values and an Operation's parameters.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

// maxFileBytes leaves room for the comments of a chart's own values file.
const maxFileBytes = 8 << 20

// Values is the flags that give chart values, as Helm has them.
type Values struct {
	Files, Set, SetString []string
}

// Given reports whether any of the flags was used.
func (v Values) Given() bool { return len(v.Files)+len(v.Set)+len(v.SetString) > 0 }

// Read merges the files in order, then Set, then SetString. The file "-" is stdin.
func (v Values) Read(stdin io.Reader) (freeform.Object, error) {
	return v.ReadOver(freeform.Object{}, stdin)
}

// ReadOver is Read, with values below the first file. It may change them.
func (v Values) ReadOver(values freeform.Object, stdin io.Reader) (freeform.Object, error) {
	stdinUsed := false
	for _, name := range v.Files {
		if name == "-" && stdinUsed {
			return nil, errors.New("-f - can be given only once")
		}
		stdinUsed = stdinUsed || name == "-"
		read, err := readFile(name, stdin)
		if err != nil {
			return nil, fmt.Errorf("-f %s: %w", name, err)
		}
		values = freeform.Merge(values, read)
	}
	for _, text := range v.Set {
		if err := strvals.ParseInto(text, values); err != nil {
			return nil, setError("--set", err)
		}
	}
	for _, text := range v.SetString {
		if err := strvals.ParseIntoString(text, values); err != nil {
			return nil, setError("--set-string", err)
		}
	}
	return values, nil
}

func setError(flag string, err error) error {
	return fmt.Errorf(`%s: %w; write KEY=VALUE, such as image.tag=1.2, and \, for a comma in a value`, flag, err)
}

func readFile(name string, stdin io.Reader) (freeform.Object, error) {
	reader := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, errors.Unwrap(err) // The caller names the file.
		}
		defer func() { _ = file.Close() }()
		reader = file
	}
	content, err := io.ReadAll(io.LimitReader(reader, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("is larger than %d MiB; keep only the values that differ from the chart's", maxFileBytes>>20)
	}
	// A failed export or pipe leaves this, and the chart's defaults may have no volumes.
	if freeform.Blank(content) {
		return nil, errors.New("is empty; for no values, write {} in it")
	}
	if err := checkEncoding(content); err != nil {
		return nil, err
	}
	return parse(bytes.TrimPrefix(content, []byte("\ufeff")))
}

// checkEncoding names the cause where the parser would speak of control characters.
func checkEncoding(content []byte) error {
	// The parser reads UTF-16 after a byte-order mark. UTF-32's begins like one.
	if mark := string(content[:min(2, len(content))]); (mark == "\xff\xfe" || mark == "\xfe\xff") && !bytes.HasPrefix(content[2:], []byte{0, 0}) {
		return nil
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return errors.New("is binary, UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8")
	}
	for i, line := range bytes.Split(content, []byte("\n")) {
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d is in an encoding other than UTF-8; save the file as UTF-8", i+1)
		}
	}
	return nil
}

// parse merges a file's documents in order, as Helm does.
func parse(content []byte) (freeform.Object, error) {
	if err := yamlsize.Check(content, maxFileBytes); err != nil {
		return nil, fmt.Errorf("%w%s", err, likelyCause(content))
	}
	values, decoder := freeform.Object{}, yamlv2.NewDecoder(bytes.NewReader(content))
	for {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w%s", err, likelyCause(content))
		}
		if document == nil {
			continue
		}
		if _, ok := document.(map[any]any); !ok {
			return nil, errors.New("must hold keys and values, such as replicas: 2" + likelyCause(content))
		}
		object, err := toObject(document)
		if err != nil {
			return nil, err
		}
		values = freeform.Merge(values, object)
	}
}

// likelyCause names what pasting leaves in a file, which the parser's messages don't.
func likelyCause(content []byte) string {
	for i, line := range strings.Split(string(content), "\n") {
		switch line = strings.TrimLeft(line, " "); {
		case strings.HasPrefix(line, "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, where YAML needs spaces", i+1)
		case strings.HasPrefix(line, "\u00a0") || strings.Contains(line, ":\u00a0"):
			return fmt.Sprintf("; line %d has a no-break space, where YAML needs a plain one", i+1)
		case i == 0 && strings.HasPrefix(line, "```"):
			return "; remove the Markdown fence around the values"
		}
	}
	return ""
}

// toObject goes through Kubernetes' conversion, which turns keys such as 80 and true into text.
func toObject(document any) (freeform.Object, error) {
	text, err := yamlv2.Marshal(document)
	if err != nil {
		return nil, err
	}
	if text, err = yaml.YAMLToJSON(text); err != nil {
		// The converter's own message would quote the content.
		return nil, errors.New("holds what JSON can't, such as .inf, .nan or a null key; put it in quotes")
	}
	object, err := freeform.Decode(&runtime.RawExtension{Raw: text})
	if err != nil {
		return nil, err
	}
	return object, checkNumbers(object, nil)
}

// checkNumbers refuses a whole number that decoding has rounded.
func checkNumbers(value any, path *field.Path) error {
	var errs []error
	switch value := value.(type) {
	case float64:
		if math.Abs(value) >= math.MaxInt64 {
			return fmt.Errorf("%s doesn't fit in 64 bits; put it in quotes", path)
		}
	case []any:
		for i, item := range value {
			errs = append(errs, checkNumbers(item, path.Index(i)))
		}
	case freeform.Object:
		for key, item := range value {
			errs = append(errs, checkNumbers(item, path.Child(key)))
		}
	}
	return errors.Join(errs...)
}

// Encode encodes an object for the field at path, within that field's limits.
func Encode(object freeform.Object, maxBytes int, path *field.Path) (*runtime.RawExtension, error) {
	raw, err := freeform.Encode(object)
	if err != nil {
		return nil, err
	}
	return raw, freeform.Validate(raw, maxBytes, path).ToAggregate()
}
