package soak

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	secondServer     = cluster.APIServer + "-2"
	secondController = cluster.Controller + "-2"
	service          = "service"
)

var (
	servers     = []string{cluster.APIServer, secondServer}
	controllers = []string{cluster.Controller, secondController}
)

// site is a highly available installation: two servers behind one address, and two
// controllers behind the proxy. Our objects share the control plane's etcd, so that
// one history orders every change.
type site struct {
	*harness.Env
	t     *testing.T
	proxy *proxy

	mu sync.Mutex
	// kept holds the programs that are started again when they end, as a kubelet would.
	kept map[string]process.Service
	down map[string]bool
}

func startSite(t *testing.T, options cluster.Options) *site {
	t.Helper()
	options.ExternalEtcd = true
	env := startCluster(t, options)
	s := &site{Env: env, t: t, proxy: &proxy{env: env}, kept: map[string]process.Service{}, down: map[string]bool{}}
	_, err := s.ReservePort(service)
	harness.Must(t, err)
	listener, err := net.Listen("tcp", s.Addr(service))
	harness.Must(t, err)
	s.OnStop(func() { _ = listener.Close() })

	for _, name := range servers {
		s.kept[name], err = s.Replica(cluster.APIServer, name)
		harness.Must(t, err)
	}
	account, err := s.ServiceAccountConfig(t.Context(), cluster.SystemNamespace, "vworkspace-controller")
	harness.Must(t, err)
	for _, name := range controllers {
		replica, err := s.Replica(cluster.Controller, name)
		harness.Must(t, err)
		kubeconfig := s.ComponentKubeconfigPath(name)
		harness.Must(t, cluster.WriteKubeconfig(kubeconfig, s.proxy.route(t, name, account)))
		replica.Args = append(replica.Args, "--kubeconfig="+kubeconfig)
		s.kept[name] = replica
	}
	s.keep(cluster.Etcd, cluster.KubeAPIServer, cluster.HelmController)
	harness.Must(t, s.Processes.Stop(cluster.Controller))
	go balance(listener, s.Addr(cluster.APIServer), s.Addr(secondServer))
	harness.Must(t, s.RegisterAPIServices(t.Context(), service))
	repeat(t, time.Second, func(context.Context) { s.revive() })
	s.start(slices.Concat(servers, controllers)...)
	return s
}

// keep lets running programs be killed and started again.
func (s *site) keep(names ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		program, err := s.Processes.Service(name)
		harness.Must(s.t, err)
		s.kept[name] = program
	}
}

// revive starts whatever has ended and isn't meant to be down. A controller ends when it loses its Lease.
func (s *site) revive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, program := range s.kept {
		if !s.down[name] && s.Processes.PID(name) == 0 {
			program.Ready, program.MayExit = nil, true
			if err := s.Processes.Start(context.Background(), program); err != nil {
				s.t.Error(err)
			}
		}
	}
}

// kill ends programs with SIGKILL, and keeps them down until start.
func (s *site) kill(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.down[name] = true
		if err := s.Processes.Kill(name); err != nil {
			s.t.Error(err)
		}
	}
}

// start returns once the programs are ready.
func (s *site) start(names ...string) {
	s.t.Helper()
	s.mu.Lock()
	for _, name := range names {
		delete(s.down, name)
	}
	s.mu.Unlock()
	s.revive()
	for _, name := range names {
		if ready := s.kept[name].Ready; ready != nil {
			s.must(ready)
		}
	}
}

// expireLease spares a run the 15 seconds that a silent leader's Lease would last.
func (s *site) expireLease() {
	s.t.Helper()
	s.must(func(ctx context.Context) error {
		_, err := s.Kube.CoordinationV1().Leases(cluster.SystemNamespace).Patch(ctx, "vworkspace-controller",
			types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`), metav1.PatchOptions{})
		return err
	})
}

// must tries until it succeeds, since the last fault may still be felt.
func (s *site) must(try func(context.Context) error) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("after %s: %v", patience, err)
		}
		pause(s.t.Context(), 200*time.Millisecond)
	}
}

// direct returns a configuration that goes straight to one replica of our server.
func direct(env *harness.Env, replica string) *rest.Config {
	config := rest.CopyConfig(env.Config)
	config.Host = "https://" + env.Addr(replica)
	return config
}

// crash matches what Go's runtime and Kubernetes' libraries write of a panic or a race.
var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |SIG[A-Z]+: |WARNING: DATA RACE).*|Observed a panic.*`)

// crashes finds what a restart would hide.
func crashes(t *testing.T, env *harness.Env, programs ...string) (found []breach) {
	t.Helper()
	for _, name := range programs {
		if line := crash.FindString(env.Log(t, name)); line != "" {
			found = append(found, breach{noCrash, fmt.Sprintf("%s wrote %.200q", name, line)})
		}
	}
	return found
}
