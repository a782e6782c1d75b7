package integration

import (
	"io"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestPluginRequestsEachType(t *testing.T) {
	t.Parallel()
	target := pluginTarget(t)
	curated := &opsv1alpha1.OperationTemplate{ObjectMeta: metav1.ObjectMeta{GenerateName: "plugin-"}, Spec: opsv1alpha1.OperationTemplateSpec{
		Type: opsv1alpha1.TypeRunCommand, Engine: opsv1alpha1.EngineJob,
		Parameters:  &runtime.RawExtension{Raw: []byte(`{"image":"localhost/tools","command":["dump"]}`)},
		InputSchema: &runtime.RawExtension{Raw: []byte(`{"properties":{"args":{"maxItems":2},"backoffLimit":{"maximum":3}}}`)},
	}}
	target.CreateForTest(t, curated)

	for _, test := range []struct{ role, line, want string }{
		{"backup", "backup blog -p pvc=123", `{"pvc":"123"}`},
		{"restore", "restore blog -p volumeSnapshotName=1.10 --yes", `{"volumeSnapshotName":"1.10"}`},
		{"migration", "migrate blog --workflow move -p arguments.version=1.10 -p timeoutSeconds=60", `{"arguments":{"version":"1.10"},"template":"move","timeoutSeconds":60}`},
		{"runbook", "runbook blog --workflow rotate -p arguments.dry=true", `{"arguments":{"dry":"true"},"template":"rotate"}`},
		{"runcommand", "run blog --template " + curated.Name + " -p backoffLimit=2 -- --all 1.10", `{"args":["--all","1.10"],"backoffLimit":2,"command":["dump"],"image":"localhost/tools"}`},
	} {
		user := newPluginUser(t, target.instance.Namespace, "operation:"+test.role)
		if got := user.ok("--output=jsonpath={.status.admitted.parameters} " + test.line); got != test.want {
			t.Errorf("%s: admitted %s, want %s", test.line, got, test.want)
		}
	}
}

func TestPluginRestoreAsksFirst(t *testing.T) {
	t.Parallel()
	target := pluginTarget(t)
	user := newPluginUser(t, target.instance.Namespace, "operation:restore")
	const restore = "restore blog -p volumeSnapshotName=nightly"
	user.fails("restore blog", "--from")
	user.fails(restore+" -p pcv=copy", "spec.parameters.pcv", `"pvc"`)
	user.fails(restore, `volumeSnapshotName: "nightly"`, "[y/N]", "--yes")
	user.run("n\n", restore, 1, "not confirmed")
	user.ok(restore+" --dry-run=server", "(server dry run)")
	user.ok("history blog", "has no Operations")
	user.run("y\n", restore+" --name back", 0, "back created")
	user.fails("restore blog --from back", "not a Backup")
	user.fails("backup blog", "operations/backup", "vworkspace can blog")

	user.run("", restore+" --yes", 0, "created", "Waiting (DependencyMissing): engine snapshot needs")

	target.Create(t, target.operation("saved", opsv1alpha1.TypeBackup, `{}`))
	user.ok("restore blog --from op/saved --dry-run=client -o yaml", "engine: snapshot", "fromOperation: saved")
}

func TestPluginApprovesOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	target := pluginTarget(t)
	requester, approver := newPluginUser(t, target.instance.Namespace, "operation:runcommand"), newPluginUser(t, target.instance.Namespace, "approver")
	const request = "run blog --image localhost/tools --require-approval --name "
	requester.ok(request+"job -- ls", "vworkspace approve job")
	requester.fails("approve job", "forbidden")
	requester.fails("logs job", "has not started", "--follow")

	asking := approver.start("approve job")
	asking.says("[y/N]")
	op := target.command("job")
	harness.Must(t, target.Client.Delete(t.Context(), op))
	target.AwaitGone(t, op)
	waiting := requester.start(request + "job --wait -- rm \x1b[2K\u202e&")
	waiting.says("Waiting (AwaitingApproval)")
	_, err := io.WriteString(asking.stdin, "y\n")
	harness.Must(t, err)
	asking.ends(1, `command: ["ls"]`, "another Operation has taken the name job")

	approver.fails("approve job", "--yes")
	approver.ok("approve op/job --yes", "Requested by: runcommand-user", `command: ["rm","\u001b[2K\u202e&"]`, "job approved")
	approver.fails("deny job", "already Approved, by approver-user")
	waiting.says("Running")
	harness.Must(t, waiting.cmd.Process.Signal(os.Interrupt))
	waiting.ends(130, "Operation job goes on")
	approver.ok("history blog", "job runCommand.job runcommand-user approver-user", "Running")
	requester.ok("cancel job --wait", "Cancelled")

	requester.fails(request+"other --wait --timeout 1s", "gave up waiting after 1s", "Operation other goes on")
	approver.ok("deny other --wait", "Cancelled (ApprovalDenied)")
	approver.ok("history blog", "denied by approver-user")
}

// This test stops our API server, so it isn't parallel.
func TestPluginDuringAnOutage(t *testing.T) {
	target := pluginTarget(t)
	admin := pluginUser{target.User, target.Env, t, target.instance.Namespace}
	user := newPluginUser(t, target.instance.Namespace, "operation:runcommand")
	healthy := []string{"✔ API apps.vworkspace.io", "✔ CA of ops.vworkspace.io", "✔ Controller", "✔ Flux helm-controller", "install Velero", "No check failed"}
	for _, engine := range all.Engines(engines.Options{}) {
		healthy = append(healthy, "Engine "+string(engine.Name())+" ")
	}
	admin.ok("check", healthy...)
	user.ok("check", "✔ API ops.vworkspace.io", "you may not read APIServices")
	waiting := user.start("run blog --image localhost/tools --name job --require-approval --wait")
	waiting.says("AwaitingApproval")

	target.KillComponent(t, cluster.APIServer)
	waiting.says("Lost contact")
	admin.fails("check", "✗ API apps.vworkspace.io", "✗ API ops.vworkspace.io", "Fix:", "✔ Engine job")
	user.fails("status blog", "unavailable", "vworkspace check")

	target.StartComponent(t, cluster.APIServer)
	admin.ok("cancel job")
	waiting.ends(1, "job ended as Cancelled")
}
