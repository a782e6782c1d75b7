package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Admitted adds all that an Operation will run from. Nothing is stripped or shortened:
// values are in JSON, with invisible characters as escapes.
func Admitted(page *terminal.Page, op *opsv1alpha1.Operation) error {
	admitted := op.Status.Admitted
	if admitted == nil {
		return fmt.Errorf("%s has no status.admitted, so it will never run", op.Name)
	}
	var rows []terminal.Row
	add := func(label, value string) {
		rows = append(rows, terminal.Field(terminal.Reveal(label), terminal.Plain, terminal.Reveal(value)))
	}
	add("Work:", fmt.Sprintf("%s of %s in namespace %s", op.Spec.Type, op.Spec.TargetRef.Name, op.Namespace))
	add("Template:", fmt.Sprintf("%s (engine %s)", op.Spec.Template, op.Spec.Engine))
	add("Requested by:", requester(op))
	if admitted.Fleet != nil {
		add("Part of:", "FleetOperation "+admitted.Fleet.Name)
	}
	add("Target UID:", string(admitted.TargetUID))
	add("Timeout:", string(admitted.Timeout))
	if admitted.WholeNamespace {
		add("Scope:", "the whole namespace")
	}
	if admitted.Exclusive {
		add("Exclusive:", "no other Operation runs on the instance meanwhile")
	}
	if op.ApprovalRequired() {
		add("Approval:", "required")
	}
	page.Table(rows...)

	if err := parameters(page, admitted.Parameters); err != nil {
		return fmt.Errorf("reading status.admitted.parameters: %w", err)
	}
	verbatim(page, "Checked on admission:", admitted.Facts)
	return nil
}

// parameters adds each parameter whole, in JSON.
func parameters(page *terminal.Page, encoded *runtime.RawExtension) error {
	var values map[string]json.RawMessage
	if encoded != nil {
		if err := json.Unmarshal(encoded.Raw, &values); err != nil {
			return err
		}
	}
	shown := map[string]string{}
	for key, raw := range values {
		value, err := readable(raw)
		if err != nil {
			return err
		}
		shown[key] = value
	}
	verbatim(page, "Parameters:", shown)
	return nil
}

// readable undoes the escapes that servers put on <, > and &, which scripts are full of.
func readable(raw json.RawMessage) (string, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// verbatim adds lines, because a table would wrap at spaces and so hide them.
func verbatim(page *terminal.Page, title string, values map[string]string) {
	if len(values) > 0 {
		page.Line(terminal.Bold, title)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		page.Line(terminal.Plain, terminal.Reveal("  "+key+": "+values[key]))
	}
}
