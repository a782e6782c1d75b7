package templates

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

// fanOut returns definitions in which "top" stands for 2^levels checks that a value is a string.
func fanOut(keyword string, levels int) string {
	definitions := `"$defs":{"d0":{"type":"string"}`
	for i := 1; i <= levels; i++ {
		definitions += fmt.Sprintf(`,"d%d":{%q:[{"$ref":"#/$defs/d%[3]d"},{"$ref":"#/$defs/d%[3]d"}]}`, i, keyword, i-1)
	}
	return fmt.Sprintf(`%s,"top":{"$ref":"#/$defs/d%d"}}`, definitions, levels)
}

// judge compiles a schema and checks parameters against it. It returns the refusal of either.
func judge(schema, parameters string) string {
	input, err := compile(&runtime.RawExtension{Raw: []byte(schema)})
	if err != nil {
		return err.Error()
	}
	decoded, err := freeform.Decode(&runtime.RawExtension{Raw: []byte(parameters)})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(input.check(decoded, nil))
}

func TestCostlySchemasAreRefusedInBoundedMemory(t *testing.T) {
	const top = `{"$ref":"#/$defs/top"}`
	repeats := func(count int) string { return `"` + strings.Repeat("a{1000}", count) + `"` }
	zeros, long := badinput.Dense, `"`+strings.Repeat("a", 100_000)+`"`
	property := func(schema string) string { return `"properties":{"a":` + schema + `}` }
	for name, c := range map[string]struct{ schema, parameters, want string }{
		"references that double":       {fanOut("allOf", 40), `{}`, "20000 nodes"},
		"a pattern of repeats":         {property(`{"pattern":` + repeats(500) + `}`), `{}`, "20000 nodes"},
		"a pattern for keys":           {`"patternProperties":{` + repeats(500) + `:{}}`, `{}`, "20000 nodes"},
		"many patterns":                {`"allOf":[` + strings.Repeat(`{"pattern":`+repeats(10)+`},`, 100) + `{}]`, `{}`, "20000 nodes"},
		"a long pattern":               {property(`{"pattern":"` + strings.Repeat(`\\pL`, 10000) + `"}`), `{}`, "4096 bytes"},
		"a requester's pattern":        {property(`{"format":"regex"}`), `{"a":` + repeats(500) + `}`, "format regex"},
		"a long match":                 {property(`{"pattern":"[a-z]{1,1000}!"}`), `{"a":` + long + `}`, "50000 checks"},
		"a long match of a key":        {`"patternProperties":{"[a-z]{1,1000}!":{}}`, `{` + long + `:0}`, "50000 checks"},
		"a requester's many patterns":  {property(`{"items":{"format":"regex"}}`), `{"a":[` + strings.Repeat(repeats(19)+",", 300) + `""]}`, "50000 checks"},
		"a requester's wide ranges":    {property(`{"format":"regex"}`), `{"a":"(?i)` + strings.Repeat("[B-\U0001e942]", 400) + `"}`, "50000 checks"},
		"a simple pattern, long text":  {property(`{"pattern":"^[A-Za-z0-9+/]*={0,2}$"}`), `{"a":` + long + `}`, "[]"},
		"alternatives for each item":   {fanOut("oneOf", 8) + "," + property(`{"items":`+top+`}`), zeros(1000), "50000 checks"},
		"alternatives for contains":    {fanOut("anyOf", 8) + "," + property(`{"contains":`+top+`}`), zeros(1000), "50000 checks"},
		"alternatives for one value":   {fanOut("anyOf", 9) + "," + property(top), `{"a":0}`, "alternatives"},
		"the longest list":             {property(`{"items":{"type":"string"}}`), zeros(freeform.MaxParametersBytes/2 - 4), "50000 checks"},
		"a long list, wrong all along": {property(`{"items":{"enum":["` + strings.Repeat("x", 1000) + `"]}}`), zeros(40000), "must be one of"},
		"an everyday pattern":          {property(`{"items":{"pattern":"^\\p{L}{1,255}$"}}`), `{"a":[` + strings.Repeat(`"é",`, 10000) + `"a"]}`, "[]"},
		"a large free-form object":     {property(`{"type":"object"}`), `{"a":` + zeros(100000) + `}`, "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			badinput.Within(t, 64, func() { got = judge("{"+c.schema+"}", c.parameters) })
			if !strings.Contains(got, c.want) || len(got) > 64<<10 {
				t.Errorf("got %d bytes, %.200s; want %s", len(got), got, c.want)
			}
		})
	}
}

func TestABadKeyIsNotBlamedOnAnotherParameter(t *testing.T) {
	// The library visits keys in a random order.
	for range 50 {
		got := judge(`{"properties":{"a":{"additionalProperties":{"propertyNames":false}},"b":{}}}`, `{"a":{"c":{"bad":1}},"b":[]}`)
		if !strings.HasPrefix(got, `[spec.parameters: Invalid value: holds the key "bad"`) {
			t.Fatal(got)
		}
	}
}

// No schema makes a refusal quote a parameter's value, or makes wording it panic.
func FuzzSchema(f *testing.F) {
	f.Add(`{`+fanOut("oneOf", 2)+`,"additionalProperties":{"$ref":"#/$defs/top"}}`, `[1,"x"]`)
	f.Add(`{"properties":{"a":{"items":{"format":"uri","maxLength":1,"enum":[1]},"uniqueItems":true,"contains":false}}}`, `[[],[]]`)
	f.Add(`{"$schema":"http://json-schema.org/draft-07/schema#","dependencies":{"a":["c"]},"propertyNames":{"pattern":"^b"}}`, `{"k":null}`)
	f.Fuzz(func(t *testing.T, schema, value string) {
		if strings.Contains(schema+value, "hunter2") {
			return
		}
		if got := judge(schema, `{"a":["hunter2",`+value+`],"b":"hunter2"}`); strings.Contains(got, "hunter2") {
			t.Errorf("a value is quoted: %s", got)
		}
	})
}
