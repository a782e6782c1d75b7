package cluster

import (
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

// claimed returns a cluster that holds dir and runs nothing.
func claimed(t *testing.T, dir string) *Cluster {
	t.Helper()
	c, err := open(Options{Dir: dir})
	must(t, err)
	t.Cleanup(c.Stop)
	must(t, c.claimDir())
	must(t, c.loadState())
	return c
}

func TestStartRefusesBadOptions(t *testing.T) {
	foreign := t.TempDir()
	must(t, os.WriteFile(foreign+"/env", []byte("mine"), 0o600))
	for want, options := range map[string]Options{
		"must not be empty":       {},
		"has a colon":             {Dir: t.TempDir() + "/a:b"},
		`can't leave out "etcd"`:  {Dir: t.TempDir(), Without: []string{Etcd}},
		"env is not a cluster's,": {Dir: foreign},
	} {
		_, err := Start(t.Context(), options)
		wantError(t, err, want)
	}
	if got, err := os.ReadFile(foreign + "/env"); string(got) != "mine" {
		t.Errorf("a stranger's file now holds %q, %v", got, err)
	}
}

func TestALiveDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	first := claimed(t, t.TempDir())
	must(t, first.WriteEnv())
	_, err := Start(t.Context(), Options{Dir: first.Dir})
	wantError(t, err, "already running in "+first.Dir)
	if !first.isLive() {
		t.Error("the refused start disturbed the first cluster")
	}

	first.Stop()
	must(t, first.WriteEnv()) // as a killed run leaves it
	_, err = Attach(first.Dir)
	wantError(t, err, "no cluster is ready")
	if claimed(t, first.Dir).isLive() {
		t.Error("a stale env file passes for a ready cluster")
	}
}

func TestPortsAcrossRestarts(t *testing.T) {
	first := claimed(t, t.TempDir())
	must(t, first.reservePorts())
	if _, err := holdPort(first.state.Ports[Etcd]); err == nil {
		t.Error("another cluster could take a reserved port")
	}
	first.Stop()
	occupy := func(name string) {
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(first.state.Ports[name])))
		must(t, err)
		t.Cleanup(func() { must(t, listener.Close()) })
	}

	occupy(Etcd)
	second := claimed(t, first.Dir)
	must(t, second.reservePorts())
	for name, port := range first.state.Ports {
		if kept := second.state.Ports[name] == port; kept != (name != Etcd) {
			t.Errorf("%s went from port %d to %d", name, port, second.state.Ports[name])
		}
	}
	second.Stop()

	occupy(registryPort)
	wantError(t, claimed(t, first.Dir).reservePorts(), "stored chart URLs name port")
}

func TestEnvFileKeepsTextAsText(t *testing.T) {
	const awkward = "it's $HOME `id` \"a\\b\"\n;"
	c := claimed(t, t.TempDir()+"/"+awkward)
	c.Export("EXTRA", awkward)
	must(t, c.WriteEnv())
	got, _, err := process.Command{Path: "sh", Args: []string{
		"-c", `. "$0"; printf '%s|' "$KUBECONFIG" "$PATH" "$EXTRA"`, c.Path(envFile),
	}}.Output(t.Context())
	must(t, err)
	if want := c.KubeconfigPath() + "|" + c.Path("bin") + ":" + os.Getenv("PATH") + "|" + awkward + "|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCheckAggregated(t *testing.T) {
	label := map[string]string{"into": "whole"}
	rules := []rbacv1.PolicyRule{{Verbs: []string{"get"}, Resources: []string{"pods"}}}
	roles := []rbacv1.ClusterRole{
		{AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: label}}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "part", Labels: label}, Rules: rules},
		{ObjectMeta: metav1.ObjectMeta{Name: "unrelated"}, Rules: []rbacv1.PolicyRule{{Verbs: []string{"*"}}}},
	}
	wantError(t, checkAggregated(roles), "part is not yet aggregated")
	roles[0].Rules = rules
	must(t, checkAggregated(roles))
}
