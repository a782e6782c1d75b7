package applicationinstance

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/layers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// layered is an instance with its catalog entry and its Secret "s". A ConfigMap of that name has the same data.
type layered struct {
	*pass
	b     *bench
	entry *appsv1alpha1.CatalogEntry
}

func raw(text string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(text)}
}

func newLayered(t *testing.T, fragment string) layered {
	l := layered{b: newBench(t), entry: &appsv1alpha1.CatalogEntry{}}
	l.b.client = client.WithFieldOwner(l.b.client, appsv1alpha1.ManagedByOperator)
	l.b.deployer = func(string) (client.Client, error) { return l.b.client, nil }
	l.pass = &pass{reconciler: l.b.reconciler, note: &note{}, instance: newInstance("blog")}
	l.policy.Entries = []*appsv1alpha1.CatalogEntry{l.entry}
	l.instance.Spec.Integrations = &appsv1alpha1.Integrations{Ingress: &appsv1alpha1.IngressIntegration{Enabled: true}}
	l.setFragment(fragment)
	return l
}

func (l layered) setFragment(fragment string) {
	l.entry.Spec.Integrations = &appsv1alpha1.CatalogIntegrations{Ingress: &appsv1alpha1.IntegrationFragment{Values: raw(fragment)}}
}

func (l layered) must(err error) {
	l.b.t.Helper()
	if err != nil {
		l.b.t.Fatal(err)
	}
}

func (l layered) store(data map[string]string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "s"}, Data: map[string][]byte{}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	for _, object := range []client.Object{secret, &corev1.ConfigMap{ObjectMeta: secret.ObjectMeta, Data: data}} {
		if l.client.Create(l.b.t.Context(), object) != nil {
			object.SetResourceVersion("")
			l.must(l.client.Update(l.b.t.Context(), object))
		}
	}
}

// deploy writes the HelmRelease, and returns its values as every Flux merges them: valuesFrom in order, and then the inline ones.
func (l layered) deploy() freeform.Object {
	l.b.t.Helper()
	ctx, input := l.b.t.Context(), inputOf(l.instance)
	values, err := l.resolveValues(ctx, &input)
	if l.must(err); values.problem != "" {
		l.b.t.Fatal(values.problem)
	}
	l.must(l.keepValues(ctx, values, &input))
	l.release = flux.Release(input, nil)
	merged := freeform.Object{}
	for _, reference := range l.release.Spec.ValuesFrom {
		contents, err := layers.Read(ctx, l.client, "team", []flux.ValuesSource{{Kind: reference.Kind, Name: reference.Name, Key: reference.ValuesKey}})
		l.must(err)
		var document freeform.Object
		l.must(yaml.Unmarshal(contents[0].Data, &document))
		merged = freeform.Merge(merged, document)
	}
	return freeform.Merge(merged, l.release.GetValues())
}

// randomLayer returns a mapping over few keys, so that layers meet in mappings, nulls and strings.
func randomLayer(random *rand.Rand, name string, depth int) freeform.Object {
	layer := freeform.Object{}
	for _, key := range []string{"a", "b", "c"} {
		switch choice := random.IntN(6); {
		case choice == 0:
			layer[key] = nil
		case choice == 1:
			layer[key] = name
		case choice < 4 && depth > 0:
			layer[key] = randomLayer(random, name, depth-1)
		}
	}
	return layer
}

func TestFluxGetsTheLayersInOrder(t *testing.T) {
	reference := &appsv1alpha1.KeyReference{Name: "s", Key: "own"}
	random, l := rand.New(rand.NewPCG(1, 2)), newLayered(t, "{}")
	for round := range 120 {
		hasSecretValues, want, text := round%2 == 0, freeform.Object{}, map[string]string{}
		for _, name := range []string{"defaults", "fragment", "first", "second", "own", "enforced"} {
			layer := randomLayer(random, name, 2)
			encoded, err := json.Marshal(layer)
			l.must(err)
			if text[name] = string(encoded); hasSecretValues || name != "first" && name != "second" {
				want = freeform.Merge(want, layer)
			}
		}
		l.store(text)
		l.setFragment(text["fragment"])
		l.release, l.instance.Spec.SecretValues = nil, nil
		l.instance.Status.CatalogValues = &appsv1alpha1.CatalogValues{Defaults: raw(text["defaults"]), Enforced: raw(text["enforced"])}
		l.instance.Spec.Values = []*appsv1alpha1.ValuesSpec{{Inline: raw(text["own"])}, {SecretRef: reference}, {ConfigMapRef: reference}}[round%3]
		if hasSecretValues {
			l.instance.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "s", Key: "first"}, {Name: "s", Key: "second"}}
		}
		resolved, err := layers.Resolve(t.Context(), l.client, l.instance, l.entry)
		l.must(err)
		if diff := cmp.Diff(want, l.deploy()) + cmp.Diff(want, resolved.Merged); diff != "" {
			t.Fatalf("round %d, of %v:\n%s", round, text, diff)
		}
	}
}

func TestTargetPathTakesOneLiteralString(t *testing.T) {
	l := newLayered(t, "{}")
	l.instance.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "s", Key: "k", TargetPath: `auth.a\.b`}}
	for _, literal := range []string{"a,b={c}", `"q"`, "'q'", "two\nlines\n", "007", "true", "null", "", `a\b`, "{{ .x }}", "\u0085\u007f\ufeff\x00é"} {
		l.store(map[string]string{"k": literal})
		if diff := cmp.Diff(freeform.Object{"auth": freeform.Object{"a.b": literal}}, l.deploy()); diff != "" {
			t.Error(diff)
		}
		if has, err := layers.HasSecretValuesOf(t.Context(), l.client, l.instance, l.release); !has || !flux.Confidential(l.release) {
			t.Errorf("the release has the present values: %t (%v), and is confidential: %t", has, err, flux.Confidential(l.release))
		}
	}
	l.store(map[string]string{"k": "hunter2"})
	if has, err := layers.HasSecretValuesOf(t.Context(), l.client, l.instance, l.release); has || err != nil {
		t.Errorf("the release has values that it hasn't been given yet: %t (%v)", has, err)
	}
	l.deploy()
	if all := fmt.Sprint(l.release, l.release.GetValues(), l.warnings, *l.note.secretValues); strings.Contains(all, "hunter2") {
		t.Errorf("the Secret's content is in %s", all)
	}
}

// Any other HelmRelease would have Flux upgrade the instance when the controller is upgraded.
func TestReleaseWithoutNewLayersIsAsReleased(t *testing.T) {
	const record = `{"uid":"blog","generation":1,"fragments":{"ingress":{"values":{"a":1}}}}`
	fragments := helmv2.ValuesReference{Kind: "ConfigMap", Name: "web-integrations-" + flux.Digest("blog", `{"a":1}`), ValuesKey: "values.yaml"}
	for _, test := range []struct {
		values appsv1alpha1.ValuesSpec
		want   flux.Input
	}{
		{appsv1alpha1.ValuesSpec{Inline: raw(`{"b":9007199254740993}`)}, flux.Input{Inline: []byte(`{"a":1,"b":9007199254740993}`)}},
		{appsv1alpha1.ValuesSpec{SecretRef: &appsv1alpha1.KeyReference{Name: "s", Key: "k"}},
			flux.Input{Fragments: fragments.Name, ValuesRevision: flux.Digest("", "b: 2")}},
	} {
		l := newLayered(t, `{"a":1}`)
		l.store(map[string]string{"k": "b: 2"})
		l.instance.Spec.Values = &test.values
		l.deploy()
		test.want.Instance, test.want.Labels, test.want.Integrations = l.instance, l.labels(), record
		if diff := cmp.Diff(flux.Release(test.want, nil), l.release); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEnforcedValuesDrawAWarning(t *testing.T) {
	l := newLayered(t, "{}")
	l.store(map[string]string{"k": "hunter2"})
	l.instance.Spec.Values = &appsv1alpha1.ValuesSpec{Inline: raw(`{"same":1,"size":2}`)}
	l.instance.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "s", Key: "k", TargetPath: "auth.mode"}}
	l.instance.Status.CatalogValues = &appsv1alpha1.CatalogValues{Enforced: raw(`{"auth":{"mode":"sso"},"same":1,"size":1}`)}
	l.deploy()
	got := fmt.Sprint(l.warnings, l.policy.Warnings(l.instance))
	if !strings.Contains(got, "precedence at auth.mode;") || !strings.Contains(got, "precedence at size;") {
		t.Errorf("the warnings are %s", got)
	}
}

func TestCatalogsEditOfAFragmentWaitsForTheGuard(t *testing.T) {
	l := newLayered(t, `{"fragment":"first"}`)
	step := func(what, want string, change func()) {
		t.Helper()
		l.instance.Generation++
		change()
		if got := l.deploy()["fragment"]; got != want {
			t.Errorf("after %s Flux has fragment %v, want %s", what, got, want)
		}
	}
	upgrade := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "up"}}
	upgrade.Status.Admitted = &opsv1alpha1.Admitted{TargetUID: l.instance.UID}
	release := func(version string) func() {
		return func() {
			l.instance.Status.HeldEdit.Released.Chart.Version, l.instance.Spec.Chart.Version = version, version
		}
	}
	l.deploy()
	step("an edit without a guard", "second", func() { l.setFragment(`{"fragment":"second"}`) })
	l.setFragment(`{"fragment":"third"}`)
	step("a guard is added", "second", func() { l.instance.Spec.UpgradePolicy = &appsv1alpha1.UpgradePolicy{} })
	step("an edit that needs no guard", "second", func() {})
	step("a held edit", "second", func() {
		l.instance.Status.HeldEdit = &appsv1alpha1.HeldEdit{Released: policy.InputsOf(l.instance.DeepCopy())}
		l.must(l.client.Create(t.Context(), upgrade))
	})
	step("the Upgrade's stop", "third", release("1.1.0"))
	step("its target", "third", release("2.0.0"))
	step("its way back", "second", release("1.0.0"))
	step("another try", "third", release("2.0.0"))
	l.setFragment(`{"fragment":"fourth"}`)
	step("the end of the hold", "third", func() {
		l.instance.Status.HeldEdit = nil
		l.must(l.client.Delete(t.Context(), upgrade))
	})
	step("a later change to the former version", "fourth", func() { l.instance.Spec.Chart.Version = "1.0.0" })
	l.setFragment(`{"fragment":"fifth"}`)
	step("the guard is lifted", "fourth", func() { l.instance.Spec.UpgradePolicy = nil })
	step("an edit without a guard", "fifth", func() {})
}
