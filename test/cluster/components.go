package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// The components, each named as its log is.
const (
	Etcd                  = "etcd"
	KubeAPIServer         = "kube-apiserver"
	KubeControllerManager = "kube-controller-manager"
	FluxCRDs              = "flux-crds"
	SourceController      = "source-controller"
	HelmController        = "helm-controller"
	APIServer             = "apiserver"
	Controller            = "controller"
)

// Flux lists Flux's components, for Options.Without and Cluster.Add.
func Flux() []string { return []string{FluxCRDs, SourceController, HelmController} }

// Optional lists the components that a cluster can do without.
func Optional() []string { return append(Flux(), APIServer, Controller, KubeControllerManager) }

type fetcher func(context.Context, *tools.Cache) (string, error)

type component struct {
	name string
	// fetch returns the path that start needs.
	fetch fetcher
	start func(c *Cluster, ctx context.Context, path string) error
}

// components lists them in the order of their start.
func components() []component {
	return []component{
		{Etcd, pinned(tools.Etcd), (*Cluster).startEtcd},
		{KubeAPIServer, released(tools.Kubernetes(KubeAPIServer)), (*Cluster).startKubeAPIServer},
		{APIServer, own(tools.Source{Name: APIServer, Package: "./cmd/apiserver"}), (*Cluster).startAPIServer},
		{FluxCRDs, fetchFluxCRDs, (*Cluster).installFluxCRDs},
		// Started after the APIs exist, it needn't wait half a minute to discover them.
		{KubeControllerManager, released(tools.Kubernetes(KubeControllerManager)), (*Cluster).startKubeControllerManager},
		{SourceController, pinned(tools.SourceController), (*Cluster).startSourceController},
		{HelmController, fetchHelmController, (*Cluster).startHelmController},
		{Controller, own(tools.Source{Name: Controller, Package: "./cmd/controller"}), (*Cluster).startController},
	}
}

func pinned(source tools.Source) fetcher {
	return func(ctx context.Context, cache *tools.Cache) (string, error) { return cache.Pinned(ctx, source) }
}

func own(source tools.Source) fetcher {
	return func(ctx context.Context, cache *tools.Cache) (string, error) { return cache.Own(ctx, source) }
}

func released(release tools.Release) fetcher {
	return func(ctx context.Context, cache *tools.Cache) (string, error) { return cache.Find(ctx, release) }
}

func fetchFluxCRDs(ctx context.Context, cache *tools.Cache) (string, error) {
	return cache.FluxCRDs(ctx)
}

const standInName = "helm-controller-stand-in"

func fetchHelmController(ctx context.Context, cache *tools.Cache) (string, error) {
	if path, err := exec.LookPath(HelmController); err == nil {
		return path, nil
	}
	return cache.Own(ctx, tools.Source{Name: standInName, Module: "test/helmcontroller", Package: "."})
}

// Fetch gets what a cluster without the named components runs, and returns the paths by name.
func Fetch(ctx context.Context, cache *tools.Cache, without []string) (map[string]string, error) {
	clients := []component{
		{name: kubectl, fetch: released(tools.Kubernetes(kubectl))},
		{name: helm, fetch: released(tools.Helm())},
		{name: plugin, fetch: own(tools.Source{Name: plugin, Package: "./cmd/" + plugin})},
	}
	paths := map[string]string{}
	for _, component := range append(clients, components()...) {
		if slices.Contains(without, component.name) {
			continue
		}
		path, err := component.fetch(ctx, cache)
		if err != nil {
			return nil, err
		}
		paths[component.name] = path
	}
	return paths, nil
}

// Add starts components that Options.Without left out.
func (c *Cluster) Add(ctx context.Context, names ...string) error {
	for _, name := range names {
		if !slices.Contains(c.options.Without, name) {
			return fmt.Errorf("can't add %q: this cluster was not started without it", name)
		}
	}
	for _, component := range components() {
		if !slices.Contains(names, component.name) {
			continue
		}
		path, given := c.options.Programs[component.name]
		if !given {
			var err error
			if path, err = component.fetch(ctx, c.Tools); err != nil {
				return err
			}
		}
		if err := c.startComponent(ctx, component, path); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startComponent(ctx context.Context, component component, path string) error {
	c.Say("Starting %s", component.name)
	return component.start(c, ctx, path)
}

// run starts a component's process, with the flags that the options add.
func (c *Cluster) run(ctx context.Context, name string, command process.Command, ready func(context.Context) error) error {
	command.Args = append(command.Args, c.options.Args[name]...)
	command.Dir = c.Dir
	// Whatever cluster the caller's environment names, a component must reach only this one.
	command.Env = append([]string{"KUBECONFIG=" + c.KubeconfigPath(), "KUBERNETES_SERVICE_HOST="}, command.Env...)
	return c.Processes.Start(ctx, process.Service{Name: name, Command: command, Ready: ready})
}

// Probe returns a readiness check that passes when url answers the administrator with 200.
func (c *Cluster) Probe(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		client, err := rest.HTTPClientFor(c.Config)
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %s: %s", url, response.Status, body)
		}
		return err
	}
}
