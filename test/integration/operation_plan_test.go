package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// planMarker is in a Secret, and nowhere else.
const planMarker = "zebra4711"

// planned is an installed chart with further versions, a user who may list its namespace's Secrets, and one who may not.
type planned struct {
	*opTarget
	app             *app
	trusted, tenant *harness.User
}

// newPlanned takes, for each further version, the files in which it differs from the installed 1.0.0.
func newPlanned(t *testing.T, versions map[string]map[string]string, prepare func(*app)) *planned {
	t.Helper()
	a := newApp(t)
	repository := a.env.Registry()
	versions["1.0.0"] = nil
	for version, own := range versions {
		files := map[string]string{
			"values.yaml":           "title: hello\npin: none\ntagline: none\nextra: {}\n",
			"templates/config.yaml": plannedConfigMap("{{ .Release.Name }}", "title: {{ .Values.title }}"),
		}
		maps.Copy(files, own)
		repository.Push(t, a.env.ChartFromFiles(t, "planned", version, files))
	}
	a.Spec.Chart.URL, a.Spec.Chart.Name, a.Spec.Chart.Version = repository.URL, "planned", "1.0.0"
	prepare(a)
	a.create()
	a.env.AwaitCondition(t, a.ApplicationInstance, appsv1alpha1.ConditionReady, metav1.ConditionTrue, "")
	return &planned{
		opTarget: &opTarget{a.env, t, a.ApplicationInstance}, app: a, trusted: a.env.User,
		tenant: a.env.UserWithRoles(t, a.Namespace, "planner-of-"+a.Namespace, "vworkspace:edit"),
	}
}

func plannedConfigMap(name string, data ...string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  " + strings.Join(data, "\n  ") + "\n"
}

// planOnly has the tenant ask for a plan, and returns the Operation's last message.
func (p *planned) planOnly(name, parameters, want string) string {
	p.t.Helper()
	op := p.operation(name, opsv1alpha1.TypeUpgrade, `{"planOnly":true,`+parameters+`}`)
	p.tenant.Create(p.t, op)
	return p.await(op, want)
}

func (p *planned) tryPlan(user *harness.User, name string) harness.Result {
	path := fmt.Sprintf("/apis/%s/namespaces/%s/operations/%s/plan", opsv1alpha1.SchemeGroupVersion, p.instance.Namespace, name)
	return user.TryKubectl(p.t, "", "get", "--raw", path)
}

func (p *planned) plan(user *harness.User, name string) string {
	p.t.Helper()
	result := p.tryPlan(user, name)
	harness.Must(p.t, result.Err)
	return result.Stdout
}

func (p *planned) awaitPlan(user *harness.User, name, text string) {
	p.t.Helper()
	p.Eventually(p.t, func() error {
		if result := p.tryPlan(user, name); !strings.Contains(result.Stdout, text) {
			return fmt.Errorf("want a plan with %s, got %s%s", text, result.Stdout, result.Stderr)
		}
		return nil
	})
}

func TestPlanOnlyChangesNothing(t *testing.T) {
	t.Parallel()
	p := newPlanned(t, map[string]map[string]string{
		"1.1.0": {"templates/second.yaml": plannedConfigMap("second", "a: b")},
		"2.0.0": {"templates/loop.yaml": `{{ range until 99999 }}{{ range until 99999 }}{{ repeat 99999 "#" }}{{ end }}{{ end }}`},
	}, func(a *app) { a.inline(`{"taglin":"slip"}`) })
	p.app.expect("Warning=True/UnknownValue", "value taglin", "did you mean tagline?")
	p.patch(p.instance, `{"spec":{"suspend":true,"stopped":true}}`)

	harness.WantText(t, p.planOnly("loop", `"targetVersion":"2.0.0"`, "Failed/PlanFailed"), "limit")
	harness.WantText(t, p.planOnly("absent", `"targetVersion":"9.9.9"`, "Failed/PlanFailed"), "No plan can be made")
	summary := p.planOnly("look", `"targetVersion":"1.1.0","valuesPatch":{"title":"new"}`, "Succeeded/PlanComputed")
	harness.WantText(t, summary, "add 1, change 1 and remove 0", "mistyped: 1")
	harness.WantText(t, p.plan(p.tenant, "look"), `"fromVersion":"1.0.0"`, `"name":"second"`, `"path":"data.title"`, `\"new\"`, "taglin")
	p.app.refresh()
	p.app.equal("the version, the title and the revision", []any{p.app.Spec.Chart.Version, p.app.shown().Data["title"], p.app.revision()},
		[]any{"1.0.0", "hello", 1})

	patch := `--patch={"spec":{"parameters":{"planOnly":false}}}`
	if p.tenant.TryKubectl(t, "", "patch", "operation/look", "-n", p.instance.Namespace, "--type=merge", patch).Err == nil {
		t.Error("planOnly could be changed")
	}
	op := &opsv1alpha1.Operation{}
	p.app.get("look", op)
	key := keptplan.Key(engines.DefaultKeptLogsNamespace, op.UID)
	kept := &corev1.Secret{}
	harness.Must(t, p.Client.Get(t.Context(), key, kept))
	harness.Must(t, p.Client.Delete(t.Context(), op))
	p.AwaitGone(t, kept)
}

func TestPlanOfAWaitingUpgradeStaysCurrent(t *testing.T) {
	t.Parallel()
	secret := &corev1.Secret{StringData: map[string]string{"pin": "first"}}
	p := newPlanned(t, map[string]map[string]string{
		"1.1.0": {"templates/config.yaml": plannedConfigMap("{{ .Release.Name }}", "title: {{ .Values.title }}-{{ .Values.pin }}")},
	}, func(a *app) {
		secret.ObjectMeta = a.named("pins")
		a.env.Create(t, secret)
		a.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "pins", Key: "pin", TargetPath: "pin"}}
	})
	approver := p.UserWithRoles(t, p.instance.Namespace, "approver-of-"+p.instance.Namespace, "vworkspace:approver")
	op := p.operation("up", opsv1alpha1.TypeUpgrade, `{"targetVersion":"1.1.0"}`)
	op.Spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	p.tenant.Create(t, op)
	p.awaitPlan(p.trusted, "up", "hello-first")
	harness.WantText(t, p.plan(approver, "up"), `"valuesWithheld":true`, `{"path":"data.title","hidden":true}`)

	p.patch(p.instance, `{"spec":{"values":{"inline":{"title":"edited"}}}}`)
	if result := p.tryPlan(p.trusted, "up"); strings.Contains(result.Stdout, "hello-first") {
		t.Errorf("the old plan is served: %s", result.Stdout)
	}
	p.awaitPlan(p.trusted, "up", "edited-first")
	p.patch(secret, `{"stringData":{"pin":"second"}}`)
	p.awaitPlan(p.trusted, "up", "edited-second")

	plain := p.operation("plain", opsv1alpha1.TypeUpgrade, `{"valuesPatch":{"title":"last"}}`)
	p.Create(t, plain)
	harness.WantText(t, p.tryPlan(p.trusted, "plain").Stderr, "NotFound", "has no plan")
}

func TestPlanShowsASecretOnlyToThoseWhoMayReadIt(t *testing.T) {
	t.Parallel()
	config := func(data ...string) map[string]string {
		return map[string]string{"templates/config.yaml": plannedConfigMap("{{ .Release.Name }}", data...)}
	}
	const schema = `{"properties":{"extra":{"additionalProperties":{"type":"integer"}},"pin":{"pattern":"^x$"}}}`
	// Each of these versions brings the marker into the plan in another way.
	versions := map[string]map[string]string{
		"1.1.0": config("title: {{ .Values.pin }}", "{{- toYaml .Values.extra | nindent 2 }}"),
		"1.2.0": {"templates/named.yaml": plannedConfigMap("named-{{ .Values.pin }}", "a: b")},
		"1.3.0": {"templates/fail.yaml": "{{ fail .Values.pin }}"},
		"1.4.0": {"values.schema.json": schema},
		"1.5.0": config(`"not a key {{ .Values.pin }}": b`),
	}
	p := newPlanned(t, maps.Clone(versions), func(a *app) {
		document := fmt.Sprintf("{pin: %[1]s, extra: {%[1]s: a}, taglineq: a}", planMarker)
		a.env.Create(t, &corev1.Secret{ObjectMeta: a.named("values"), StringData: map[string]string{"values.yaml": document}})
		a.Spec.SecretValues = []appsv1alpha1.SecretValue{{Name: "values", Key: "values.yaml"}}
	})
	p.app.expect("Warning=True/UnknownValue", "did you mean tagline?")
	for version := range versions {
		p.wantMarkerWithheld(version)
	}
	harness.WantText(t, p.plan(p.tenant, "to-1.1.0"), `"name":"app"`, `"path":"data.title"`, "did you mean tagline?")

	guess := p.planOnly("guess", `"targetVersion":"1.1.0","valuesPatch":{"pin":"guess"}`, "Succeeded")
	if shown := guess + p.plan(p.tenant, "guess"); strings.Contains(shown, "data.title") || strings.Contains(guess, "change 1") {
		t.Errorf("a guess gets an answer: %s", shown)
	}
	harness.WantText(t, p.planOnly("code", `"valuesPatch":{"title":"{{ fail .Values.pin }}"}`, "Failed/PlanFailed"), "may list")
	p.wantNoMarker(p.app.kubectl("get", "operations,applicationinstances,events", "-oyaml"))
}

func TestPlanShowsALookupOnlyToThoseWhoMayReadIt(t *testing.T) {
	t.Parallel()
	const found = `{{ (lookup "v1" "Secret" .Release.Namespace "other").data.pin | b64dec }}`
	p := newPlanned(t, map[string]map[string]string{
		"1.1.0": {"templates/config.yaml": plannedConfigMap("{{ .Release.Name }}", "title: "+found, found+": a")},
	}, func(a *app) {
		a.env.Create(t, &corev1.Secret{ObjectMeta: a.named("other"), StringData: map[string]string{"pin": planMarker}})
	})
	p.wantMarkerWithheld("1.1.0")
	p.wantNoMarker(p.app.kubectl("get", "operations,applicationinstances,events", "-oyaml"))
}

// wantMarkerWithheld plans a version whose plan has the marker.
func (p *planned) wantMarkerWithheld(version string) {
	p.t.Helper()
	op := p.operation("to-"+version, opsv1alpha1.TypeUpgrade, fmt.Sprintf(`{"planOnly":true,"targetVersion":%q}`, version))
	p.tenant.Create(p.t, op)
	p.Eventually(p.t, func() error {
		if err := p.Client.Get(p.t.Context(), client.ObjectKeyFromObject(op), op); err != nil || op.Status.Phase.Terminal() {
			return err
		}
		return fmt.Errorf("%s has not ended: %+v", op.Name, op.Status.Conditions)
	})
	harness.WantText(p.t, p.plan(p.trusted, op.Name), planMarker)
	shown, plan := p.plan(p.tenant, op.Name), opsv1alpha1.OperationPlan{}
	harness.Must(p.t, json.Unmarshal([]byte(shown), &plan))
	if p.wantNoMarker(shown); !plan.ValuesWithheld {
		p.t.Errorf("the plan doesn't say that it withholds values: %s", shown)
	}
	p.t.Log(shown)
}

func (p *planned) wantNoMarker(text string) {
	p.t.Helper()
	for _, secret := range []string{planMarker, "taglineq"} {
		if strings.Contains(text, secret) {
			p.t.Errorf("%s is shown in %s", secret, text)
		}
	}
}
