package cluster

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// ServiceRange holds the cluster's ClusterIPs.
const ServiceRange = "10.96.0.0/16"

// beforeUIDHeaders matches the versions of kube-apiserver that don't forward a user's UID.
var beforeUIDHeaders = regexp.MustCompile(`v1\.3[12]\.`)

func (c *Cluster) etcdURL() string { return "http://" + c.Addr(Etcd) }

func (c *Cluster) startEtcd(ctx context.Context, path string) error {
	peer := "http://" + c.Addr(etcdPeerPort)
	return c.run(ctx, Etcd, process.Command{Path: path, Args: []string{
		"--data-dir=" + c.Path("data", Etcd),
		"--listen-client-urls=" + c.etcdURL(),
		"--advertise-client-urls=" + c.etcdURL(),
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--watch-progress-notify-interval=5s",
		"--log-level=warn",
	}}, c.Probe(c.etcdURL()+"/readyz"))
}

func (c *Cluster) startKubeAPIServer(ctx context.Context, path string) error {
	args, err := c.ServingFlags(KubeAPIServer, "10.96.0.1", "kubernetes.default.svc")
	if err != nil {
		return err
	}
	args = append(args,
		"--bind-address="+loopback,
		"--advertise-address="+loopback,
		"--secure-port="+c.port(KubeAPIServer),
		"--etcd-servers="+c.etcdURL(),
		"--client-ca-file="+c.Path("pki", "ca.crt"),
		"--authorization-mode=Node,RBAC",
		// As on OpenShift: changing an object's owners needs delete on it, and blocking an owner's deletion needs its finalizers.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--service-cluster-ip-range="+ServiceRange,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.Path("pki", "service-account.key"),
		"--service-account-signing-key-file="+c.Path("pki", "service-account.key"),
		"--requestheader-client-ca-file="+c.Path("pki", "front-proxy-ca.crt"),
		"--requestheader-allowed-names="+frontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file="+c.Path("pki", frontProxyUser+".crt"),
		"--proxy-client-key-file="+c.Path("pki", frontProxyUser+".key"),
		// Otherwise an open watch holds up its exit for a minute.
		"--shutdown-watch-termination-grace-period=1s",
		"--endpoint-reconciler-type=none", // Endpoints can't hold a loopback address.
	)
	reported, _, err := process.Command{Path: path, Args: []string{"--version"}}.Output(ctx)
	if err != nil {
		return err
	}
	if !beforeUIDHeaders.MatchString(reported) {
		args = append(args, "--requestheader-uid-headers=X-Remote-Uid")
	}
	return c.run(ctx, KubeAPIServer, process.Command{Path: path, Args: args}, c.Probe(c.Config.Host+"/readyz"))
}

func (c *Cluster) startKubeControllerManager(ctx context.Context, path string) error {
	args, err := c.ServingFlags(KubeControllerManager)
	if err != nil {
		return err
	}
	args = append(args,
		"--kubeconfig="+c.KubeconfigPath(),
		"--bind-address="+loopback,
		"--secure-port="+c.port(KubeControllerManager),
		"--leader-elect=false",
		"--root-ca-file="+c.Path("pki", "ca.crt"),
		"--service-account-private-key-file="+c.Path("pki", "service-account.key"),
		"--flex-volume-plugin-dir="+c.Path("data", "volume-plugins"),
		"--kube-api-qps=200",
		"--kube-api-burst=400",
	)
	healthy := c.Probe("https://" + c.Addr(KubeControllerManager) + "/healthz")
	return c.run(ctx, KubeControllerManager, process.Command{Path: path, Args: args}, func(ctx context.Context) error {
		if err := healthy(ctx); err != nil {
			return err
		}
		roles, err := c.Kube.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return checkAggregated(roles.Items)
	})
}

// checkAggregated fails while an aggregated role, such as admin, lacks a rule of one of its parts.
func checkAggregated(roles []rbacv1.ClusterRole) error {
	for _, whole := range roles {
		if whole.AggregationRule == nil {
			continue
		}
		for _, labelSelector := range whole.AggregationRule.ClusterRoleSelectors {
			selector, err := metav1.LabelSelectorAsSelector(&labelSelector)
			if err != nil {
				return err
			}
			for _, part := range roles {
				if selector.Matches(labels.Set(part.Labels)) && !holdsAll(whole.Rules, part.Rules) {
					return fmt.Errorf("ClusterRole %s is not yet aggregated into %s", part.Name, whole.Name)
				}
			}
		}
	}
	return nil
}

func holdsAll(held, wanted []rbacv1.PolicyRule) bool {
	for _, rule := range wanted {
		if !slices.ContainsFunc(held, func(h rbacv1.PolicyRule) bool { return reflect.DeepEqual(h, rule) }) {
			return false
		}
	}
	return true
}
