package integration

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

var referenceSources = []appsv1alpha1.ValuesSource{appsv1alpha1.ValuesSourceSecret, appsv1alpha1.ValuesSourceConfigMap}

func TestInstanceInlineValuesArriveUnchanged(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	for i, values := range []string{
		`{"big":9007199254740993,"empty":{},"filled":{"a":1},"gone":{"a":1},"none":null,"text":"a\u0085b\u007f<é>"}`,
		`{"big":-9223372036854775808,"empty":{"a":1},"filled":{},"gone":null,"none":{"a":[null,{}]}}`,
		`{"filled":{"a":1},"gone":"back"}`,
		`{"filled":{"b":2}}`,
	} {
		if i == 0 {
			a.inline(values).create()
		} else {
			a.edit(func() { a.inline(values) })
		}
		got, err := freeform.Decode(&runtime.RawExtension{Raw: a.ready().release().Spec.Values.Raw})
		harness.Must(t, err)
		want, err := freeform.Decode(&runtime.RawExtension{Raw: []byte(values)})
		harness.Must(t, err)
		a.equal("values", got, want)
		a.equal("revision", a.revision(), i+1)
	}
}

func TestInstanceFollowsReferencedValues(t *testing.T) {
	t.Parallel()
	for _, source := range referenceSources {
		t.Run(string(source), func(t *testing.T) {
			t.Parallel()
			a := newApp(t).refer(source).create().expect("Ready=False/WaitingForSecret", " values, ", "does not exist")
			a.store("other", "").expect("Ready=False/WaitingForSecret", `no key "values.yaml"`)
			a.absent("helmreleases")
			a.store("values.yaml", "\ufeff---\r\nmessage: one\r\n").ready()
			a.equal("message", a.shown().Data["message"], "one")
			a.store("values.yaml", "message: two").awaitShown("two").ready()

			a.store("values.yaml", "- a list").expect("Ready=False/WaitingForSecret", "not a YAML mapping")
			a.store("values.yaml", "a: &a [*a]").expect("Ready=False/WaitingForSecret", "aliases")
			a.kubectl("delete", strings.TrimSuffix(string(source), "Ref"), "values")
			a.expect("Ready=False/WaitingForSecret", "does not exist")
			a.equal("message", a.shown().Data["message"], "two")
			a.store("values.yaml", "message: two").ready()
			a.equal("revision", a.revision(), 2)
		})
	}
}

// There are more bad instances than the controller has workers.
func TestInstanceIsNotStalledByBadOnes(t *testing.T) {
	t.Parallel()
	good := newApp(t)
	var bad []*app
	for i := range 20 {
		bad = append(bad, good.sibling(fmt.Sprint("bad-", i)).refer(appsv1alpha1.ValuesSourceSecret))
	}
	bad[0].store("values.yaml", badinput.WideAliases())
	for _, a := range bad {
		a.create()
	}
	good.create().ready()
	for _, a := range bad {
		a.expect("Ready=False/WaitingForSecret", "aliases")
	}
}

func TestInstanceLeaksNoSecret(t *testing.T) {
	t.Parallel()
	const marker = "m4rk3r0fs3cr3t"
	a := newApp(t).refer(appsv1alpha1.ValuesSourceSecret)
	// In a base64 copy of the document, the marker may begin at any of three bytes of a group.
	forms := []string{marker}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[skip:skip+12])))
	}
	search := func(resources string) {
		t.Helper()
		found := a.kubectl("get", resources, "-oyaml") + a.env.Log(t, cluster.Controller) +
			a.kubectl("get", "events", "--field-selector=involvedObject.kind=ApplicationInstance", "-oyaml")
		for _, form := range forms {
			if strings.Contains(found, form) {
				t.Errorf("%s is in the log, the Events or one of %s", form, resources)
			}
		}
	}
	const all = "applicationinstances,configmaps,ocirepositories,helmreleases"
	a.store("values.yaml", "password: "+marker).create().ready()
	search(all)

	a.store("values.yaml", "password: *"+marker).expect("Ready=False/WaitingForSecret", "not valid YAML")
	a.awaitEvents("WaitingForSecret")
	a.equal("suspended, so that Flux doesn't quote the document", a.release().Spec.Suspend, true)
	search(all)

	a.store("values.yaml", "fail: {render: "+marker+"}").expect("Ready=False/HelmReleaseFailed", "withheld", "applicationinstances/app/report")
	a.awaitEvents("HelmReleaseFailed")
	if !strings.Contains(a.kubectl("get", "helmrelease/app", "-ojsonpath={.status}"), marker) {
		t.Error("Flux's own message doesn't quote the marker, so this test proves nothing")
	}
	a.equal("the marker is in the HelmRelease's spec or metadata", strings.Contains(a.kubectl("get", "helmrelease/app", "-ojsonpath={.spec}{.metadata}"), marker), false)
	search("applicationinstances,configmaps,ocirepositories")
}

func TestInstanceListsNoRefusedObject(t *testing.T) {
	t.Parallel()
	const marker = "m4rk3r0fs3cr3t"
	a := newApp(t).refer(appsv1alpha1.ValuesSourceSecret)
	a.Spec.Chart.URL = a.env.Registry().Push(t, a.env.ChartFromFiles(t, a.Spec.Chart.Name, a.Spec.Chart.Version, map[string]string{
		"templates/named.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Values.name }}"}}`,
	})).URL
	a.store("values.yaml", "name: not_valid_"+marker).create().expect("Ready=False/HelmReleaseFailed")
	a.equal("the marker is in Flux's inventory", strings.Contains(a.kubectl("get", "helmrelease/app", "-ojsonpath={.status.inventory}"), marker), true)
	a.equal("the marker is in a ConfigMap", strings.Contains(a.kubectl("get", "configmaps", "-oyaml"), marker), false)
}

func TestInstanceNamesBinaryValues(t *testing.T) {
	t.Parallel()
	a := newApp(t).refer(appsv1alpha1.ValuesSourceConfigMap)
	// This is where kubectl puts a file that Windows PowerShell has written.
	a.env.Create(t, &corev1.ConfigMap{ObjectMeta: a.named("values"), BinaryData: map[string][]byte{"values.yaml": []byte("\xff\xfe{\x00}\x00")}})
	a.create().expect("Ready=False/WaitingForSecret", "binaryData", "UTF-8")
}

func TestInstanceIntegrationsYieldToExplicitValues(t *testing.T) {
	t.Parallel()
	fragment := func(message string) *appsv1alpha1.CatalogIntegrations {
		return &appsv1alpha1.CatalogIntegrations{Ingress: &appsv1alpha1.IntegrationFragment{Values: &runtime.RawExtension{
			Raw: []byte(`{"message":"` + message + `","ingress":{"enabled":true,"host":"${host}"}}`),
		}}}
	}
	for _, source := range append([]appsv1alpha1.ValuesSource{appsv1alpha1.ValuesSourceInline}, referenceSources...) {
		t.Run(string(source), func(t *testing.T) {
			t.Parallel()
			const explicit = `{"ingress":{"host":"explicit.example.com"}}`
			a := newApp(t).inline(explicit)
			if source != appsv1alpha1.ValuesSourceInline {
				a.refer(source).store("values.yaml", explicit)
			}
			// The controller has seen the entry once it has warned a first instance by it.
			entry := a.catalog(appsv1alpha1.CatalogEntrySpec{Integrations: fragment("${release} in ${namespace}"), Versions: &appsv1alpha1.VersionRules{Deprecated: []string{"9.9.9"}}})
			witness := a.sibling("witness")
			witness.Spec.AppRef, witness.Spec.Chart.Version = a.Spec.AppRef, "9.9.9"
			witness.create().expect("Warning=True/ChartVersionDeprecated")

			a.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: "short.example.com"}}
			a.create().expect("Ready=True/HelmReleaseReadyWithWarnings").expect("Warning=True/IntegrationOverridden", "ingress.host")
			a.equal("message", a.shown().Data["message"], "app in "+a.Namespace)
			a.equal("address", a.Status.Endpoints[0].URL, "http://explicit.example.com")

			release := a.release()
			entry.Spec.Integrations = fragment("edited")
			entry.Spec.Integrations.Ingress.Deprecated = "use a route"
			harness.Must(t, a.env.Client.Update(t.Context(), entry))
			a.expect("Warning=True/IntegrationDeprecated", "use a route")
			a.equal("HelmRelease after an edit of the catalog", a.release().Spec, release.Spec)

			a.edit(func() { a.Spec.Release.Timeout = "4m" }).awaitShown("edited")
			a.edit(func() { a.Spec.Integrations = nil }).ready()
			a.env.Eventually(t, func() error {
				if names := a.kubectl("get", "configmaps", "-oname"); strings.Contains(names, "integrations") {
					return fmt.Errorf("fragments remain: %s", names)
				}
				return nil
			})
		})
	}
}

func TestInstanceWarnings(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	a.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true, Host: "app.example.com"}}
	a.create().expect("Ready=True/HelmReleaseReadyWithWarnings").expect("Warning=True/IntegrationNotMapped", "ingress.host")
	a.equal("address", a.Status.Endpoints[0].URL, "http://app.example.com")
	a.edit(func() { a.inline(`{"db":{"password":"hunter2"}}`) }).expect("Warning=True/InlineSecret", "db.password")

	// Tightened policy warns, and leaves the release running.
	entry := a.sibling("unused").catalog(appsv1alpha1.CatalogEntrySpec{})
	a.edit(func() { a.Spec.AppRef.CatalogID = entry.Name })
	entry.Spec.Versions = &appsv1alpha1.VersionRules{Forbidden: []string{cluster.SampleVersion}}
	harness.Must(t, a.env.Client.Update(t.Context(), entry))
	a.expect("Warning=True/PolicyViolation", "forbidden").expect("Ready=True/HelmReleaseReadyWithWarnings")
}

func TestInstanceCatalogIsAccepted(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	created := env.Kubectl(t, "create", "--dry-run=server", "--validate=strict", "-oname", "-f", filepath.Join(env.Tools.Root, "artifacts", "catalog"))
	for _, name := range []string{"nextcloud", "mattermost", "vaultwarden"} {
		if !strings.Contains(created, "/"+name+"\n") {
			t.Errorf("no entry %s in:\n%s", name, created)
		}
	}
}
