// Package cluster runs a local Kubernetes control plane with Flux and our two
// programs, as child processes that need no root.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/pki"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const loopback = "127.0.0.1"

// Options describes a cluster.
type Options struct {
	// Dir holds the cluster's state, which a later Start takes up again.
	Dir string
	// Without names components to leave out; Cluster.Add starts them later.
	Without []string
	// ExternalEtcd keeps our API server's objects in the control plane's etcd.
	ExternalEtcd bool
	// Args holds further flags for components, by name.
	Args map[string][]string
	// Programs holds, by component, the path of a program to run in place of the usual one.
	Programs map[string]string
	// Node adds a real node and the engines. It needs Linux and root.
	Node bool
	// AddOns run in order, once the components are ready.
	AddOns []AddOn
	// Progress takes a line for each step. Nil discards them.
	Progress io.Writer
}

// AddOn adds to a running cluster. What it starts through Cluster.Processes stops with the cluster.
type AddOn func(context.Context, *Cluster) error

// Cluster is a running cluster.
type Cluster struct {
	// Dir is the absolute path of the state directory.
	Dir string
	// Config is an administrator's.
	Config *rest.Config
	// Kube acts as the administrator.
	Kube kubernetes.Interface
	// CA signs the serving certificates, and the users that kube-apiserver trusts.
	CA *pki.Authority
	// Processes supervises the components.
	Processes *process.Supervisor
	// Tools supplies programs.
	Tools *tools.Cache

	options     Options
	exports     []string
	rbacApplied bool

	mu       sync.Mutex
	state    state
	reserved map[string]bool // the names of the ports that this process holds
	cleanups []func()
}

// Start starts a cluster and returns when it is ready. ctx bounds the start
// only: the cluster runs until Stop, or until this process ends.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	c, err := open(options)
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Attach returns the cluster that another process runs in dir. Its
// components can't be stopped from here, and Stop leaves it running.
func Attach(dir string) (*Cluster, error) {
	c, err := open(Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	if !c.isLive() {
		return nil, fmt.Errorf("no cluster is ready in %s: start one with make run", c.Dir)
	}
	if err := c.loadState(); err != nil {
		return nil, err
	}
	return c, c.connect()
}

func (o Options) validate() error {
	optional := Optional()
	for _, name := range o.Without {
		if !slices.Contains(optional, name) {
			return fmt.Errorf("can't leave out %q: choose from %s", name, strings.Join(optional, ", "))
		}
	}
	return nil
}

func open(options Options) (*Cluster, error) {
	dir, err := resolveDir(options.Dir)
	if err != nil {
		return nil, err
	}
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	c := &Cluster{Dir: dir, options: options, reserved: map[string]bool{}}
	c.Processes = process.NewSupervisor(c.Path("logs"))
	c.Tools, err = tools.Open(options.Progress)
	return c, err
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.claimDir(); err != nil {
		return err
	}
	if err := c.loadState(); err != nil {
		return err
	}
	if err := c.reservePorts(); err != nil {
		return err
	}
	// Programs come first, so that nothing runs idle through a long build.
	programs, err := Fetch(ctx, c.Tools, slices.AppendSeq(slices.Clone(c.options.Without), maps.Keys(c.options.Programs)))
	if err != nil {
		return err
	}
	maps.Copy(programs, c.options.Programs)
	if err := errors.Join(c.linkClients(programs), c.writeCredentials()); err != nil {
		return err
	}
	if err := c.prepareNode(ctx); err != nil {
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	health := c.Processes.Health()
	defer context.AfterFunc(health, func() { cancel(context.Cause(health)) })()

	if err := c.startRegistry(ctx); err != nil {
		return err
	}
	for _, component := range components() {
		if slices.Contains(c.options.Without, component.name) {
			continue
		}
		if err := c.startComponent(ctx, component, programs[component.name]); err != nil {
			return err
		}
	}
	for _, addOn := range c.options.AddOns {
		if err := addOn(ctx, c); err != nil {
			return err
		}
	}
	return c.WriteEnv()
}

// Stop ends everything that Start began. The state stays in Dir.
func (c *Cluster) Stop() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	if len(cleanups) == 0 {
		return // The directory is another process's.
	}
	_ = os.Remove(c.Path(envFile)) // Absent after a failed start.
	c.Processes.StopAll()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

// OnStop has Stop call cleanup after the processes have ended, the last added first.
func (c *Cluster) OnStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (c *Cluster) closeOnStop(closer io.Closer) {
	c.OnStop(func() { _ = closer.Close() })
}

// Addr returns the host and port where a component listens. For a controller
// that is its probes; its metrics are at Addr(MetricsPort(name)).
func (c *Cluster) Addr(name string) string {
	return net.JoinHostPort(loopback, c.port(name))
}

func (c *Cluster) port(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strconv.Itoa(c.state.Ports[name])
}

// Say shows a line of progress.
func (c *Cluster) Say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.options.Progress, format+"\n", args...)
}
