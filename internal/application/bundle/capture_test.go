package bundle_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/snapshot"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func secret(name, metadata, rest string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, data: {password: aHVudGVyMg==}, %s}`, name, metadata, rest)
}

func instance(rest string) string {
	return `{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, ` + rest + `}`
}

// newApplication returns an instance that is Ready at version 1.0.0, with a Secret of each role and some that aren't its own.
func newApplication(t *testing.T) *ct.World {
	revision, err := json.Marshal(map[string]any{
		"manifest": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}, spec: {resources: {requests: {storage: 1Ki}}}}",
		"config":   map[string]string{"size": "deployed"}, "hooks": []helmstore.Hook{{Name: "of-hook", Kind: "Secret"}},
	})
	w := ct.New(t, snapshot.New(), ct.Deployment("web", ct.Release("app"), "files"),
		secret("of-chart", "labels: {"+ct.Release("app")+"}, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}", ""),
		secret("of-hook", "", ""), secret("used", "", ""), secret("registry", "", ""), secret("values", "", ""),
		secret("neighbours", "labels: {"+ct.Release("other")+"}", ""), secret("token", "", "type: kubernetes.io/service-account-token"),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: rendered, labels: {`+ct.Release("app")+`}}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`,
		`{apiVersion: ops.vworkspace.io/v1alpha1, kind: OperationSchedule, metadata: {name: nightly}, spec: {operation: {targetRef: {name: app}}},
  status: {requestedBy: {username: ann}}}`,
		`{apiVersion: ops.vworkspace.io/v1alpha1, kind: OperationSchedule, metadata: {name: others}, spec: {operation: {targetRef: {name: other}}}}`)
	w.Must(err)
	w.Must(w.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: ct.Namespace, Name: helmstore.SecretName("app", 1), Labels: labels.Set{"version": "1", "status": "deployed"}},
		Type:       helmstore.SecretType, Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, revision)},
	}))
	w.Patch(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: main, image: "wiki:1",
  envFrom: [{secretRef: {name: used}}, {secretRef: {name: token}}, {secretRef: {name: absent}},
    {configMapRef: {name: rendered}}, {configMapRef: {name: settings}}]}]}}}}`)
	w.Patch(instance(`metadata: {name: app, annotations: {apps.vworkspace.io/adopt: "true", ops.vworkspace.io/backup: velero}, finalizers: [a/b]},
  spec: {chart: {version: 1.0.0, secretRef: {name: registry}}, values: {source: inline, inline: {size: asked}}, restoreFrom: {name: older}},
  status: {conditions: [{type: Ready, status: "True"}], endpoints: [{url: "https://wiki.example/x", type: ingress}, {url: "http://web", type: service}]}`))
	return w
}

func capture(w *ct.World, name string) (engines.Run, bundle.Captured, *bundle.Bundle) {
	w.T.Helper()
	run := w.Operation(name, opsv1alpha1.TypeBackup, "").Run
	captured, err := bundle.Capture(w.T.Context(), run)
	w.Must(err)
	opened, _ := captured.Open()
	return run, captured, opened
}

func TestCaptureTakesAllThatIsTheApplications(t *testing.T) {
	w := newApplication(t)
	_, captured, opened := capture(w, "nightly")
	var got []string
	for _, object := range opened.Objects {
		got = append(got, object.Name+" "+string(object.Role))
	}
	if got, want := strings.Join(got, ", "), "registry Repository, of-chart Chart, of-hook Chart, used Used, settings Used"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	manifest := captured.Description.Manifest
	got = []string{fmt.Sprint(manifest.Instance.Annotations, manifest.Instance.Finalizers, manifest.Instance.Spec.RestoreFrom, manifest.Hosts),
		fmt.Sprint(len(manifest.Schedules), manifest.Schedules[0].Status.RequestedBy, captured.Description.Images, captured.Description.Requests)}
	if want := []string{"map[ops.vworkspace.io/backup:velero] [] nil [wiki.example]", "1 nil [wiki:1] map[files:1024]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if text, _ := json.Marshal(captured.Description); bytes.Contains(text, []byte("hunter2")) || bytes.Contains(text, []byte("aHVudGVyMg")) {
		t.Errorf("the description holds a Secret's data: %s", text)
	}
	w.Patch(`{apiVersion: v1, kind: Secret, metadata: {name: used}, data: {password: bmV3}}`)
	w.Remove(secret("of-hook", "", ""))
	if changed, err := captured.Description.ChangedSecrets(t.Context(), w.Client, ct.Namespace); fmt.Sprint(changed, err) != "[of-hook used] <nil>" {
		t.Errorf("changed: %v, %v", changed, err)
	}
}

func TestManifestAsksForWhatWroteTheData(t *testing.T) {
	const rolledBack = `status: {conditions: [{type: Ready, status: "False", reason: RolledBack}]}`
	random := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	large := hex.EncodeToString(random)
	for name, test := range map[string]struct{ change, want string }{
		"deployed":             {``, `1.0.0 inline {"size":"asked"}`},
		"from a Secret":        {`spec: {values: {source: secretRef, inline: null, secretRef: {name: values, key: password}}}`, `1.0.0 secretRef {"size":"deployed"}`},
		"a failed edit":        {rolledBack, `1.0.0 secretRef {"size":"deployed"}`},
		"a failed upgrade":     {`spec: {chart: {version: 2.0.0}, values: {inline: {size: deployed}}}, ` + rolledBack, `1.0.0 inline {"size":"deployed"}`},
		"edited while stopped": {`spec: {stopped: true}`, `1.0.0 secretRef {"size":"deployed"}`},
		"too large":            {`spec: {values: {inline: {size: x` + large + `}}}`, `1.0.0 secretRef {"size":"x` + large + `"}`},
	} {
		w := newApplication(t)
		w.Patch(instance("metadata: {name: app}, " + test.change))
		_, captured, opened := capture(w, "nightly")
		spec := &captured.Description.Manifest.Instance.Spec
		if got := fmt.Sprintf("%s %s %s", spec.Chart.Version, spec.Values.Source, opened.ValuesOf(spec)); got != test.want {
			t.Errorf("%s: got %.80s, want %.80s", name, got, test.want)
		}
	}
}

func TestOnlyTheControllersPartsAreOpened(t *testing.T) {
	w := newApplication(t)
	random := make([]byte, 900<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	w.Patch(`{apiVersion: v1, kind: Secret, metadata: {name: used}, data: {large: "` + base64.StdEncoding.EncodeToString(random) + `"}}`)
	run, captured, _ := capture(w, "nightly")
	parts := captured.Parts(run, ct.Namespace)
	slices.Reverse(parts)
	assembled, err := captured.Description.Assemble(parts)
	w.Must(err)
	if opened, err := assembled.Open(); len(parts) != 2 || err != nil || !bytes.Equal(opened.Find("Secret", "used").Data["large"], random) {
		t.Errorf("%d parts, %v", len(parts), err)
	}
	if _, err := captured.Description.Assemble(parts[1:]); !errors.Is(err, bundle.ErrDamaged) {
		t.Errorf("with a part missing: %v", err)
	}
	w.Patch(`{apiVersion: v1, kind: Secret, metadata: {name: used}, data: {password: bmV3}}`)
	_, forged, _ := capture(w, "forged")
	for i, part := range forged.Parts(run, ct.Namespace) {
		parts[1-i].Data = part.Data
	}
	if _, err := captured.Description.Assemble(parts); !errors.Is(err, bundle.ErrDamaged) {
		t.Errorf("with another bundle's data: %v", err)
	}
}

func TestShelfKeepsTheFirstBundle(t *testing.T) {
	w := newApplication(t)
	run, first, _ := capture(w, "nightly")
	w.Remove(secret("used", "", ""))
	_, second, _ := capture(w, "again")
	shelf := bundle.ShelfOf(run, bundle.Replaced)
	w.Must(errors.Join(shelf.Put(t.Context(), run, first), shelf.Put(t.Context(), run, second)))
	kept, err := shelf.Get(t.Context(), w.Client)
	other, otherErr := bundle.ShelfOf(run, bundle.OfBackup).Get(t.Context(), w.Client)
	if w.Must(errors.Join(err, otherErr)); kept.Description.Digest != first.Description.Digest || other != nil {
		t.Errorf("it has %+v, and for another purpose %+v", kept.Description, other)
	}
	var left corev1.SecretList
	if w.Must(errors.Join(shelf.Clear(t.Context(), w.Client), w.Client.List(t.Context(), &left, client.InNamespace(shelf.Namespace)))); len(left.Items) > 0 {
		t.Errorf("%d Secrets are left", len(left.Items))
	}
}

func TestApplicationPastALimitIsBackedUpAsVolumes(t *testing.T) {
	w := newApplication(t)
	for i := range 501 {
		w.Add(secret(fmt.Sprint("many-", i), "labels: {"+ct.Release("app")+"}", ""))
	}
	run, captured, _ := capture(w, "nightly")
	if captured.Description.HoldsApplication() || len(captured.Parts(run, "")) > 0 || !strings.Contains(fmt.Sprint(captured.Caveats), "more than 500") {
		t.Errorf("caveats: %v", captured.Caveats)
	}
}
