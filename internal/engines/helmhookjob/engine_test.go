package helmhookjob

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun/podruntest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const ownRelease = `{metadata: {name: app, labels: {app.vworkspace.io/application-instance: app}}, status: {history: [{version: 1}, {version: 2, status: deployed}]}}`

func jobHook(podSpec string) hook {
	return hook{"migrate", "Job", "apiVersion: batch/v1\nkind: Job\nspec: {template: {spec: " + podSpec + "}}\n"}
}

func payload(t *testing.T, hooks ...hook) string {
	t.Helper()
	encoded, err := json.Marshal(hooks)
	if err != nil {
		t.Fatal(err)
	}
	// Helm 3 writes a zero time as "".
	return fmt.Sprintf(`{"info":{"deleted":""},"config":{"password":"hunter2"},"hooks":%s}`, encoded)
}

func zipped(t *testing.T, text string) string {
	t.Helper()
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	if _, err := writer.Write([]byte(text)); err != nil || writer.Close() != nil {
		t.Fatal("compressing failed")
	}
	return out.String()
}

func addRevision(f *podruntest.Fixture, revision int, content string) {
	f.Add(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("sh.helm.release.v1.app.v%d", revision)},
		Type:       helmstore.SecretType,
		Data:       map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, []byte(content))},
	}, "")
}

func installed(t *testing.T, parameters, content string) *podruntest.Fixture {
	f := podruntest.New(t, parameters)
	f.Add(&helmv2.HelmRelease{}, ownRelease)
	addRevision(f, 2, content)
	return f
}

func TestPrepare(t *testing.T) {
	plain := jobHook("{}")
	manifest := func(text string) string { return payload(t, hook{"migrate", "Job", text}) }
	var many []hook
	for i := range maxListedHooks + 5 {
		many = append(many, hook{Name: fmt.Sprintf("job-%02d", i), Kind: "Job"})
	}
	tests := []struct{ name, content, reason, message string }{
		{"plain", payload(t, plain), "JobPending", ""},
		{"gzipped", zipped(t, payload(t, plain)), "JobPending", ""},
		{"beside an account of its name", payload(t, hook{Name: "migrate", Kind: "ServiceAccount"}, plain), "JobPending", ""},
		{"with a mark, a separator and CRLF", manifest("\ufeff---\r\n# Source\r\n" + strings.ReplaceAll(plain.Manifest, "\n", "\r\n") + "---\r\n"), "JobPending", ""},
		{"no hooks", payload(t), "HookNotFound", "it has no Job hooks"},
		{
			"other hooks", payload(t, hook{Name: "seed", Kind: "Job"}, hook{Name: "migrate", Kind: "Pod"}, hook{Name: "hunter2\x1b", Kind: "Job"}),
			"HookNotFound", "its Job hooks are seed; hooks of other kinds can't be run: Pod/migrate",
		},
		{"many other hooks", payload(t, many...), "HookNotFound", "job-19 and 5 more"},
		{"two of one name", payload(t, plain, jobHook("{hostname: b}")), "HookRefused", "2 different"},
		{"two documents", manifest(plain.Manifest + "---\n" + plain.Manifest), "HookRefused", "exactly one"},
		{"another kind inside", manifest("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding}"), "HookRefused", "exactly one"},
		{"a malformed hook", manifest("{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: hunter2}}"), "HookRefused", "exactly one"},
		{"a large hook", manifest(plain.Manifest + strings.Repeat("#", maxManifestBytes)), "HookRefused", "256 KiB"},
		{"the deployer", payload(t, jobHook("{serviceAccountName: vworkspace-deployer}")), "HookRefused", "for Helm alone"},
		{"the deployer by the old field", payload(t, jobHook("{serviceAccount: vworkspace-deployer}")), "HookRefused", "for Helm alone"},
		{"a host path", payload(t, jobHook("{volumes: [{name: hunter2, hostPath: {path: /}}]}")), "HookRefused", "hostPath"},
		{"a privileged init container", payload(t, jobHook("{initContainers: [{securityContext: {privileged: true}}]}")), "HookRefused", "privileged"},
		{"not JSON", "hunter2", "ReleaseUnreadable", "does not hold"},
		{"hooks that are no list", `{"hooks":{"hunter2":1}}`, "ReleaseUnreadable", "does not hold"},
		{"cut short", zipped(t, payload(t, plain))[:30], "ReleaseUnreadable", "does not hold"},
		{"too large", zipped(t, payload(t, plain)+strings.Repeat(" ", helmstore.MaxBytes)), "ReleaseUnreadable", "32 MiB"},
		{"too many hooks", payload(t, make([]hook, helmstore.MaxHooks+1)...), "ReleaseUnreadable", "1000 hooks"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			outcome := engines.Failed
			if test.reason == "JobPending" {
				outcome = engines.Running
			}
			result := installed(t, "hookName: migrate", test.content).Want(Engine{}.Prepare, outcome, test.reason, test.message)
			if strings.Contains(result.Message, "hunter2") {
				t.Errorf("the Secret's content is in %q", result.Message)
			}
		})
	}
}

func TestOnlyFluxSaysWhichRevisionIsInstalled(t *testing.T) {
	tests := []struct{ name, helmRelease, reason, message string }{
		{"a newer Secret is ignored", ownRelease, "ReleaseNotFound", "app.v2"},
		{"no HelmRelease", `metadata: {name: other}`, "ReleaseNotFound", "no installed"},
		{"another's HelmRelease", `{metadata: {name: app}, status: {history: [{version: 3}]}}`, "ReleaseNotFound", "no installed"},
		{"uninstalled", strings.Replace(ownRelease, "2, status: deployed", "3, status: uninstalled", 1), "ReleaseNotFound", "no installed"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := podruntest.New(t, "hookName: migrate")
			f.Add(&helmv2.HelmRelease{}, test.helmRelease)
			addRevision(f, 3, payload(t, jobHook("{}")))
			f.Want(Engine{}.Prepare, engines.Failed, test.reason, test.message)
		})
	}
}

func TestTheJobKeepsOnlyWhatIsSafe(t *testing.T) {
	f := installed(t, "{hookName: migrate, backoffLimit: 2}", payload(t, hook{"migrate", "Job", `
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  namespace: kube-system
  labels: {tier: db, ops.vworkspace.io/operation: forged}
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: "1", note: kept}
  finalizers: [example.com/hold]
  ownerReferences: [{name: other}]
spec:
  backoffLimit: 9
  activeDeadlineSeconds: 70
  ttlSecondsAfterFinished: 0
  suspend: true
  managedBy: example.com/nobody
  manualSelector: true
  selector: {matchLabels: {app: web}}
  template:
    metadata: {finalizers: [example.com/hold]}
    spec: {restartPolicy: OnFailure, serviceAccountName: app, containers: [{name: migrate}]}
`}))
	got, err := build(t.Context(), f.Run)
	f.Must(err)
	want := &batchv1.Job{ObjectMeta: podrun.ObjectMeta(f.Run), Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(2)), ActiveDeadlineSeconds: new(int64(70)), PodReplacementPolicy: new(batchv1.Failed),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{
				Labels: podrun.Labels(f.Run), Annotations: map[string]string{"ops.vworkspace.io/containers": "migrate"},
			},
			Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: "app", Containers: []corev1.Container{{Name: "migrate"}},
			},
		},
	}}
	want.Labels, want.Annotations = labels.Merge(want.Labels, labels.Set{"tier": "db"}), map[string]string{"note": "kept"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheJobIsCreatedAsTheDeployer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		http.Error(w, request.Header.Get("Impersonate-User")+" may not", http.StatusForbidden)
	}))
	defer server.Close()
	f := installed(t, "hookName: migrate", payload(t, jobHook("{}")))
	f.Config = &rest.Config{Host: server.URL}
	f.Want(Engine{}.Start, engines.Failed, "JobRefused", "system:serviceaccount:tenant:vworkspace-deployer may not")
}

func TestAPlaceholderIsRefused(t *testing.T) {
	for mode, want := range map[appsv1alpha1.InstanceMode]int{appsv1alpha1.ModeManaged: 0, appsv1alpha1.ModePlaceholder: 1} {
		f := podruntest.New(t, "hookName: migrate")
		f.Target.Spec.Mode = mode
		if errs := f.Admit(Engine{}, "{}").Errors; len(errs) != want {
			t.Errorf("%s: got %v", mode, errs)
		}
	}
}
