package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// catalog returns the whole catalog, since every entry that names a chart has a say in its versions.
func (s *session) catalog(ctx context.Context) (policy.Instances, error) {
	list, err := s.client.AppsV1alpha1().CatalogEntries().List(ctx, metav1.ListOptions{})
	if err != nil {
		return policy.Instances{}, fmt.Errorf("reading the catalog: %w", err)
	}
	var catalog policy.Instances
	for i := range list.Items {
		catalog.Entries = append(catalog.Entries, &list.Items[i])
	}
	return catalog, nil
}

// installable returns the entry that --catalog names.
func installable(catalog policy.Instances, id string) (*appsv1alpha1.CatalogEntry, error) {
	var names []string
	for _, entry := range catalog.Entries {
		switch {
		case entry.Name == id && entry.Spec.Chart == nil:
			return nil, fmt.Errorf("--catalog: the entry %s names no chart; give --chart, --version and --catalog-id %[1]s instead", id)
		case entry.Name == id:
			return entry, nil
		case entry.Spec.Chart != nil:
			names = append(names, entry.Name)
		}
	}
	err := fmt.Errorf("--catalog: the catalog has no entry %q", id)
	if meant := nearest.Of(id, names); meant != "" {
		return nil, withHint(err, "Did you mean %s?", meant)
	}
	if len(names) == 0 {
		return nil, withHint(err, "It has nothing to install. An administrator adds CatalogEntries; any chart installs with --chart.")
	}
	return nil, withHint(err, "Choose from: %s", strings.Join(names, ", "))
}

// fromCatalog returns the instance that an entry describes, with the flags on top, and its passwords.
func (s *session) fromCatalog(ctx context.Context, name string, f *installFlags) (*appsv1alpha1.ApplicationInstance, *passwords, error) {
	catalog, err := s.catalog(ctx)
	if err != nil {
		return nil, nil, err
	}
	entry, err := installable(catalog, f.catalog)
	if err != nil {
		return nil, nil, err
	}
	install := ptr.Deref(entry.Spec.Install, appsv1alpha1.CatalogInstall{})
	chart := policy.PinnedChart(entry)
	chart.SourceType = cmp.Or(entry.Spec.Chart.SourceType, sourceTypeOf(chart.URL))
	instance, err := s.newInstance(name, chart, install.Capabilities, f)
	if err != nil {
		return nil, nil, err
	}
	instance.Spec.DeletionPolicy = install.DeletionPolicy
	generated := newPasswords(name, install.GeneratedValues)
	instance.Spec.SecretValues = generated.references()

	kept := s.keptClaims(ctx, name)
	generated.kept = kept
	switch version := kept.version(); {
	case version != "" && f.version == "":
		s.errOut.Say(terminal.Plain, "Taking version %s, which last ran on the kept data.", version)
		chart.Version = version
	case version != "" && !flux.SameVersion(version, f.version):
		s.warn(fmt.Sprintf("version %s last ran on the kept data, and %s meets it without an Upgrade's stops and guards", version, f.version))
	}
	if chart.Version = cmp.Or(chart.Version, install.Version, newestAllowed(catalog, instance)); chart.Version == "" {
		return nil, nil, withHint(fmt.Errorf("the entry %s lists no version that policy allows", entry.Name),
			"Give one with --version. To see whether its repository could be read: %s", s.place().Kubectl("describe catalogentry "+entry.Name))
	}
	if entry.Spec.Chart.SecretRef != nil && f.chartSecret == "" {
		s.warn("the catalog reads this repository with credentials that instances don't get; you may need your own, with --chart-secret")
	}
	return instance, generated, nil
}

// newestAllowed returns what an instance of the lowest version that isn't a pre-release would be offered.
func newestAllowed(catalog policy.Instances, instance *appsv1alpha1.ApplicationInstance) string {
	oldest := instance.DeepCopy()
	oldest.Spec.Chart.Version = "0.0.0"
	return catalog.AvailableVersion(oldest)
}

// warnOfMissingPasswords tells someone who installs with --chart that the entry's defaults come without its passwords.
func (s *session) warnOfMissingPasswords(ctx context.Context, instance *appsv1alpha1.ApplicationInstance) {
	id := instance.Spec.AppRef.CatalogID
	// Most charts have no entry.
	entry, err := s.client.AppsV1alpha1().CatalogEntries().Get(ctx, id, metav1.GetOptions{})
	if err == nil && entry.Spec.Install != nil && len(entry.Spec.Install.GeneratedValues) > 0 {
		s.warn(fmt.Sprintf("only --catalog %s generates passwords; unless your values set them, these stay as the chart has them: %s",
			id, strings.Join(entry.Spec.Install.GeneratedValues, ", ")))
	}
}

// keptData is the claims that an earlier instance has left to a release.
type keptData []metav1.ObjectMeta

// keptClaims finds the claims that a new release of that name would run on.
func (s *session) keptClaims(ctx context.Context, release string) keptData {
	claims, err := s.kube.CoreV1().PersistentVolumeClaims(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		s.warn("can't tell whether an earlier instance has left data, which needs its own version and passwords: " + err.Error())
		return nil
	}
	var kept keptData
	for _, claim := range claims.Items {
		holdsData := claim.Spec.VolumeName != "" && claim.DeletionTimestamp == nil
		if holdsData && claim.Annotations[appsv1alpha1.ClaimOfAnnotation] == release {
			kept = append(kept, claim.ObjectMeta)
		}
	}
	return kept
}

func (k keptData) names() []string {
	names := make([]string, len(k))
	for i, claim := range k {
		names[i] = claim.Name
	}
	slices.Sort(names)
	return names
}

// version returns the chart version that last ran on the data, if that is known.
func (k keptData) version() string {
	for _, claim := range k {
		if version := claim.Annotations[policy.KeptVersionAnnotation]; version != "" {
			return version
		}
	}
	return ""
}

func (s *session) completeCatalog(ctx context.Context) ([]string, error) {
	catalog, err := s.catalog(ctx)
	var names []string
	for _, entry := range catalog.Entries {
		if chart := entry.Spec.Chart; chart != nil {
			names = append(names, entry.Name+"\t"+strings.TrimSuffix(chart.URL, "/")+"/"+chart.Name)
		}
	}
	return names, err
}

// listedVersions offers the versions that the catalog lists for the entries that fit.
func (s *session) listedVersions(ctx context.Context, fits func(*appsv1alpha1.CatalogEntry) bool) ([]string, error) {
	catalog, err := s.catalog(ctx)
	var versions []string
	for _, entry := range catalog.Entries {
		if !fits(entry) {
			continue
		}
		for _, listed := range entry.Status.Versions {
			versions = append(versions, listed.Version+"\t"+listed.AppVersion)
		}
	}
	return versions, err
}
