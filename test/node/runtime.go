package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// runtime is what it takes to run a Pod: containerd, the kubelet, the scheduler and kube-proxy.
type runtime struct {
	host                               host
	applets                            []string
	kubelet, scheduler, proxy, kubectl string
}

func (r *runtime) listApplets(ctx context.Context) error {
	applets, _, err := process.Command{Path: r.host.busybox, Args: []string{"--list"}}.Output(ctx)
	r.applets = strings.Fields(applets)
	return err
}

func (r *runtime) prepare(ctx context.Context, cache *tools.Cache) (err error) {
	if r.host, err = inspectHost(); err != nil {
		return err
	}
	if err := r.listApplets(ctx); err != nil {
		return err
	}
	for name, path := range map[string]*string{"kubelet": &r.kubelet, "kube-scheduler": &r.scheduler, "kube-proxy": &r.proxy, "kubectl": &r.kubectl} {
		if *path, err = cache.Find(ctx, tools.Kubernetes(name)); err != nil {
			return err
		}
	}
	return nil
}

func (r *runtime) startContainerd(ctx context.Context, n *Node) error {
	if err := n.render("containerd.toml", "bridge.conflist"); err != nil {
		return err
	}
	containerd := n.service("containerd", "--config", n.config("containerd.toml"))
	containerd.Ready = func(ctx context.Context) error {
		_, _, err := n.files.Command("ctr", "version").Output(ctx)
		return err
	}
	if err := n.run(ctx, containerd); err != nil {
		return err
	}
	return r.loadBaseImages(ctx, n.files)
}

func (r *runtime) start(ctx context.Context, n *Node) error {
	if err := n.render("kubelet.yaml", "kube-proxy.yaml"); err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + n.plane.Kubeconfig
	if err := n.run(ctx,
		n.service(r.kubelet, kubeconfig, "--config="+n.config("kubelet.yaml"), "--hostname-override="+Name, "--node-ip="+address),
		n.service(r.scheduler, kubeconfig, "--leader-elect=false", "--secure-port=0"),
	); err != nil {
		return err
	}
	if err := n.apply(ctx, "api-endpoints.yaml"); err != nil {
		return err
	}
	// kube-proxy would wait for the Node with a long back-off.
	if err := process.Await(ctx, "the node", n.ready); err != nil {
		return err
	}
	proxy := n.service(r.proxy, "--config="+n.config("kube-proxy.yaml"))
	proxy.Ready = n.routesToAPI
	return n.run(ctx, proxy)
}

func (n *Node) ready(ctx context.Context) error {
	node, err := n.plane.Client.CoreV1().Nodes().Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		// An earlier run in this directory may have left the condition behind.
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && !c.LastHeartbeatTime.Time.Before(n.started)
	})
	if !ready || len(node.Spec.Taints) > 0 {
		return fmt.Errorf("it has conditions %v and taints %v", node.Status.Conditions, node.Spec.Taints)
	}
	return nil
}

// routesToAPI checks that kube-proxy has written the rules of the kubernetes Service.
func (n *Node) routesToAPI(ctx context.Context) error {
	rules, _, err := n.files.Command("iptables-save", "-t", "nat").Output(ctx)
	if err == nil && !strings.Contains(rules, "--to-destination "+address+":6443") {
		err = fmt.Errorf("no rule leads to %s:6443", address)
	}
	return err
}
