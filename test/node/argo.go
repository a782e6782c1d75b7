package node

import (
	"context"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const argoexecImage = "registry.test/argoexec:1"

// argo is Argo Workflows' controller and executor.
type argo struct {
	controller, executor, source string
}

func (a *argo) prepare(ctx context.Context, cache *tools.Cache) (err error) {
	if a.controller, err = cache.Pinned(ctx, tools.WorkflowController); err != nil {
		return err
	}
	if a.executor, err = cache.Argoexec(ctx); err != nil {
		return err
	}
	a.source, err = cache.ArgoSource(ctx)
	return err
}

func (a *argo) start(ctx context.Context, n *Node) error {
	executor := n.runtime.busyboxImage(argoexecImage)
	executor.Programs["bin/argoexec"] = a.executor
	executor.Entrypoint = []string{"argoexec"}
	if err := n.files.Load(ctx, executor); err != nil {
		return err
	}
	if err := n.installCRDs(ctx, a.source, argoCRDs()...); err != nil {
		return err
	}
	if err := n.apply(ctx, "argo.yaml"); err != nil {
		return err
	}
	// It listens on all interfaces, so it must stay inside the node's network. It also
	// ignores SIGTERM, which timeout follows with SIGKILL.
	controller := n.service("timeout", "--foreground", "--kill-after=0.1", "0", a.controller,
		"--kubeconfig="+n.plane.Kubeconfig, "--namespace=argo",
		"--executor-image="+argoexecImage, "--executor-image-pull-policy=Never", "--qps=100", "--burst=200")
	controller.Name = tools.WorkflowController.Name
	controller.Env = []string{"LEADER_ELECTION_DISABLE=true", "DEFAULT_REQUEUE_TIME=1s"}
	controller.Ready = n.listens("127.0.0.1:6060")
	return n.run(ctx, controller)
}

// argoCRDs takes the full schemas, which are megabytes each, only for the kinds that tests write.
func argoCRDs() []string {
	var paths []string
	for variant, kinds := range map[string][]string{
		"full":    {"workflows", "workflowtemplates"},
		"minimal": {"clusterworkflowtemplates", "cronworkflows", "workflowartifactgctasks", "workfloweventbindings", "workflowtaskresults", "workflowtasksets"},
	} {
		for _, kind := range kinds {
			paths = append(paths, "manifests/base/crds/"+variant+"/argoproj.io_"+kind+".yaml")
		}
	}
	return paths
}
