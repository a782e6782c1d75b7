package integration

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestPluginInstallsAndUpgrades(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	namespace := env.Namespace(t)
	editor, upgrader, viewer := newPluginUser(t, namespace, "edit"), newPluginUser(t, namespace, "operation:upgrade"), newPluginUser(t, namespace, "view")
	install := "install blog --chart " + env.ChartRegistry() + "/sample --version 1.0.0 "

	editor.ok(install+"--dry-run=server", "blog created (server dry run)")
	editor.fails(install+"--capability backup=valero", `backup has no engine "valero"`, "velero")
	editor.fails(install+"--version latest", "spec.chart.version")
	viewer.fails("status blog", `"blog" not found in namespace `+namespace)

	editor.run("\ufeff---\r\nid: 9007199254740993\r\ngone: null\r\n", install+"-f - --set tag=1.10 --capability run=job --wait", 0, "blog created", "Ready")
	wantValues := func(want string) {
		t.Helper()
		instance, err := env.Clientset.AppsV1alpha1().ApplicationInstances(namespace).Get(t.Context(), "blog", metav1.GetOptions{})
		harness.Must(t, err)
		if got := string(instance.Spec.Values.Inline.Raw); got != want {
			t.Errorf("values = %s, want %s", got, want)
		}
	}
	wantValues(`{"gone":null,"id":9007199254740993,"tag":"1.10"}`)
	editor.fails(install, "already exists", "vworkspace upgrade blog")

	if got := upgrader.run("", "upgrade blog --to 1.1.0 --name up --wait -o jsonpath={.status.phase}", 0, "toVersion: 1.1.0").Stdout; got != "Succeeded" {
		t.Errorf("standard output = %q, want the final object alone", got)
	}
	upgrader.fails("upgrade blog --set tag=2", "update", "vworkspace can blog")
	editor.ok("upgrade blog --set tag=null,message=new --wait", "Succeeded")
	wantValues(`{"gone":null,"id":9007199254740993,"message":"new"}`)

	viewer.ok("status blog", "State: ✔ Ready", "Version: 1.1.0", "Last backup: none", "up Upgrade", ".svc",
		"Health: ✔ Healthy", "OCIRepository/blog-source ✔ Ready └─ HelmRelease/blog ✔ Ready")
	withoutReport := env.UserWithRules(t, namespace, "own-role", rbacv1.PolicyRule{
		APIGroups: []string{"apps.vworkspace.io"}, Resources: []string{"applicationinstances"}, Verbs: []string{"get"},
	})
	pluginUser{withoutReport, env, t, namespace}.ok("status appinst/blog",
		"you may not read ocirepositories", "you may not read helmreleases", "you may not read deployments")
	viewer.ok("history blog", "up upgrade.helm upgrade-user -", "upgrade.helm edit-user -", "Succeeded")
	viewer.ok("history blog -o name", "operation.ops.vworkspace.io/up")
	upgrader.ok("can blog", "upgrade.helm Upgrade yes", "runCommand.job RunCommand no", "operations/runcommand")

	watching := viewer.start("status blog --watch")
	watching.says("Ready")
	editor.ok("suspend blog --dry-run=client -o yaml", "suspend: true")
	editor.ok("suspend blog --wait", "Suspended (ManuallySuspended)")
	watching.says("vworkspace resume blog")
	harness.Must(t, watching.cmd.Process.Signal(os.Interrupt))
	watching.ends(0)
	editor.fails("retry blog", "is suspended")
	editor.fails("upgrade blog --to 1.0.0", "is suspended", "so it was not created", "--despite-warnings")
	viewer.fails("resume blog", "forbidden")
	editor.ok("resume blog --wait", "blog resumed", "Ready")

	viewer.fails("stop blog", "forbidden")
	editor.ok("stop blog --dry-run=client -o yaml", "stopped: true")
	editor.ok("stop blog --wait --timeout 2m", "blog asked to stop", "Stopped")
	viewer.ok("status blog", "Health: - Stopped", "vworkspace start blog")
	editor.fails("retry blog", "is stopped")
	editor.ok("start blog --wait --timeout 2m -o jsonpath={.status.health}", "Healthy")
}

func TestPluginExplainsAFailureAndRetries(t *testing.T) {
	t.Parallel()
	env := harness.Shared(t)
	editor := newPluginUser(t, env.Namespace(t), "edit")
	chart := env.ChartFromFiles(t, "needs-permit", cluster.SampleVersion, map[string]string{
		"templates/gate.yaml": `{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "permit") }}{{ fail "no \x1b[31mpermit" }}{{ end }}`,
	})
	registry := env.Registry().Push(t, chart)

	editor.fails("install blog --wait --version 1.0.0 --chart "+registry.URL+"/needs-permit", "blog is not ready", "permit", "vworkspace retry blog")
	// Flux keeps trying a chart that can't be rendered, and its HelmRelease is Progressing during each try.
	editor.awaitShown("status blog", "✗ Failed (HelmReleaseFailed) Cause:", "Next step:",
		"HelmRelease/blog ✗ Not ready (InstallFailed): Helm install failed", "none running, 1.0.0 wanted")
	editor.fails("retry blog --wait --timeout 2m", "blog is not ready")
	env.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: editor.namespace, Name: "permit"}})
	editor.ok("retry blog --wait --timeout 2m", "Ready")
}

func TestPluginCompletesThroughKubectl(t *testing.T) {
	t.Parallel()
	target := pluginTarget(t)
	viewer := newPluginUser(t, target.instance.Namespace, "view")
	target.Create(t, target.command("job"))
	for line, want := range map[string]string{
		"stat":                       "status",
		"status b":                   "blog",
		"cancel j":                   "job",
		"backup blog --engine ve":    "velero",
		"upgrade blog --param targe": "targetVersion=",
	} {
		command := target.KubectlCommand(append([]string{"__complete", "vworkspace"}, viewer.args(line)...)...)
		result := viewer.Run(t, command)
		if words := strings.Fields(result.Stdout); len(words) == 0 || words[0] != want {
			t.Errorf("%s: got %q, want %s (%v)", line, result.Stdout, want, result.Err)
		}
	}
}
