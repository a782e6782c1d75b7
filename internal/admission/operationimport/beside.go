package operationimport

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
)

// Beside returns a chain in which an import meets the plugin alone, and any other request the rules as well.
func Beside(rules, plugin admission.Interface) admission.Interface {
	return fork{plugin: plugin, rules: rules}
}

type fork struct {
	plugin, rules admission.Interface
}

func (fork) Handles(admission.Operation) bool {
	return true
}

func (f fork) chain(a admission.Attributes) []admission.Interface {
	if isImport(a) {
		return []admission.Interface{f.plugin}
	}
	return []admission.Interface{f.plugin, f.rules}
}

func (f fork) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(f.chain(a)...).Admit(ctx, a, o)
}

func (f fork) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(f.chain(a)...).Validate(ctx, a, o)
}
