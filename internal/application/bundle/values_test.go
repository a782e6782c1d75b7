package bundle_test

import (
	"fmt"
	"testing"
)

func TestBackupHoldsSecretValuesAndDefaults(t *testing.T) {
	const (
		failed   = `conditions: [{type: Ready, status: "False", reason: RolledBack}]`
		password = `secretValues: [{name: values, key: password, targetPath: size}]`
	)
	for name, test := range map[string]struct{ spec, status, secret, want string }{
		"deployed": {password, ``, "aHVudGVyMg==", `1 SecretValues inline {"size":"asked"}`},
		"enforced over the spec's": {``, failed + `, catalogValues: {enforced: {size: deployed}}`, "",
			`0  inline {"size":"asked"}`},
		"a default": {`values: {inline: {size: null}}`, failed + `, catalogValues: {defaults: {size: deployed}}`, "",
			`0  inline {} defaults {"size":"deployed"}`},
		// The Secret holds "deployed".
		"a failed edit beside them": {password, failed, "ZGVwbG95ZWQ=", `1 SecretValues secretRef {}`},
		"a failed edit of the Secret": {password + `, values: {inline: {size: null}}`, failed, "aHVudGVyMg==",
			`1 SecretValues secretRef {"size":"deployed"}`},
		"an item that was never deployed": {`secretValues: [{name: values, key: password, targetPath: new}]`, failed, "aHVudGVyMg==",
			`0 SecretValues secretRef {"size":"deployed"}`},
	} {
		w := newApplication(t)
		w.Patch(instance("metadata: {name: app}, spec: {" + test.spec + "}, status: {" + test.status + "}"))
		w.Patch(`{apiVersion: v1, kind: Secret, metadata: {name: values}, data: {password: "` + test.secret + `"}}`)
		_, captured, opened := capture(w, "nightly")
		recorded, role := captured.Description.Manifest.Instance, ""
		if object := opened.Find("Secret", "values"); object != nil {
			role = string(object.Role)
		}
		items := len(recorded.Spec.SecretValues)
		recorded.Spec.SecretValues = nil
		got := fmt.Sprintf("%d %s %s %s", items, role, recorded.Spec.Values.Source, opened.ValuesOf(&recorded.Spec))
		if catalog := recorded.Status.CatalogValues; catalog != nil {
			got += " defaults " + string(catalog.Defaults.Raw)
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
