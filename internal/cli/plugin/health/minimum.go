package health

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
)

// engineVersions judges the version of each project that an engine drives. Of one that isn't installed, other findings say so.
func (c Checker) engineVersions(ctx context.Context) []Finding {
	var findings []Finding
	for _, minimum := range policy.Minimums() {
		subject := "Engine " + string(minimum.Engine) + " version"
		found, err := c.definitions(ctx, minimum.Installed, minimum.Mark)
		shortfall := minimum.Shortfall(func(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
			return found[kind.GroupKind()]
		})
		switch {
		case err != nil:
			findings = append(findings, unread(subject, "CustomResourceDefinitions", err))
		case shortfall != "":
			findings = append(findings, Finding{subject, Failed, "its Operations are blocked: it " + shortfall,
				"Upgrade to " + minimum.Release + " or later, and apply its CRDs, which helm upgrade may leave as they are."})
		case found[minimum.Installed.GroupKind] != nil:
			findings = append(findings, Finding{Subject: subject, Detail: "its CRDs are those of " + minimum.Release + " or later"})
		}
	}
	return findings
}

// definitions reads those of some CustomResourceDefinitions that exist.
func (c Checker) definitions(
	ctx context.Context, wanted ...policy.Definition,
) (map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition, error) {
	found := map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition{}
	for _, one := range wanted {
		if found[one.GroupKind] != nil {
			continue
		}
		definition := &apiextensionsv1.CustomResourceDefinition{}
		switch err := c.get(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+one.Name(), definition); {
		case err == nil:
			found[one.GroupKind] = definition
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return found, nil
}
