package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// SystemNamespace holds our programs' ServiceAccounts, and the controller's Lease.
const SystemNamespace = "vworkspace-system"

// ClaimSecretPath returns the file whose content signs approval claims.
func (c *Cluster) ClaimSecretPath() string { return c.Path("pki", "approval-claim-secret") }

// AuditLogPath returns our API server's audit log of writes to Operations.
func (c *Cluster) AuditLogPath() string { return c.Path("logs", "audit.jsonl") }

// ComponentKubeconfigPath returns the kubeconfig that a controller or our API server runs with.
func (c *Cluster) ComponentKubeconfigPath(name string) string {
	return c.Path("config", name+".kubeconfig")
}

func (c *Cluster) manifestPath(name string) string {
	return filepath.Join(c.Tools.Root, "test", "cluster", "manifests", name)
}

func (c *Cluster) startAPIServer(ctx context.Context, path string) error {
	kubeconfig, err := c.signIn(ctx, APIServer)
	if err != nil {
		return err
	}
	args, err := c.ServingFlags(APIServer, "vworkspace-apiserver."+SystemNamespace+".svc")
	if err != nil {
		return err
	}
	storage := "--data-dir=" + c.Path("data", APIServer)
	if c.options.ExternalEtcd {
		storage = "--etcd-servers=" + c.etcdURL()
	}
	args = append(args, storage,
		"--bind-address="+loopback,
		"--secure-port="+c.port(APIServer),
		"--kubeconfig="+kubeconfig,
		"--authentication-kubeconfig="+kubeconfig,
		"--authorization-kubeconfig="+kubeconfig,
		"--audit-log-path="+c.AuditLogPath(),
		"--audit-policy-file="+c.manifestPath("audit-policy.yaml"),
		"--approval-claim-secret-file="+c.ClaimSecretPath(),
	)
	if err := c.RegisterAPIServices(ctx, APIServer); err != nil {
		return err
	}
	return c.run(ctx, APIServer, process.Command{Path: path, Args: args}, c.apiServerReady(APIServer))
}

func (c *Cluster) startController(ctx context.Context, path string) error {
	kubeconfig, err := c.signIn(ctx, Controller)
	if err != nil {
		return err
	}
	return c.run(ctx, Controller, process.Command{Path: path, Env: c.offline(), Args: []string{
		"--kubeconfig=" + kubeconfig,
		"--leader-elect=true",
		"--leader-election-namespace=" + SystemNamespace,
		"--health-probe-bind-address=" + c.Addr(Controller),
		"--metrics-bind-address=" + c.Addr(MetricsPort(Controller)),
		"--track-inventory=true",
	}}, c.Probe("http://"+c.Addr(Controller)+"/readyz"))
}

// signIn returns a kubeconfig for one of our programs, which has the shipped RBAC and nothing more.
func (c *Cluster) signIn(ctx context.Context, name string) (string, error) {
	if !c.rbacApplied {
		artifacts := filepath.Join(c.Tools.Root, "artifacts")
		for _, path := range []string{c.manifestPath("accounts.yaml"), filepath.Join(artifacts, "rbac"), filepath.Join(artifacts, "policy")} {
			if err := c.ApplyPath(ctx, path); err != nil {
				return "", err
			}
		}
		c.rbacApplied = true
	}
	config, err := c.ServiceAccountConfig(ctx, SystemNamespace, "vworkspace-"+name)
	if err != nil {
		return "", err
	}
	path := c.ComponentKubeconfigPath(name)
	return path, WriteKubeconfig(path, config)
}

func ourGroups() []string { return []string{appsv1alpha1.GroupName, opsv1alpha1.GroupName} }

// RegisterAPIServices has kube-apiserver send our groups' requests to the port of a name.
func (c *Cluster) RegisterAPIServices(ctx context.Context, name string) error {
	manifest, err := template.ParseFiles(c.manifestPath("apiservices.yaml.tmpl"))
	if err != nil {
		return err
	}
	var rendered strings.Builder
	err = manifest.Execute(&rendered, struct {
		Groups         []string
		CABundle, Port string
	}{ourGroups(), base64.StdEncoding.EncodeToString(c.CA.Cert), c.port(name)})
	if err != nil {
		return err
	}
	return c.Apply(ctx, rendered.String())
}

// apiServerReady returns the readiness check of a replica of our server.
func (c *Cluster) apiServerReady(replica string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := c.Probe("https://" + c.Addr(replica) + "/readyz")(ctx); err != nil {
			return err
		}
		return c.CheckAPIServed(ctx)
	}
}

// CheckAPIServed passes once our API can be discovered and reached through kube-apiserver.
func (c *Cluster) CheckAPIServed(ctx context.Context) error {
	var errs []error
	for _, group := range ourGroups() {
		groupVersion := group + "/v1alpha1"
		err := errors.Join(c.Probe(c.Config.Host+"/apis/"+groupVersion)(ctx), c.checkDiscovered(groupVersion))
		if err != nil {
			errs = append(errs, err, c.nudge(ctx, "v1alpha1."+group))
		}
	}
	return errors.Join(errs...)
}

// nudge touches an APIService, so that the aggregator tries it now instead of after its back-off.
func (c *Cluster) nudge(ctx context.Context, apiService string) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"test.vworkspace.io/started":%q}}}`, time.Now().Format(time.RFC3339))
	return c.Kube.Discovery().RESTClient().Patch(types.MergePatchType).
		AbsPath("/apis/apiregistration.k8s.io/v1/apiservices", apiService).Body([]byte(patch)).Do(ctx).Error()
}

// checkDiscovered fails unless kube-apiserver's discovery lists resources in a group version, and each of the kinds among them.
func (c *Cluster) checkDiscovered(name string, kinds ...string) error {
	groupVersion, err := schema.ParseGroupVersion(name)
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	_, resources, _, err := client.GroupsAndMaybeResources()
	if err != nil {
		return err
	}
	list := resources[groupVersion]
	if list == nil || len(list.APIResources) == 0 {
		return fmt.Errorf("discovery doesn't list %s", name)
	}
	listed := map[string]bool{}
	for _, resource := range list.APIResources {
		listed[resource.Kind] = true
	}
	for _, kind := range kinds {
		if !listed[kind] {
			return fmt.Errorf("discovery doesn't list %s in %s", kind, name)
		}
	}
	return nil
}
