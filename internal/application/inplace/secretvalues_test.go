package inplace_test

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps/stepstest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func takingFrom(instance, items string) string {
	return `{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: ` + instance + `},
  spec: {secretValues: [` + items + `]}}`
}

const generated = "{name: generated, key: password, targetPath: db.password}"

// withSecretValues takes the backup again, of an instance with a password that has been changed since.
func (r *reverting) withSecretValues() *reverting {
	r.Add(secret("generated", "", "first"))
	r.Patch(takingFrom("app", generated))
	again, err := bundle.Capture(r.T.Context(), r.Operation("weekly", opsv1alpha1.TypeRestore, "fromOperation: a").Run)
	r.Must(err)
	again.Description.Source, again.Description.Manifest.Instance.Spec.Chart.Version = r.backup.Description.Source, "1.0.0"
	r.backup = again
	r.Patch(secret("generated", "", "second"))
	return r
}

// compose does what the instance controller does with spec.secretValues.
func (r *reverting) compose() {
	instance, release := r.Instance("app"), get[helmv2.HelmRelease](r.cluster, ct.Namespace, "app")
	contents, err := layers.Read(r.T.Context(), r.Client, ct.Namespace, flux.SecretValues(instance))
	r.Must(err)
	name, err := layers.Stated{}.ComposedName(instance, contents.Revision())
	if r.Must(err); len(release.Spec.ValuesFrom) == 0 || release.Spec.ValuesFrom[0].Name != name {
		release.Spec.ValuesFrom = []helmv2.ValuesReference{{Kind: "Secret", Name: name}}
		r.update(release)
	}
}

func TestRevertBringsSecretValuesBack(t *testing.T) {
	r := newReverting(t, ", release: Revert").withSecretValues()
	r.Patch(takingFrom("app", "{name: own, key: password, targetPath: other}"))
	world := r.world("back")
	if rights := fmt.Sprint(r.op.Admit().Rights); !strings.Contains(rights, "generated") {
		t.Errorf("naming the Secret again needs only %s", rights)
	}
	world.Verify = r.verify
	r.driver = stepstest.NewDriver(t, world)
	r.reach("RevertingRelease").linger(3)
	if r.deployed != "2.0.0" {
		t.Error("Helm ran before Flux had been given the backup's password")
	}
	r.compose()
	r.driver.Wake()
	r.ends(restored + ": put back Secrets generated")
	if items := r.Instance("app").Spec.SecretValues; len(items) != 1 || items[0].Name != "generated" || r.password("generated") != "first" {
		t.Errorf("it has %v, with password %s", items, r.password("generated"))
	}
}

func TestRestoreSecretsAndSecretValues(t *testing.T) {
	for want, change := range map[string]func(*reverting){
		"put back Secrets generated":                    nil,
		"as instance other takes values from it too":    func(r *reverting) { r.Add(takingFrom("other", generated)) },
		"as the instance now takes key newer from it, ": func(r *reverting) { r.Patch(takingFrom("app", "{name: generated, key: newer}")) },
	} {
		r, password := newReverting(t, ", restoreSecrets: true").withSecretValues(), "first"
		if r.setVersion("1.0.0", "1.0.0"); change != nil {
			change(r)
			password = "second"
		}
		r.begin().ends(restored + ": " + want)
		if got := r.password("generated"); got != password {
			t.Errorf("the password is %s after %q", got, r.driver.Result.Message)
		}
	}
}

func TestRestoreFromGivesTheBackupsDefaults(t *testing.T) {
	for recorded, want := range map[string]string{`{"gone":null,"storageClass":"fast"}`: `{"gone":null,"storageClass":"other"}`, "": ""} {
		r := newStart(t)
		r.Add(strings.Replace(fastClass, "fast", "other", 1))
		r.Patch(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: app},
  spec: {restoreFrom: {storageClassMapping: {fast: other}}}, status: {catalogValues: {defaults: {of: today}, enforced: {of: today}}}}`)
		if recorded != "" {
			r.backup.Description.Manifest.Instance.Status.CatalogValues = &appsv1alpha1.CatalogValues{
				Defaults: &runtime.RawExtension{Raw: []byte(recorded)},
			}
		}
		r.driver = stepstest.NewDriver(t, r.startWorld())
		r.ends("Succeeded/RestoredForInstall")
		catalog, got := r.Instance("app").Status.CatalogValues, ""
		if catalog.Defaults != nil {
			got = string(catalog.Defaults.Raw)
		}
		if got != want || catalog.Enforced == nil {
			t.Errorf("it has the defaults %s and the enforced values %v, want %s and today's", got, catalog.Enforced, want)
		}
	}
}
