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
		mark := &apiextensionsv1.CustomResourceDefinition{}
		err := c.get(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+minimum.Mark.Name(), mark)
		shortfall := minimum.Shortfall(func(schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition { return mark })
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			findings = append(findings, unread(subject, "CustomResourceDefinitions", err))
		case shortfall != "":
			findings = append(findings, Finding{subject, Failed, "its Restores are blocked: it " + shortfall,
				"Upgrade to " + minimum.Release + " or later, and apply its CRDs, which helm upgrade may leave as they are."})
		default:
			findings = append(findings, Finding{Subject: subject, Detail: "its CRDs are those of " + minimum.Release + " or later"})
		}
	}
	return findings
}
