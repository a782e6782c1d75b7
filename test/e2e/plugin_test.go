//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

func TestPluginRunsACommandAndFollowsItsLog(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	user := p.UserWithRoles(t, p.namespace, "runner", "vworkspace:operation:runcommand")
	plugin := func(args ...string) harness.Result {
		return user.TryKubectl(t, "", append([]string{"vworkspace", "-n", p.namespace}, args...)...)
	}
	want := func(result harness.Result, stdout string) {
		t.Helper()
		if result.Err != nil || result.Stdout != stdout {
			t.Errorf("got %q and %v, want %q", result.Stdout, result.Err, stdout)
		}
	}

	// The pause lets the follower join while the Pod still runs.
	created := plugin("run", "blog", "--image", node.ShellImage, "-o", "name", "-e", "WHO=a,b", "--",
		"sh", "-c", `printf '\033[31m%s\033[0m\n' "$WHO"; sleep 2; echo "$1"`, "sh", "$(WHO) --wait")
	harness.Must(t, created.Err)
	name := strings.TrimSpace(created.Stdout)
	want(plugin("logs", name, "-f"), "a,b\n$(WHO) --wait\n")
	want(plugin("logs", name, "--tail", "1"), "$(WHO) --wait\n")
	want(plugin("logs", name, "--raw"), "\x1b[31ma,b\x1b[0m\n$(WHO) --wait\n")

	want(plugin("run", "blog", "--image", node.ShellImage, "--wait", "--timeout", "2m", "-o", "jsonpath={.status.outputs.exitCode}", "--", "true"), "0")
	failed := plugin("run", "blog", "--image", node.ShellImage, "--name", "bad", "--wait", "--timeout", "2m", "--", "sh", "-c", "echo last words; exit 3")
	if !strings.Contains(failed.Stdout, "\nlast words\n") {
		t.Errorf("--wait printed %q, without the command's output", failed.Stdout)
	}
	if failed.Err == nil || !strings.Contains(failed.Stderr, "exit code 3") || !strings.Contains(failed.Stderr, "vworkspace logs bad") {
		t.Errorf("a failed command gave %+v", failed)
	}
}
