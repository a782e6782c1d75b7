package validation

import (
	"strings"
	"testing"
)

func TestValidateSecretValuesAndUpgradePolicy(t *testing.T) {
	const placeholder = "mode: placeholder, chart: null, values: null, "
	for _, test := range []struct{ spec, want string }{
		{`secretValues: [{name: a, key: b}, {name: a, key: c, targetPath: 'auth.a\.b'}]`, ""},
		{`secretValues: [{name: A, key: "a b"}, {}]`, "secretValues[0].name secretValues[0].key secretValues[1].name secretValues[1].key"},
		{`secretValues: [{name: a, key: b, targetPath: "env[0]"}]`, "secretValues[0].targetPath"},
		{`secretValues: [` + strings.Repeat("{name: a, key: b},", 64) + `]`, ""},
		{`secretValues: [` + strings.Repeat("{name: a, key: b},", 65) + `]`, "secretValues"},
		{`upgradePolicy: {}`, ""},
		{`upgradePolicy: {onFailure: RollbackAndRestore}`, ""},
		{`upgradePolicy: {onFailure: Retry}`, "upgradePolicy.onFailure"},
		{placeholder + `secretValues: [{name: a, key: b}], upgradePolicy: {}`, "secretValues upgradePolicy"},
	} {
		wantFields(t, test.spec, ValidateApplicationInstance(patched(t, "{spec: {"+test.spec+"}}")), test.want)
	}
}
