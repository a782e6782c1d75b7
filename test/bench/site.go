package main

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

//go:embed manifests
var files embed.FS

var manifests = template.Must(template.ParseFS(files, "manifests/*"))

// site is a cluster under measurement.
type site struct {
	*cluster.Cluster
	admin caller
	// users hold the rights of manifests/users.yaml and no more. So does the neighbour, under another name.
	users     []caller
	neighbour caller
}

// newSite starts a cluster in a new folder, which close removes.
func newSite(ctx context.Context, without ...string) (_ *site, err error) {
	dir, err := os.MkdirTemp("", "vworkspace-bench-")
	if err != nil {
		return nil, err
	}
	policy := filepath.Join(dir, "audit-policy.yaml")
	if err := os.WriteFile(policy, []byte(render("audit-policy.yaml", nil)), 0o600); err != nil {
		return nil, err
	}
	c, err := cluster.Start(ctx, cluster.Options{Dir: dir, Without: without, Args: map[string][]string{
		cluster.Etcd:          {"--enable-pprof"},
		cluster.KubeAPIServer: {"--audit-policy-file=" + policy, "--audit-log-path=" + filepath.Join(dir, "logs", "writes.jsonl"), "--audit-log-maxsize=10000"},
		// As in the chart. The baseline writes no audit log either.
		cluster.APIServer: {"--audit-log-path=", "--audit-policy-file="},
		// The controller is paused for longer than a lease lasts.
		cluster.Controller: {"--leader-elect=false", "--track-inventory=false"},
	}})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	s := &site{Cluster: c}
	if err := s.signIn(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) signIn(ctx context.Context) (err error) {
	if s.admin, err = newCaller(s.Config); err != nil {
		return err
	}
	if err := s.Apply(ctx, render("users.yaml", nil)); err != nil {
		return err
	}
	if s.users, err = s.callers(ctx, "default", "tenant", manyClients); err != nil {
		return err
	}
	neighbours, err := s.callers(ctx, "default", "neighbour", 1)
	if err == nil {
		s.neighbour = neighbours[0]
	}
	return err
}

// callers signs in as a ServiceAccount.
func (s *site) callers(ctx context.Context, namespace, name string, count int) ([]caller, error) {
	config, err := s.ServiceAccountConfig(ctx, namespace, name)
	all := make([]caller, count)
	for i := 0; i < count && err == nil; i++ {
		all[i], err = newCaller(config)
	}
	return all, err
}

func (s *site) close() {
	s.Stop()
	_ = os.RemoveAll(s.Dir)
}

// each has the users do count tasks, unmeasured.
func (s *site) each(ctx context.Context, first, count int, do task) error {
	_, err := spread(ctx, s.users, first, count, do)
	return err
}

// addNamespaces creates gated namespaces, and the policy that the design's instances are held to.
func (s *site) addNamespaces(ctx context.Context, count int, designs ...design) error {
	err := s.each(ctx, 0, count, func(ctx context.Context, _ caller, i int) error {
		return s.admin.send(ctx, request{method: http.MethodPost, path: "/api/v1/namespaces", body: encode(corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: namespaceName(i), Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}},
		})})
	})
	for _, d := range designs {
		err = cmp.Or(err, s.Apply(ctx, render("policy.yaml", struct{ Apps, Ops string }{d.apps.String(), d.ops.String()})))
	}
	return err
}

// traffic is what the controller has sent, leases aside. Refused writes count, and Events are no writes.
type traffic struct {
	writes, events int
}

func (s *site) traffic() (traffic, error) {
	log, err := os.ReadFile(s.Path("logs", "writes.jsonl"))
	if errors.Is(err, os.ErrNotExist) {
		return traffic{}, nil
	}
	events := bytes.Count(log, []byte(`"objectRef":{"resource":"events"`))
	return traffic{writes: bytes.Count(log, []byte("\n")) - events, events: events}, err
}

// count returns what the controller sends during some work.
func (s *site) count(during func() error) (traffic, error) {
	before, err := s.traffic()
	if err = cmp.Or(err, during()); err != nil {
		return traffic{}, err
	}
	after, err := s.traffic()
	return traffic{writes: after.writes - before.writes, events: after.events - before.events}, err
}

func namespaceName(i int) string {
	return "tenant-" + strconv.Itoa(i)
}

// render panics, as the templates are this program's own.
func render(name string, data any) string {
	var text strings.Builder
	if err := manifests.ExecuteTemplate(&text, name, data); err != nil {
		panic(err)
	}
	return text.String()
}
