package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// bareRelease is a HelmRelease "app" and its OCIRepository, without an ApplicationInstance.
type bareRelease struct {
	t       *testing.T
	env     *harness.Env
	meta    metav1.ObjectMeta
	account *corev1.ServiceAccount
	source  *sourcev1.OCIRepository
	hr      *helmv2.HelmRelease
}

// newBareRelease prepares a namespace with the sample chart's source; create adds the HelmRelease.
func newBareRelease(t *testing.T) *bareRelease {
	t.Helper()
	env := harness.Shared(t)
	meta := metav1.ObjectMeta{Namespace: env.NamespaceWithLabels(t, nil), Name: "app"}
	r := &bareRelease{t: t, env: env, meta: meta, account: &corev1.ServiceAccount{ObjectMeta: meta}}
	r.source = &sourcev1.OCIRepository{ObjectMeta: meta, Spec: sourcev1.OCIRepositorySpec{
		URL:           env.ChartRegistry() + "/" + cluster.SampleChart,
		Reference:     &sourcev1.OCIRepositoryRef{Tag: cluster.SampleVersion},
		LayerSelector: &sourcev1.OCILayerSelector{MediaType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", Operation: "copy"},
		Interval:      metav1.Duration{Duration: time.Hour},
		Insecure:      true,
	}}
	env.Create(t, r.account, r.source)
	env.Grant(t, meta.Namespace, "system:serviceaccount:"+meta.Namespace+":app",
		rbacv1.PolicyRule{APIGroups: []string{"", "apps", "batch"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	return r
}

// create makes the HelmRelease, with further spec fields given as YAML.
func (r *bareRelease) create(spec string) *bareRelease {
	r.t.Helper()
	r.hr = &helmv2.HelmRelease{ObjectMeta: r.meta, Spec: helmv2.HelmReleaseSpec{
		ChartRef:           &helmv2.CrossNamespaceSourceReference{Kind: sourcev1.OCIRepositoryKind, Name: "app"},
		ServiceAccountName: "app",
		Interval:           metav1.Duration{Duration: time.Hour},
	}}
	harness.Must(r.t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &r.hr.Spec))
	r.env.Create(r.t, r.hr)
	return r
}

// patch merges YAML fields into an object.
func (r *bareRelease) patch(object client.Object, fields string) {
	r.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	harness.Must(r.t, err)
	harness.Must(r.t, r.env.Client.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
}

// request asks for a reconciliation, with further annotations such as "forceAt", and waits for it.
func (r *bareRelease) request(token string, also ...string) {
	r.t.Helper()
	var annotations string
	for _, name := range append(also, "requestedAt") {
		annotations += fmt.Sprintf("reconcile.fluxcd.io/%s: %q, ", name, token)
	}
	r.patch(r.hr, "metadata: {annotations: {"+annotations+"}}")
	r.env.Await(r.t, r.hr, func() error {
		if r.hr.Status.LastHandledReconcileAt != token {
			return fmt.Errorf("request %q is not handled", token)
		}
		return nil
	})
}

// state puts the status on a line: conditions, history, and the counts of all,
// install and upgrade failures. It ends in "unobserved" while the generation is.
func (r *bareRelease) state() string {
	var words []string
	status := r.hr.Status
	for _, kind := range []string{"Stalled", "Ready", "Released", "Remediated", "Drifted"} {
		for _, c := range status.Conditions {
			if c.Type == kind {
				words = append(words, fmt.Sprintf("%s=%.1s/%s", kind, c.Status, c.Reason))
			}
		}
	}
	for _, s := range status.History {
		version, _, _ := strings.Cut(s.ChartVersion, "+")
		words = append(words, fmt.Sprintf("v%d:%s:%s", s.Version, version, s.Status))
	}
	if status.InstallFailures+status.UpgradeFailures > 0 {
		words = append(words, fmt.Sprintf("failures=%d/%d/%d", status.Failures, status.InstallFailures, status.UpgradeFailures))
	} else if status.Failures > 0 {
		// Failures that store no revision use up no retry, so their number keeps growing.
		words = append(words, "failing:"+string(status.LastAttemptedReleaseAction))
	}
	if status.ObservedGeneration != r.hr.Generation {
		words = append(words, "unobserved")
	}
	return strings.Join(words, " ")
}

func (r *bareRelease) await(want string) {
	r.t.Helper()
	r.env.Await(r.t, r.hr, func() error {
		if got := r.state(); got != want {
			return fmt.Errorf("\n got %s\nwant %s", got, want)
		}
		return nil
	})
}

// awaitMessage waits until a condition's message holds text.
func (r *bareRelease) awaitMessage(condition, text string) {
	r.t.Helper()
	r.env.Await(r.t, r.hr, func() error {
		for _, c := range r.hr.Status.Conditions {
			if c.Type == condition && strings.Contains(c.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("%s doesn't say %q", condition, text)
	})
}

// configMap reads the one that the sample chart renders.
func (r *bareRelease) configMap() *corev1.ConfigMap {
	r.t.Helper()
	configMap := &corev1.ConfigMap{ObjectMeta: r.meta}
	harness.Must(r.t, r.env.Client.Get(r.t.Context(), client.ObjectKeyFromObject(configMap), configMap))
	return configMap
}

func (r *bareRelease) equal(what, got, want string) {
	r.t.Helper()
	if got != want {
		r.t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func (r *bareRelease) delete(object client.Object) {
	r.t.Helper()
	harness.Must(r.t, r.env.Client.Delete(r.t.Context(), object))
	r.env.AwaitGone(r.t, object)
}
