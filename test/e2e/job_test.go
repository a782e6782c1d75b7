//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// command is a RunCommand of a script, with further parameters in YAML.
func (p podTenant) command(script, more string) *opsv1alpha1.Operation {
	return p.operation(opsv1alpha1.TypeRunCommand, fmt.Sprintf("image: %s\ncommand: [sh, -c, %q, sh]\n%s", node.ShellImage, script, more))
}

func (p podTenant) job(op *opsv1alpha1.Operation) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: op.Status.Outputs["jobName"]}}
}

func TestJobSucceeds(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}).withPlaceholder()
	p.Create(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "db"}, StringData: map[string]string{"PASSWORD": "hunter2"}})
	op := p.submit(p.command(`id -u; ls /var/run/secrets 2>/dev/null; printf '%s\n' "${#PASSWORD}" "$(wc -c </db/PASSWORD)" "$TEXT" "$@"`, `
args: ["$(PASSWORD)", "$$; a b"]
env: [{name: TEXT, value: "$(PASSWORD) $$"}]
envFrom: [{secretRef: {name: db}}]
mounts: [{secret: db, path: /db}]
resources: {requests: {cpu: 0.01}, limits: {memory: 64Mi}}`))
	p.wantEnd(op, "Succeeded", "JobSucceeded", "")
	if got, want := p.log(p.User, op), "65532\n7\n7\n$(PASSWORD) $$\n$(PASSWORD)\n$$; a b\n"; got != want || op.Status.Outputs["exitCode"] != "0" {
		t.Errorf("got outputs %v and log %q, want %q", op.Status.Outputs, got, want)
	}
	job := p.job(op)
	harness.Must(t, p.Client.Delete(t.Context(), op))
	p.AwaitGone(t, job)
}

func TestJobSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	tests := []struct{ name, parameters, reason, message, exitCode string }{
		{"exit", `command: [sh, -c, "exit 3"]`, "JobFailed", "exit code 3", "3"},
		{"no such program", `command: [nope]`, "JobFailed", "executable file not found", "128"},
		{"deadline", "command: [sh, -c, '" + untilStopped + "']\ntimeoutSeconds: 3", "DeadlineExceeded", "deadline of 3 seconds", ""},
	}
	p := newPodTenant(t, nil).withPlaceholder()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			p := p.in(t)
			op := p.submit(p.operation(opsv1alpha1.TypeRunCommand, "image: "+node.ShellImage+"\n"+test.parameters))
			p.wantEnd(op, "Failed", test.reason, test.message)
			if got := op.Status.Outputs["exitCode"]; got != test.exitCode {
				t.Errorf("exitCode = %q, want %q", got, test.exitCode)
			}
		})
	}
}

// The cases share one test because each takes a minute of waiting.
func TestJobThatCannotStart(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	// Nothing listens on that port of the node.
	const absent = "127.0.0.1:1/absent:1"
	unpullable := p.submit(p.operation(opsv1alpha1.TypeRunCommand, "image: "+absent))
	refused := p.submit(p.command("true", "serviceAccountName: absent"))
	unmountable := p.submit(p.command("true", "mounts: [{secret: absent, path: /s}]"))

	p.wantCondition(unpullable, "Running", "ImagePullFailed", absent)
	p.wantCondition(refused, "Running", "PodRefused", `serviceaccount "absent" not found`)
	p.wantCondition(unmountable, "Running", "MountFailed", `secret "absent" not found`)
	p.cancel(unmountable)
	p.wantEnd(unmountable, "Cancelled", "", `secret "absent" not found`)
	p.wantEnd(unpullable, "Failed", "ImagePullFailed", absent)
	p.wantEnd(refused, "Failed", "PodRefused", `serviceaccount "absent" not found`)
}

func TestJobIsStopped(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	tests := []struct {
		name, phase, reason string
		stop                func(podTenant, *opsv1alpha1.Operation)
	}{
		{"cancel", "Cancelled", "", podTenant.cancel},
		{"deleted without its Pod", "Failed", "ExternalDeletion", func(p podTenant, op *opsv1alpha1.Operation) {
			harness.Must(p.t, p.Client.Delete(p.t.Context(), p.job(op), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			p := p.in(t)
			op := p.submit(p.command(`trap 'sleep 3; echo last; exit 1' TERM; echo first; sleep 3600 & wait`, ""))
			p.wantCondition(op, "Running", "JobRunning", "")
			p.awaitLog(op, "first\n")
			test.stop(p, op)
			p.wantEnd(op, test.phase, test.reason, "")
			p.awaitNoPod(op)
			p.awaitLog(op, "first\nlast\n")
		})
	}
}

func TestJobLogNeedsNoRightOnPods(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	user := p.UserWithRoles(t, p.namespace, "commander", "vworkspace:operation:runcommand")
	if _, err := user.Kube.CoreV1().Pods(p.namespace).List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Fatalf("listing Pods: %v, want Forbidden", err)
	}
	op := p.command(`trap 'echo last; exit 1' TERM; seq 3; sleep 3600 & wait`, "")
	user.Create(t, op)
	p.Eventually(t, func() error {
		tail, err := p.logRequest(user, op, map[string]string{"tailLines": "2"}).DoRaw(t.Context())
		if err == nil && string(tail) != "2\n3\n" {
			err = fmt.Errorf("the tail is %q", tail)
		}
		return err
	})

	stream, err := p.logRequest(user, op, map[string]string{"follow": "true", "tailLines": "1"}).Stream(t.Context())
	harness.Must(t, err)
	defer func() { harness.Must(t, stream.Close()) }()
	lines := bufio.NewReader(stream)
	first, err := lines.ReadString('\n')
	harness.Must(t, err)
	p.cancel(op)
	rest, err := io.ReadAll(lines)
	if got := first + string(rest); err != nil || got != "3\nlast\n" {
		t.Errorf("following: got %q, %v", got, err)
	}
}

func TestJobReadsTheFilesOfARunningApplication(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	application := p.ShellPod(p.namespace, "data", "umask 077; echo private >/data/file; "+untilStopped)
	application.Spec.ServiceAccountName = opsv1alpha1.RunnerServiceAccount
	p.Create(t, p.Claim(p.namespace, "data"), application)
	p.Await(t, application, func() error { return wantPhase(application, corev1.PodRunning) })
	op := p.submit(p.command("until [ -s /data/file ]; do sleep 1; done; cat /data/file; stat -c %a /data/file", "mounts: [{pvc: data, path: /data, readOnly: true}]"))
	p.wantEnd(op, "Succeeded", "JobSucceeded", "")
	if got := p.log(p.User, op); got != "private\n600\n" {
		t.Errorf("got %q", got)
	}
}

func TestCuratedCommandExample(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	p.Create(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: "database"}, StringData: map[string]string{"PGDATABASE": "blog"}})
	p.apply(p.example("curated-command.yaml", "docker.io/library/postgres:17", node.ShellImage, "do pg_dump", "do echo $PGDATABASE"))
	user := p.UserWithRoles(t, p.namespace, "dumper", "run-pg-dump")

	op := p.operation(opsv1alpha1.TypeRunCommand, "args: [posts]")
	op.Spec.Template = "pg-dump"
	user.Create(t, op)
	p.wantEnd(op, "Succeeded", "JobSucceeded", "")
	if got := p.log(user, op); !strings.Contains(got, "blog --schema-only --table=posts") {
		t.Errorf("got %q", got)
	}
	if err := user.Client.Create(t.Context(), p.command("true", "")); !apierrors.IsForbidden(err) {
		t.Errorf("another command: %v, want Forbidden", err)
	}
}
