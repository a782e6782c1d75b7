package validation

import (
	"fmt"
	"strings"
	"testing"
)

func TestValidateRestoreFrom(t *testing.T) {
	mapping := func(size int) string {
		var classes strings.Builder
		for i := range size {
			fmt.Fprintf(&classes, "class-%d: fast, ", i)
		}
		return `{name: a, storageClassMapping: {` + classes.String() + `}}`
	}
	for from, want := range map[string]string{
		`{name: monday.1, namespace: production}`: "",
		`{}`:                           "restoreFrom.name",
		`{name: ../a, namespace: a.b}`: "restoreFrom.name restoreFrom.namespace",
		`{name: a, storageClassMapping: {"": fast}}`: "restoreFrom.storageClassMapping",
		`{name: a, storageClassMapping: {slow: ""}}`: "restoreFrom.storageClassMapping[slow]",
		`{name: a, storageClassMapping: {slow: A}}`:  "restoreFrom.storageClassMapping[slow]",
		mapping(maxMappedClasses):                    "",
		mapping(maxMappedClasses + 1):                "restoreFrom.storageClassMapping",
	} {
		wantFields(t, from, ValidateApplicationInstance(patched(t, `{spec: {restoreFrom: `+from+`}}`)), want)
	}
	const placeholder = `{spec: {mode: placeholder, chart: null, values: null, restoreFrom: {name: a}}}`
	wantFields(t, placeholder, ValidateApplicationInstance(patched(t, placeholder)), "restoreFrom")
}

func TestRestoreFromCanOnlyBeRemoved(t *testing.T) {
	const from, upgrade = `restoreFrom: {name: a}`, `chart: {version: 2.0.0}`
	for _, c := range []struct{ was, phase, spec, want string }{
		{from, "Pending", from + `, suspend: true`, ""},
		{from, "Pending", ``, ""},
		{``, "", from, "restoreFrom"},
		{from, "Done", `restoreFrom: {name: b}`, "restoreFrom"},
		{from, "Pending", `restoreFrom: {name: a, storageClassMapping: {a: b}}`, "restoreFrom"},
		{from, "Pending", from + `, ` + upgrade, "chart.version"},
		{from, "Pending", upgrade, "chart.version"},
		{from, "Done", from + `, ` + upgrade, ""},
		{from, "Skipped", from + `, ` + upgrade, ""},
	} {
		old := patched(t, `{spec: {`+c.was+`}, status: {restore: {phase: "`+c.phase+`"}}}`)
		wantFields(t, fmt.Sprint(c), ValidateApplicationInstanceUpdate(patched(t, `{spec: {`+c.spec+`}}`), old), c.want)
	}
}
