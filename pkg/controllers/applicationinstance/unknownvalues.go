package applicationinstance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuespath"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// warnOfUnknownValues names the keys that look mistyped in the values of Helm's newest revision.
func (p *pass) warnOfUnknownValues() {
	unknown := p.application.newest().unknownValues
	if len(unknown) == 0 {
		return
	}
	mayBeSecret, stated := p.release == nil || flux.Confidential(p.release), p.statedValues()
	for _, key := range unknown {
		finding := policy.Finding{Reason: appsv1alpha1.ReasonUnknownValue, Field: "value " + key.Path, Message: key.Message()}
		if mayBeSecret && !hasKey(stated, key.Path) {
			finding.Field = "values"
			finding.Message = fmt.Sprintf("the chart lacks a key, which isn't quoted because it may be from a Secret; did you mean %s?", key.Nearest)
		}
		if !slices.Contains(p.warnings, finding) {
			p.warnings = append(p.warnings, finding)
		}
	}
}

// statedValues has the keys that the instance and its catalog entry show to every reader.
func (p *pass) statedValues() freeform.Object {
	// What doesn't decode has no keys.
	stated, _ := layers.StatedBy(p.instance, p.policy.Entry(p.instance))
	below := stated.Below
	for _, value := range p.instance.Spec.SecretValues {
		if keys, err := valuespath.Parse(value.TargetPath); err == nil {
			below = freeform.Merge(below, valuespath.Nest(keys, ""))
		}
	}
	return stated.Over(below)
}

// hasKey takes a path whose keys are joined by dots, and may have dots of their own.
func hasKey(values freeform.Object, path string) bool {
	for key, value := range values {
		below, _ := value.(freeform.Object)
		if rest, isBelow := strings.CutPrefix(path, key+"."); key == path || isBelow && hasKey(below, rest) {
			return true
		}
	}
	return false
}
