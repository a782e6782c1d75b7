package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// makeRun is one make run, as a user starts it.
type makeRun struct {
	cmd       *exec.Cmd
	root, dir string
	output    string
	done      chan struct{}
}

func startMake(t *testing.T, dir string, without ...string) *makeRun {
	t.Helper()
	root, err := tools.Root()
	harness.Must(t, err)
	relative, err := filepath.Rel(root, dir)
	harness.Must(t, err)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	harness.Must(t, err)
	r := &makeRun{root: root, dir: dir, output: output.Name(), done: make(chan struct{})}
	r.cmd = exec.Command("make", "run", "RUN_DIR="+relative, "WITHOUT="+strings.Join(without, ","))
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = root, output, output

	// A child inherits an ignored SIGINT, as a background job has, but not a handled one.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	err = r.cmd.Start()
	signal.Stop(interrupts)
	harness.Must(t, errors.Join(err, output.Close()))
	go func() {
		_ = r.cmd.Wait() // The tests read ProcessState.
		close(r.done)
	}()
	t.Cleanup(func() {
		_ = r.cmd.Process.Signal(syscall.SIGTERM) // Fails if it has ended.
		<-r.done
	})
	return r
}

func (r *makeRun) said(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile(r.output)
	harness.Must(t, err)
	return string(content)
}

func (r *makeRun) awaitReady(t *testing.T) *makeRun {
	t.Helper()
	for !strings.Contains(r.said(t), "Press Ctrl-C") {
		select {
		case <-r.done:
			t.Fatalf("make run ended:\n%s", r.said(t))
		case <-time.After(200 * time.Millisecond):
		}
	}
	return r
}

// shell runs a script as a user who has sourced the env file.
func (r *makeRun) shell(t *testing.T, script string) string {
	t.Helper()
	home := t.TempDir()
	out, _, err := process.Command{
		Path: "sh", Args: []string{"-ec", `. "$0"; ` + script, filepath.Join(r.dir, "env")},
		Dir: r.root, Env: []string{"HOME=" + home, "XDG_CACHE_HOME=", "XDG_CONFIG_HOME="},
	}.Output(t.Context())
	harness.Must(t, err)
	return out
}

// children returns the processes that a process has started, by program name.
func children(t *testing.T, pid int) map[string]int {
	t.Helper()
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	harness.Must(t, err)
	found := map[string]int{}
	for _, path := range stats {
		child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if name, parent, alive := stat(child); alive && parent == pid {
			found[name] = child
		}
	}
	return found
}

func stat(pid int) (name string, parent int, alive bool) {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", 0, false
	}
	var state string
	_, err = fmt.Sscan(string(content), &pid, &name, &state, &parent)
	return strings.Trim(name, "()"), parent, err == nil && state != "Z"
}

// endBy sends a signal to one process of the run, and waits until all of them have ended.
func (r *makeRun) endBy(t *testing.T, name string, sig syscall.Signal) {
	t.Helper()
	launcher := children(t, r.cmd.Process.Pid)["localcluster"]
	if launcher == 0 {
		t.Fatal("make has no launcher")
	}
	all := children(t, launcher)
	all["make"], all["localcluster"] = r.cmd.Process.Pid, launcher
	if all[name] == 0 || all[cluster.Etcd] == 0 {
		t.Fatalf("want %s and etcd among %v", name, all)
	}
	harness.Must(t, syscall.Kill(all[name], sig))
	harness.Must(t, process.Await(t.Context(), "the end of make run", func(context.Context) error {
		for name, pid := range all {
			if _, _, alive := stat(pid); alive {
				return fmt.Errorf("%s is still running", name)
			}
		}
		return nil
	}))
	<-r.done
}

func (r *makeRun) wantNoEnv(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(r.dir, "env")); err == nil {
		t.Error("the env file outlived the cluster")
	}
}

func awkwardDir(t *testing.T) string {
	return filepath.Join(t.TempDir(), strings.Repeat("long", 30), "it's a $run, dir")
}

func TestMakeRunStopsAndResumes(t *testing.T) {
	t.Parallel()
	dir := awkwardDir(t)
	start := func() *makeRun { return startMake(t, dir, cluster.Optional()...) }

	first := start().awaitReady(t)
	url := first.shell(t, `kubectl create configmap kept >&2
		helm package test/charts/sample --version 7.0.0 --destination "$HOME" >&2
		helm push --plain-http "$HOME/sample-7.0.0.tgz" "$CHART_REGISTRY" >&2
		printf %s "$CHART_REGISTRY/sample"`)
	second := start()
	<-second.done
	harness.WantText(t, second.said(t), "already running in "+dir)
	attached, err := cluster.Attach(dir)
	harness.Must(t, err)
	attached.Stop()
	harness.Must(t, attached.Probe(attached.Config.Host+"/readyz")(t.Context()))
	first.endBy(t, "make", syscall.SIGINT)
	first.wantNoEnv(t)

	start().awaitReady(t).endBy(t, "localcluster", syscall.SIGKILL)

	last := start().awaitReady(t)
	harness.WantText(t, last.shell(t, "kubectl get configmap kept; helm show chart --plain-http --version 7.0.0 "+url), "kept", "version: 7.0.0")
	last.endBy(t, cluster.KubeAPIServer, syscall.SIGKILL)
	last.wantNoEnv(t)
	harness.WantText(t, last.said(t), "kube-apiserver ended unexpectedly (signal: killed)", "--- the end of")
	if last.cmd.ProcessState.Success() {
		t.Error("make succeeded although a component died")
	}
}

// The commands are the ones that make run suggests, so its advice can't go stale.
func TestMakeRunAdviceWorks(t *testing.T) {
	t.Parallel()
	run := startMake(t, awkwardDir(t)).awaitReady(t)
	var transcript strings.Builder
	for line := range strings.Lines(run.said(t)) {
		command, ok := strings.CutPrefix(strings.TrimRight(line, "\n"), "  kubectl ")
		if !ok {
			continue
		}
		if strings.Contains(command, "--as backup-bot") {
			harness.WantText(t, run.shell(t, "! kubectl "+command+" 2>&1"), "Forbidden", "operations/upgrade")
			continue
		}
		transcript.WriteString(run.shell(t, "kubectl "+command))
	}
	harness.WantText(t, transcript.String(), "condition met", cluster.SampleNewVersion)
	harness.WantText(t, run.shell(t, "kubectl -n demo get configmap sample -o jsonpath={.data.version}"), cluster.SampleNewVersion)
	harness.WantText(t, run.shell(t, `cat "${KUBECONFIG%/*}/logs/audit.jsonl"`), `"backup-bot"`)
	run.endBy(t, "make", syscall.SIGTERM)
	run.wantNoEnv(t)
}
