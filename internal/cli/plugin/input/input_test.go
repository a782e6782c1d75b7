package input

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

// check wants JSON, or else a part of an error.
func check(t *testing.T, object freeform.Object, err error, want string) {
	t.Helper()
	if !strings.HasPrefix(want, "{") {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v and error %v, want an error with %q", object, err, want)
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	if raw, err := freeform.Encode(object); err != nil || string(raw.Raw) != want {
		t.Errorf("got %s and %v, want %s", raw.Raw, err, want)
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestValuesFile(t *testing.T) {
	const text, values = "---\r\na: |\r\n  é\r\nb: ~\r\n", `{"a":"é\n","b":null}`
	for name, test := range map[string]struct{ content, want string }{
		"CRLF":            {text, values},
		"byte-order mark": {"\ufeff" + text, values},
		"UTF-16LE":        {inUTF16(binary.LittleEndian, "\ufeff"+text), values},
		"UTF-16BE":        {inUTF16(binary.BigEndian, "\ufeff"+text), values},
		"unmarked UTF-16": {inUTF16(binary.LittleEndian, text), "UTF-16 without a byte-order mark"},
		"UTF-32":          {"\xff\xfe\x00\x00a\x00\x00\x00", "UTF-32"},
		"Windows-1252":    {"a: b\nc: caf\xe9", "line 2 is in an encoding"},
		"empty":           {"", "is empty"},
		"blank":           {"\ufeff\r\n", "is empty"},
		"only comments":   {"# none\n---\n", `{}`},
		"documents":       {"a: {b: 1, c: 2}\n---\na: {c: null}\n...\n", `{"a":{"b":1,"c":null}}`},
		"64 bits":         {"a: [9223372036854775807, -9223372036854775808]", `{"a":[9223372036854775807,-9223372036854775808]}`},
		"65 bits":         {"a: [9223372036854775808]", "a[0] doesn't fit in 64 bits"},
		"texts":           {`{80: "1.10", d: 2024-01-02, e: "no", f: "010", g: {}, h: "1e3"}`, `{"80":"1.10","d":"2024-01-02","e":"no","f":"010","g":{},"h":"1e3"}`},
		"anchors":         {"a: &a {x: 1}\nb: {<<: *a, x: 2}", `{"a":{"x":1},"b":{"x":2}}`},
		"alias bomb":      {badinput.WideAliases(), "aliases are written out"},
		"list":            {"- a", "must hold keys and values"},
		"infinity":        {"a: .inf", "put it in quotes"},
		"tab":             {"a: 1\n---\nb:\n\tc: 1", "-f -: yaml: line 4"},
		"tab, explained":  {"a:\n\tb: 1", "line 2 is indented with a tab"},
		"no-break space":  {"a:\u00a01", "line 1 has a no-break space"},
		"fence":           {"```yaml\na: 1\n```", "Markdown fence"},
		"too large":       {strings.Repeat("#", maxFileBytes+1), "larger than 8 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			object, err := Values{Files: []string{"-"}}.Read(strings.NewReader(test.content))
			check(t, object, err, test.want)
		})
	}
}

func TestValuesFlags(t *testing.T) {
	file := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(file, []byte("a: {b: file, c: file, d: file}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		values Values
		want   string
	}{
		"precedence":  {Values{Files: []string{file, "-"}, Set: []string{"a.d=3"}}, `{"a":{"b":"file","c":"stdin","d":3}}`},
		"syntax":      {Values{Set: []string{`a\.b=x\,y,l[1].n=null,m={1,1.10}`}, SetString: []string{"s=true"}}, `{"a.b":"x,y","l":[null,{"n":null}],"m":[1,"1.10"],"s":"true"}`},
		"no value":    {Values{Set: []string{"a"}}, "write KEY=VALUE"},
		"stdin twice": {Values{Files: []string{"-", "-"}}, "only once"},
		"no file":     {Values{Files: []string{file + ".absent"}}, "-f " + file + ".absent: "},
	} {
		t.Run(name, func(t *testing.T) {
			object, err := test.values.Read(strings.NewReader("a: {c: stdin, d: stdin}"))
			check(t, object, err, test.want)
		})
	}
}

func TestParameters(t *testing.T) {
	schema, err := NewSchema(&runtime.RawExtension{Raw: []byte(`{"properties":{"text":{"pattern":"."}}}`)}, &runtime.RawExtension{Raw: []byte(`{"properties":{
		"text":{"type":"string"}, "flag":{"type":"boolean"}, "count":{"type":"integer"}, "share":{"type":"number"}, "free":{"type":"object"},
		"words":{"type":"array","items":{"type":"string"}}, "limits":{"type":"object","additionalProperties":{"type":["number","string"]}},
		"mounts":{"type":"array","items":{"type":"object","properties":{"pvc":{"type":"string"},"ro":{"type":"boolean"}}}}}}`)})
	if err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"text=110":                           `{"text":"110"}`,
		`text={a,b}=\c`:                      `{"text":"{a,b}=\\c"}`,
		"text=":                              `{"text":""}`,
		"flag=true share=0.5":                `{"flag":true,"share":0.5}`,
		"count=9007199254740993":             `{"count":9007199254740993}`,
		"words=1.10,true":                    `{"words":["1.10","true"]}`,
		"words={1,2}":                        `{"words":["1","2"]}`,
		`words=["a,b"]`:                      `{"words":["a,b"]}`,
		"mounts[0].pvc=1 mounts[0].ro=false": `{"mounts":[{"pvc":"1","ro":false}]}`,
		`limits.a\.b=2`:                      `{"limits":{"a.b":"2"}}`,
		"free.a=1.10 free.b=2 free.c=null":   `{"free":{"a":"1.10","b":2,"c":null}}`,
		`free={"a":9007199254740993}`:        `{"free":{"a":9007199254740993}}`,
		"flag=maybe":                         "--param flag must be true or false",
		"count=1.5":                          "--param count must be a whole number",
		"share=NaN":                          "--param share must be a number",
		"mounts=data":                        "mounts[0].KEY=VALUE",
		"words=[a":                           "must be a list",
		"text":                               "KEY=VALUE",
		"text=a text.b=c":                    "--param text.b is no path",
		"free..a=1":                          "is no path",
	} {
		t.Run(flags, func(t *testing.T) {
			object, err := Parameters(strings.Fields(flags), schema)
			check(t, object, err, want)
		})
	}
}
