package catalogentry

import (
	"context"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func parse(t *testing.T, documents ...string) entry {
	t.Helper()
	const app = `{metadata: {name: app}, spec: {chart: {url: "https://charts.example", name: app}}}`
	return admissiontest.Parse[appsv1alpha1.CatalogEntry](t, append([]string{app}, documents...)...)
}

// change is a creation, if before is empty.
func change(t *testing.T, before, after string) admissiontest.Write {
	t.Helper()
	write := admissiontest.Write{Object: parse(t, before, after, `{metadata: {generation: 2}}`)}
	if before != "" {
		write.Old = parse(t, before)
	}
	return write
}

func TestNamingASecretTakesTheRightToReadIt(t *testing.T) {
	const credentials = `{spec: {chart: {secretRef: {name: login}, certSecretRef: {name: ca}}}}`
	for name, c := range map[string]struct {
		before, after string
		secrets       []string
	}{
		"a new entry":    {after: credentials, secrets: []string{"login", "ca"}},
		"another Secret": {credentials, `{spec: {chart: {secretRef: {name: other}}}}`, []string{"other"}},
		"a new URL":      {credentials, `{spec: {chart: {url: "https://else.example"}}}`, []string{"login", "ca"}},
		"another field":  {before: credentials, after: `{spec: {versions: {minimum: 1.0.0}}}`},
	} {
		for _, denied := range []string{"login", "ca", "other"} {
			checker := &access.Checker{Authorizer: authorizer.AuthorizerFunc(
				func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
					if a.GetVerb() == "get" && a.GetNamespace() == "system" && a.GetResource() == "secrets" && a.GetName() != denied {
						return authorizer.DecisionAllow, "", nil
					}
					return authorizer.DecisionNoOpinion, "", nil
				})}
			got := change(t, c.before, c.after).Send(t.Context(), Plugin(admissiontest.NewWorld(nil).Reader(), checker, "system"))
			if isRefused := strings.HasPrefix(got, "403 RightMissing spec.chart."); isRefused != slices.Contains(c.secrets, denied) {
				t.Errorf("%s, without %s: %s", name, denied, got)
			}
		}
	}
}

// oneTemplate knows the template that backs up by snapshot, and no other.
type oneTemplate struct{ lookup.Reader }

func (oneTemplate) Templates(context.Context) ([]lookup.Template, error) {
	template := &opsv1alpha1.OperationTemplate{}
	template.Spec.Type, template.Spec.Engine = opsv1alpha1.TypeBackup, opsv1alpha1.EngineSnapshot
	return []lookup.Template{{OperationTemplate: template, Capability: "ops.vworkspace.io/snapshot"}}, nil
}

func TestValuesAndInstall(t *testing.T) {
	const password = `{spec: {values: {defaults: {auth: {password: hunter2}}}}}`
	for name, c := range map[string]struct{ inlineSecrets, before, after, want string }{
		"a password":          {"Warn", "", password, "warned|spec.values.defaults.auth.password|generatedValues"},
		"a rejected password": {"Reject", "", password, "403 PolicyViolation|spec.values.defaults.auth.password"},
		"an enforced one":     {"Reject", password, `{spec: {values: {enforced: {token: hunter2}}}}`, "403 PolicyViolation|spec.values.enforced.token"},
		"a stored one":        {"Reject", password, `{spec: {versions: {minimum: 1.0.0}}}`, "warned|auth.password"},
		"a conflict":          {"Warn", "", `{spec: {values: {enforced: {size: 2}}}}`, `warned|enforced.size|"another" enforces|that of "another"`},
		"an agreement":        {"Warn", "", `{spec: {values: {enforced: {size: 1}}}}`, "admitted"},
		"a refused version":   {"Warn", "", `{spec: {install: {version: 1.0.0}, versions: {minimum: 2.0.0}}}`, "warned|spec.install.version"},
		"capabilities":        {"Warn", "", `{spec: {install: {capabilities: {backup: "snapshot, snapshot", snapshot: snapshot}}}}`, "admitted"},
		"an unknown type":     {"Warn", "", `{spec: {install: {capabilities: {bakup: snapshot}}}}`, `422|"bakup"|"backup"`},
		"an unknown engine":   {"Warn", "", `{spec: {install: {capabilities: {backup: helm}}}}`, `422|capabilities[backup]|"snapshot"`},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(nil)
			world.Add(admissiontest.Parse[opsv1alpha1.Cluster](t, `{spec: {inlineSecrets: `+c.inlineSecrets+`}}`))
			world.Add(parse(t, `{metadata: {name: another}, spec: {values: {enforced: {size: 1}}}}`))
			got := change(t, c.before, c.after).Send(t.Context(), Plugin(oneTemplate{world.Reader()}, world.Checker(), "system"))
			if admissiontest.Want(t, got, c.want); strings.Contains(got, "hunter2") {
				t.Errorf("the answer quotes a credential: %s", got)
			}
		})
	}
}
