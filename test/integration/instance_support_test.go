package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// app is one ApplicationInstance of the sample chart, and the ways to look at what it has become.
type app struct {
	*appsv1alpha1.ApplicationInstance
	t   *testing.T
	env *harness.Env
}

// newApp returns an instance, not yet created, in a namespace of its own on the shared cluster.
func newApp(t *testing.T) *app {
	t.Helper()
	return appIn(t, harness.Shared(t))
}

func appIn(t *testing.T, env *harness.Env) *app {
	t.Helper()
	return &app{ApplicationInstance: env.Instance(env.Namespace(t), "app"), t: t, env: env}
}

// sibling returns another instance, not yet created, in the same namespace.
func (a *app) sibling(name string) *app {
	return &app{ApplicationInstance: a.env.Instance(a.Namespace, name), t: a.t, env: a.env}
}

func (a *app) create() *app {
	a.t.Helper()
	a.env.Create(a.t, a.ApplicationInstance)
	return a
}

func (a *app) inline(values string) *app {
	a.Spec.Values = &appsv1alpha1.ValuesSpec{Source: appsv1alpha1.ValuesSourceInline, Inline: &runtime.RawExtension{Raw: []byte(values)}}
	return a
}

// refer takes the values from key "values.yaml" of the Secret or ConfigMap "values".
func (a *app) refer(source appsv1alpha1.ValuesSource) *app {
	a.Spec.Values = &appsv1alpha1.ValuesSpec{Source: source}
	if reference := (&appsv1alpha1.KeyReference{Name: "values", Key: "values.yaml"}); source == appsv1alpha1.ValuesSourceSecret {
		a.Spec.Values.SecretRef = reference
	} else {
		a.Spec.Values.ConfigMapRef = reference
	}
	return a
}

// store writes the object that refer names, as a user would: with a copy in an annotation.
func (a *app) store(key, document string) *app {
	a.t.Helper()
	manifest := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"values"},"data":%s}`
	if a.Spec.Values.SecretRef != nil {
		manifest = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"values"},"stringData":%s}`
	}
	data, err := json.Marshal(map[string]string{key: document})
	harness.Must(a.t, err)
	harness.Must(a.t, a.env.TryKubectl(a.t, fmt.Sprintf(manifest, data), "-n", a.Namespace, "apply", "-f-").Err)
	return a
}

// edit changes the stored instance.
func (a *app) edit(change func()) *app {
	a.t.Helper()
	harness.Must(a.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		a.refresh()
		change()
		return a.env.Client.Update(a.t.Context(), a.ApplicationInstance)
	}))
	return a
}

func (a *app) annotate(key, value string) *app {
	a.t.Helper()
	return a.edit(func() { metav1.SetMetaDataAnnotation(&a.ObjectMeta, key, value) })
}

func (a *app) refresh() {
	a.t.Helper()
	fresh := &appsv1alpha1.ApplicationInstance{}
	a.get(a.Name, fresh)
	a.ApplicationInstance = fresh
}

func (a *app) get(name string, into client.Object) {
	a.t.Helper()
	harness.Must(a.t, a.env.Client.Get(a.t.Context(), client.ObjectKey{Namespace: a.Namespace, Name: name}, into))
}

func (a *app) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.Namespace, Name: name}
}

func (a *app) kubectl(args ...string) string {
	a.t.Helper()
	return a.env.Kubectl(a.t, append([]string{"-n", a.Namespace}, args...)...)
}

// expect waits for a condition of this generation, written as "Ready=False/RolledBack",
// whose message holds each of the phrases. It checks how kstatus reads that state.
func (a *app) expect(want string, phrases ...string) *app {
	a.t.Helper()
	conditionType, _, _ := strings.Cut(want, "=")
	a.env.Eventually(a.t, func() error {
		a.refresh()
		condition := meta.FindStatusCondition(a.Status.Conditions, conditionType)
		if condition == nil || condition.ObservedGeneration != a.Generation ||
			fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason) != want ||
			slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(condition.Message, phrase) }) {
			return fmt.Errorf("want %s with %q at generation %d, have %+v", want, phrases, a.Generation, a.Status.Conditions)
		}
		return nil
	})
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(a.ApplicationInstance)
	harness.Must(a.t, err)
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
	harness.Must(a.t, err)
	reading := kstatus.InProgressStatus
	if a.DeletionTimestamp != nil {
		reading = kstatus.TerminatingStatus
	} else if meta.IsStatusConditionTrue(a.Status.Conditions, appsv1alpha1.ConditionReady) {
		reading = kstatus.CurrentStatus
	}
	a.equal("kstatus at "+want, result.Status, reading)
	return a
}

func (a *app) ready() *app {
	a.t.Helper()
	return a.expect("Ready=True/HelmReleaseReady")
}

func (a *app) equal(what string, got, want any) {
	a.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		a.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (a *app) release() *helmv2.HelmRelease {
	a.t.Helper()
	release := &helmv2.HelmRelease{}
	a.get(a.Spec.Release.Name, release)
	return release
}

// revision is the number of the newest Helm revision.
func (a *app) revision() int {
	a.t.Helper()
	return a.release().Status.History.Latest().Version
}

// shown is the ConfigMap in which the sample chart shows its version and its message.
func (a *app) shown() *corev1.ConfigMap {
	a.t.Helper()
	configMap := &corev1.ConfigMap{}
	a.get(a.Spec.Release.Name, configMap)
	return configMap
}

func (a *app) awaitShown(message string) *app {
	a.t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: a.named(a.Spec.Release.Name)}
	a.env.Await(a.t, configMap, func() error {
		if configMap.Data["message"] != message {
			return fmt.Errorf("want the message %q", message)
		}
		return nil
	})
	return a
}

func (a *app) remove() {
	a.t.Helper()
	harness.Must(a.t, a.env.Client.Delete(a.t.Context(), a.ApplicationInstance))
	a.env.AwaitGone(a.t, a.ApplicationInstance)
}

// absent checks that there is no object of a kind and name.
func (a *app) absent(objects ...string) {
	a.t.Helper()
	a.equal("objects that should be absent", a.kubectl(append([]string{"get", "--ignore-not-found", "-oname"}, objects...)...), "")
}

func (a *app) awaitEvents(reasons ...string) {
	a.t.Helper()
	a.env.Eventually(a.t, func() error {
		var events eventsv1.EventList
		harness.Must(a.t, a.env.Client.List(a.t.Context(), &events, client.InNamespace(a.Namespace)))
		for _, reason := range reasons {
			if !slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Regarding.UID == a.UID && e.Reason == reason }) {
				return fmt.Errorf("no Event with reason %s", reason)
			}
		}
		return nil
	})
}

// catalog gives the instance a CatalogEntry of its own.
func (a *app) catalog(spec appsv1alpha1.CatalogEntrySpec) *appsv1alpha1.CatalogEntry {
	a.t.Helper()
	entry := &appsv1alpha1.CatalogEntry{ObjectMeta: metav1.ObjectMeta{Name: a.Namespace}, Spec: spec}
	a.env.CreateForTest(a.t, entry)
	a.Spec.AppRef.CatalogID = entry.Name
	return entry
}

// patchRelease changes the HelmRelease behind the controller's back.
func (a *app) patchRelease(patch string) {
	a.t.Helper()
	release := &helmv2.HelmRelease{ObjectMeta: a.named(a.Spec.Release.Name)}
	harness.Must(a.t, a.env.Client.Patch(a.t.Context(), release, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (a *app) awaitRelease(what string, holds func(*helmv2.HelmRelease) bool) {
	a.t.Helper()
	a.env.Eventually(a.t, func() error {
		if release := a.release(); !holds(release) {
			return fmt.Errorf("want a HelmRelease that %s, have %+v", what, release)
		}
		return nil
	})
}
