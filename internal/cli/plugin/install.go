package plugin

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/input"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type installFlags struct {
	writeFlags
	chart, version, catalogID string
	chartSecret, valuesSecret string
	catalog, host             string
	tls                       bool
	values                    input.Values
	capabilities              []string
}

func (s *session) install() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "install NAME (--catalog ID | --chart URL --version VERSION) [flags]",
		Short: "Install an application of the catalog, or any Helm chart",
		Long: `Install an application of the catalog, or any Helm chart, as an ApplicationInstance.

With --catalog, the entry gives the chart, its version, the capabilities and the deletion policy,
and your flags win over it. Its passwords are generated into the Secret NAME-generated, unless that
is already there.

An instance takes only the Operations that it declares. It declares upgrade=helm, unless you
pass --capability upgrade= or name other engines for that type.`,
		Example: `  # Install from the catalog, with persistent data and generated passwords
  kubectl vworkspace install files --catalog nextcloud --host files.example.com --wait

  # Install from an OCI registry, and wait until it is Ready
  kubectl vworkspace install blog --chart oci://registry.example.com/charts/blog --version 1.0.0 --wait

  # From a Helm repository, with values, and open to backups and restores
  kubectl vworkspace install files --chart https://nextcloud.github.io/helm/nextcloud --version 9.2.4 \
    -f values.yaml --set replicaCount=2 --capability backup=velero --capability restore=velero

  # Write the manifest for a Git repository
  kubectl vworkspace install blog --chart oci://registry.example.com/charts/blog --version 1.0.0 \
    --dry-run=client -o yaml`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	s.addInstallFlags(cmd, &f)
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		switch {
		case f.catalog == "" && (f.chart == "" || f.version == ""):
			return usageError(cmd, errors.New("both --chart and --version are required, unless --catalog names an entry"))
		case f.tls && f.host == "":
			return usageError(cmd, errors.New("--tls needs --host, which the certificate is for"))
		}
		instance, err := s.installInstance(ctx, name, &f)
		if err != nil {
			return err
		}
		return conclude(ctx, s, &f.writeFlags, "created", instance, s.readiness(name, ""))
	})
}

func (s *session) addInstallFlags(cmd *cobra.Command, f *installFlags) {
	flags := cmd.Flags()
	flags.StringVar(&f.catalog, "catalog", "", "The `ID` of the CatalogEntry to install. See: kubectl get catalogentries")
	complete(cmd, "catalog", s.offer(s.completeCatalog))
	flags.StringVar(&f.host, "host", "", "The `HOST` name at which an Ingress serves the application.")
	complete(cmd, "host", cobra.NoFileCompletions)
	flags.BoolVar(&f.tls, "tls", false, "Have cert-manager issue a certificate for --host.")
	flags.StringVar(&f.chart, "chart", "", "The repository's `URL`, oci:// or https://, followed by the chart's name.")
	flags.StringVar(&f.version, "version", "", "The chart's exact `VERSION`. Required with --chart.")
	complete(cmd, "version", s.offer(func(ctx context.Context) ([]string, error) {
		return s.listedVersions(ctx, func(entry *appsv1alpha1.CatalogEntry) bool { return entry.Name == f.catalog })
	}))
	addValuesFlags(cmd, &f.values)
	flags.StringVar(&f.valuesSecret, "values-secret", "", "Take the values from the key values.yaml of this `SECRET` instead.")
	flags.StringVar(&f.chartSecret, "chart-secret", "", "The `SECRET` with the repository's credentials.")
	flags.StringVar(&f.catalogID, "catalog-id", "", "With --chart, the application's `NAME` in the catalog. By default the chart's.")
	flags.StringArrayVar(&f.capabilities, "capability", nil, "Allow a type of Operation, as `TYPE=ENGINE`, such as backup=velero. Repeatable.")
	complete(cmd, "capability", s.completeCapabilities)
	f.addFlags(cmd, "the application is Ready")
	cmd.MarkFlagsMutuallyExclusive("catalog", "chart")
	cmd.MarkFlagsMutuallyExclusive("catalog", "catalog-id")
}

// installInstance creates what the flags describe.
func (s *session) installInstance(ctx context.Context, name string, f *installFlags) (*appsv1alpha1.ApplicationInstance, error) {
	var instance *appsv1alpha1.ApplicationInstance
	var generated *passwords
	var err error
	if f.catalog != "" {
		instance, generated, err = s.fromCatalog(ctx, name, f)
	} else {
		instance, err = s.fromChart(ctx, name, f)
	}
	if err == nil && f.dryRun != dryRunClient {
		err = s.checkCapabilities(ctx, instance.Annotations, f.capabilities)
	}
	switch {
	case err != nil:
		return nil, err
	case generated != nil && len(generated.paths) > 0:
		return s.createWithPasswords(ctx, &f.writeFlags, instance, generated)
	case f.dryRun == dryRunClient:
		return instance, nil
	}
	return s.createInstance(ctx, &f.writeFlags, instance)
}

func (s *session) createInstance(
	ctx context.Context, w *writeFlags, instance *appsv1alpha1.ApplicationInstance,
) (*appsv1alpha1.ApplicationInstance, error) {
	created, err := s.instances().Create(ctx, instance, w.createOptions())
	if apierrors.IsAlreadyExists(err) {
		return nil, withHint(err, "To change its version or values: %s", s.command("upgrade", instance.Name, "--help"))
	}
	return created, err
}

func addValuesFlags(cmd *cobra.Command, values *input.Values) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&values.Files, "values", "f", nil, "A YAML `FILE` of values, or - for standard input. Repeatable; the last wins.")
	flags.StringArrayVar(&values.Set, "set", nil, "A value as `KEY=VALUE`, in Helm's syntax. Repeatable; wins over files.")
	flags.StringArrayVar(&values.SetString, "set-string", nil, "Like --set, but `KEY=VALUE` always gives a string.")
}

func (s *session) fromChart(ctx context.Context, name string, f *installFlags) (*appsv1alpha1.ApplicationInstance, error) {
	chart, err := parseChart(f.chart)
	if err != nil {
		return nil, err
	}
	instance, err := s.newInstance(name, chart, nil, f)
	if err == nil && f.dryRun != dryRunClient {
		s.warnOfMissingPasswords(ctx, instance)
	}
	return instance, err
}

// newInstance lays the flags over a chart and the catalog's capabilities.
func (s *session) newInstance(
	name string, chart *appsv1alpha1.ChartSpec, capabilities map[string]string, f *installFlags,
) (*appsv1alpha1.ApplicationInstance, error) {
	chart.Version = f.version
	if f.chartSecret != "" {
		chart.SecretRef = &appsv1alpha1.SecretReference{Name: f.chartSecret}
	}
	annotations, err := parseCapabilities(f.capabilities, capabilities)
	if err != nil {
		return nil, err
	}
	values, err := s.valuesSpec(f)
	if err != nil {
		return nil, err
	}
	return &appsv1alpha1.ApplicationInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, Annotations: annotations},
		Spec: appsv1alpha1.ApplicationInstanceSpec{
			AppRef:       appsv1alpha1.AppReference{CatalogID: cmp.Or(f.catalog, f.catalogID, chart.Name)},
			Chart:        chart,
			Release:      &appsv1alpha1.ReleaseSpec{Name: name, Namespace: s.namespace},
			Values:       values,
			Integrations: f.integrations(),
		},
	}, nil
}

func (f *installFlags) integrations() *appsv1alpha1.Integrations {
	if f.host == "" {
		return nil
	}
	integrations := &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: f.host}}
	if f.tls {
		integrations.CertManager = &appsv1alpha1.Integration{Enabled: true}
	}
	return integrations
}

func sourceTypeOf(address string) appsv1alpha1.ChartSourceType {
	if strings.HasPrefix(strings.ToLower(address), "oci://") {
		return appsv1alpha1.ChartSourceOCI
	}
	return appsv1alpha1.ChartSourceHelm
}

func (s *session) valuesSpec(f *installFlags) (*appsv1alpha1.ValuesSpec, error) {
	if f.valuesSecret != "" {
		if f.values.Given() {
			return nil, errors.New("values have one source: give --values-secret, or -f and --set, but not both")
		}
		return &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceSecret, SecretRef: &appsv1alpha1.KeyReference{Name: f.valuesSecret, Key: "values.yaml"}}, nil
	}
	values, err := f.values.Read(s.streams.In)
	if err != nil {
		return nil, err
	}
	inline, err := input.Encode(values, freeform.MaxValuesBytes, field.NewPath("spec", "values", "inline"))
	return &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: inline}, err
}

// parseChart splits a chart's name from its repository. No error quotes the address, which may hold a password.
func parseChart(address string) (*appsv1alpha1.ChartSpec, error) {
	const example = "such as oci://registry.example.com/charts/blog"
	address = strings.TrimRight(address, "/")
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || !slices.Contains([]string{"oci", "https", "http"}, parsed.Scheme) {
		return nil, errors.New("--chart must be an oci:// or https:// address, " + example)
	}
	slash := strings.LastIndex(address, "/")
	chart := &appsv1alpha1.ChartSpec{SourceType: sourceTypeOf(address), URL: address[:slash], Name: address[slash+1:]}
	switch {
	case parsed.User != nil || strings.ContainsAny(address, "?#"):
		return nil, errors.New("--chart can't hold credentials or a query; put credentials in a Secret, and name it with --chart-secret")
	case parsed.Path == "" || strings.HasSuffix(chart.Name, ".tgz") || chart.Name == "index.yaml":
		return nil, errors.New("--chart must be the repository's address followed by the chart's name, " + example)
	case strings.ContainsAny(chart.Name, ":@"):
		return nil, errors.New("--chart can't end in a tag or digest; give the version with --version")
	}
	return chart, nil
}
