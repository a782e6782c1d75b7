package validation

import (
	"regexp"
	"strings"

	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var chartNamePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,248}[A-Za-z0-9])?$`)

func validateChart(chart *appsv1alpha1.ChartSpec, path *field.Path) field.ErrorList {
	if chart == nil {
		return field.ErrorList{field.Required(path, "the chart's sourceType, url, name and version")}
	}
	errs := fieldcheck.Enum(chart.SourceType, path.Child("sourceType"), appsv1alpha1.ChartSourceOCI, appsv1alpha1.ChartSourceHelm)
	errs = append(errs, validateChartURL(chart, path.Child("url"))...)
	errs = append(errs, validateChartName(chart.Name, path.Child("name"))...)
	errs = append(errs, validateVersion(chart.Version, path.Child("version"))...)
	if chart.TrackDigest != nil && chart.SourceType == appsv1alpha1.ChartSourceHelm {
		errs = append(errs, field.Forbidden(path.Child("trackDigest"), "only a chart with sourceType oci has a digest; remove this field"))
	}
	errs = append(errs, validateSecretRef(chart.SecretRef, path.Child("secretRef"))...)
	return append(errs, validateSecretRef(chart.CertSecretRef, path.Child("certSecretRef"))...)
}

// validateChartURL lets http:// pass: whether it is allowed depends on the Cluster.
func validateChartURL(chart *appsv1alpha1.ChartSpec, path *field.Path) field.ErrorList {
	if errs := fieldcheck.URL(chart.URL, path); len(errs) > 0 {
		return errs
	}
	switch oci := strings.HasPrefix(chart.URL, "oci://"); {
	case chart.SourceType == appsv1alpha1.ChartSourceOCI && !oci:
		return field.ErrorList{field.Invalid(path, chart.URL, "must start with oci:// when sourceType is oci")}
	case chart.SourceType == appsv1alpha1.ChartSourceHelm && oci:
		return field.ErrorList{field.Invalid(path, chart.URL, "must start with https:// when sourceType is helm; for a registry, use sourceType oci")}
	}
	return nil
}

func validateChartName(name string, path *field.Path) field.ErrorList {
	return fieldcheck.Name(name, path, func(name string) []string {
		if chartNamePattern.MatchString(name) {
			return nil
		}
		return []string{"must be at most 250 letters, digits, '.', '_' or '-', starting and ending with a letter or digit; a path belongs in url"}
	}, "the chart's name in its repository")
}

func validateVersion(version string, path *field.Path) field.ErrorList {
	if version == "" {
		return field.ErrorList{field.Required(path, "one exact SemVer version, such as 1.2.3")}
	}
	if _, err := chartref.ParseVersion(version); err != nil {
		return field.ErrorList{field.Invalid(path, version, err.Error())}
	}
	return nil
}

func validateSecretRef(ref *appsv1alpha1.SecretReference, path *field.Path) field.ErrorList {
	if ref == nil {
		return nil
	}
	return fieldcheck.Name(ref.Name, path.Child("name"), utilvalidation.IsDNS1123Subdomain, "the name of a Secret in this namespace")
}
