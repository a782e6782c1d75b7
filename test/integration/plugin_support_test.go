package integration

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// pluginUser runs the plugin in one namespace, or without -n.
type pluginUser struct {
	*harness.User
	env       *harness.Env
	t         *testing.T
	namespace string
}

// newPluginUser returns a user who holds one shipped role, such as "view", and is named after it.
func newPluginUser(t *testing.T, namespace, role string) pluginUser {
	t.Helper()
	env := harness.Shared(t)
	return pluginUser{env.UserWithRoles(t, namespace, strings.TrimPrefix(role, "operation:")+"-user", "vworkspace:"+role), env, t, namespace}
}

// pluginTarget returns the namespace of a placeholder "blog" that takes every type of Operation.
func pluginTarget(t *testing.T) *opTarget {
	t.Helper()
	return newOpTarget(t, opPlaceholder, func(instance *appsv1alpha1.ApplicationInstance) {
		instance.Annotations[opsv1alpha1.TypeBackup.CapabilityAnnotation()] = "snapshot"
		instance.Annotations[opsv1alpha1.TypeRestore.CapabilityAnnotation()] = "snapshot"
		instance.Annotations[opsv1alpha1.TypeMigration.CapabilityAnnotation()] = "workflow,helmHookJob"
	})
}

func (p pluginUser) args(line string) []string {
	if p.namespace == "" {
		return strings.Fields(line)
	}
	return append([]string{"--namespace=" + p.namespace}, strings.Fields(line)...)
}

// run runs a command line through kubectl. It wants an exit status, and each text in the output, which it returns.
func (p pluginUser) run(stdin, line string, status int, texts ...string) harness.Result {
	p.t.Helper()
	result := p.TryKubectl(p.t, stdin, append([]string{"vworkspace"}, p.args(line)...)...)
	p.want(line, result.Err, result.Stdout+result.Stderr, status, texts)
	return result
}

func (p pluginUser) ok(line string, texts ...string) string {
	p.t.Helper()
	return p.run("", line, 0, texts...).Stdout
}

// awaitShown repeats a command, which must succeed each time, until one output has all the texts.
func (p pluginUser) awaitShown(line string, texts ...string) {
	p.t.Helper()
	p.env.Eventually(p.t, func() error {
		output := p.ok(line)
		for _, text := range texts {
			if !strings.Contains(squeeze(output), text) {
				return fmt.Errorf("%s: no %q in:\n%s", line, text, output)
			}
		}
		return nil
	})
}

// squeeze takes away the padding of columns.
func squeeze(output string) string {
	return strings.Join(strings.Fields(output), " ")
}

func (p pluginUser) fails(line string, texts ...string) {
	p.t.Helper()
	p.run("", line, 1, texts...)
}

func (p pluginUser) want(line string, err error, output string, status int, texts []string) {
	p.t.Helper()
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		harness.Must(p.t, err)
	}
	if got != status {
		p.t.Fatalf("%s: exit status %d, want %d:\n%s", line, got, status, output)
	}
	if strings.ContainsAny(output, "\x1b\r") {
		p.t.Errorf("%s: a control character in %q", line, output)
	}
	for _, text := range texts {
		if !strings.Contains(squeeze(output), text) {
			p.t.Errorf("%s: no %q in:\n%s", line, text, output)
		}
	}
}

// pluginProcess is a command that runs while the test goes on.
type pluginProcess struct {
	pluginUser
	line  string
	cmd   *exec.Cmd
	stdin io.Writer
	log   string
	ended chan error
}

func (p pluginUser) start(line string) *pluginProcess {
	p.t.Helper()
	log, err := os.Create(filepath.Join(p.t.TempDir(), "output"))
	harness.Must(p.t, err)
	cmd := exec.CommandContext(p.t.Context(), p.env.Path("bin", "kubectl-vworkspace"), p.args(line)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+p.Kubeconfig)
	cmd.Stdout, cmd.Stderr = log, log
	stdin, err := cmd.StdinPipe()
	harness.Must(p.t, errors.Join(err, cmd.Start(), log.Close()))
	process := &pluginProcess{p, line, cmd, stdin, log.Name(), make(chan error, 1)}
	go func() { process.ended <- cmd.Wait() }()
	return process
}

func (p *pluginProcess) output() string {
	content, err := os.ReadFile(p.log)
	harness.Must(p.t, err)
	return string(content)
}

func (p *pluginProcess) says(text string) {
	p.t.Helper()
	p.env.Eventually(p.t, func() error {
		ended, output := len(p.ended) > 0, p.output()
		if strings.Contains(output, text) {
			return nil
		}
		err := fmt.Errorf("%s: no %q in:\n%s", p.line, text, output)
		if ended {
			p.t.Fatal(err)
		}
		return err
	})
}

func (p *pluginProcess) ends(status int, texts ...string) {
	p.t.Helper()
	p.env.Eventually(p.t, func() error {
		if len(p.ended) == 0 {
			return fmt.Errorf("%s still runs:\n%s", p.line, p.output())
		}
		return nil
	})
	p.want(p.line, <-p.ended, p.output(), status, texts)
}
