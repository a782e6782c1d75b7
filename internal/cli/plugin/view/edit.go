package view

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fielddiff"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// HeldEdit adds the fields in which an instance's spec differs from what Flux has. Unlike a plan's values, these are no secret.
func HeldEdit(page *terminal.Page, instance *appsv1alpha1.ApplicationInstance) error {
	before, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&policy.Released(instance).Spec)
	if err != nil {
		return fmt.Errorf("reading what is released: %w", err)
	}
	after, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&instance.Spec)
	if err != nil {
		return fmt.Errorf("reading the spec: %w", err)
	}
	var lines []string
	for _, change := range fielddiff.Between(before, after) {
		lines = append(lines, "spec."+change.Path+": "+fromTo(jsonOrNothing(change.From), jsonOrNothing(change.To)))
	}
	planPage{page}.list(terminal.Bold, "The edit changes:", lines)
	return nil
}

func jsonOrNothing(value any) string {
	if value == nil {
		return ""
	}
	// It was decoded from JSON, so it encodes.
	text, _ := json.Marshal(value)
	return string(text)
}
