package main

import (
	"context"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/statusreaders"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	fluxreaders "github.com/fluxcd/pkg/runtime/statusreaders"
	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pollInterval is shorter than Flux's five seconds, to keep tests quick.
const pollInterval = time.Second

func waitStrategy(spec interface{ GetDisableWait() bool }) kube.WaitStrategy {
	if spec.GetDisableWait() {
		return kube.HookOnlyStrategy
	}
	return kube.StatusWatcherStrategy
}

// pollingClient makes Helm wait through Flux's library, whose verdicts, messages
// and need for rights differ from those of Helm's own watcher.
type pollingClient struct {
	kube.Interface
	waiter waiter
}

func (c *pollingClient) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	w := c.waiter
	w.hooksOnly = strategy == kube.HookOnlyStrategy
	return w, nil
}

type waiter struct {
	// ctx is kept here because Helm's Waiter methods take none.
	ctx       context.Context
	client    client.Client
	hooksOnly bool
}

func (w waiter) Wait(resources kube.ResourceList, timeout time.Duration) error {
	if w.hooksOnly {
		return nil
	}
	return w.poll(resources, ssa.WaitOptions{Timeout: timeout, FailFast: true})
}

func (w waiter) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	if w.hooksOnly {
		return nil
	}
	return w.poll(resources, ssa.WaitOptions{Timeout: timeout, FailFast: true}, fluxreaders.NewCustomJobStatusReader(w.client.RESTMapper()))
}

// WatchUntilReady waits for hooks.
func (w waiter) WatchUntilReady(resources kube.ResourceList, timeout time.Duration) error {
	mapper := w.client.RESTMapper()
	return w.poll(resources, ssa.WaitOptions{Timeout: timeout},
		fluxreaders.NewCustomJobStatusReader(mapper), statusreaders.NewGenericStatusReader(mapper, hookStatus))
}

func (w waiter) WaitForDelete(resources kube.ResourceList, timeout time.Duration) error {
	if w.hooksOnly {
		return nil
	}
	return ssa.NewResourceManager(w.client, nil, ssa.Owner{}).
		WaitForTermination(unstructuredOf(resources), ssa.WaitOptions{Interval: pollInterval, Timeout: timeout})
}

func (w waiter) poll(resources kube.ResourceList, opts ssa.WaitOptions, readers ...engine.StatusReader) error {
	objects := unstructuredOf(resources)
	if len(objects) == 0 {
		return nil
	}
	opts.Interval, opts.JobsWithTTL = pollInterval, ssautils.ExtractJobsWithTTL(objects)
	poller := polling.NewStatusPoller(w.client, w.client.RESTMapper(), polling.Options{
		CustomStatusReaders:  readers,
		ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader),
	})
	return ssa.NewResourceManager(w.client, poller, ssa.Owner{}).WaitForSetWithContext(w.ctx, object.UnstructuredSetToObjMetadataSet(objects), opts)
}

// hookStatus judges hooks other than Jobs: a Pod must finish, anything else need only exist.
func hookStatus(u *unstructured.Unstructured) (*status.Result, error) {
	switch phase := status.GetStringField(u.Object, ".status.phase", ""); {
	case u.GetKind() != "Pod" || phase == "Succeeded":
		return &status.Result{Status: status.CurrentStatus}, nil
	case phase == "Failed":
		return &status.Result{Status: status.FailedStatus}, nil
	}
	return &status.Result{Status: status.InProgressStatus}, nil
}

func unstructuredOf(resources kube.ResourceList) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(resources))
	for i, info := range resources {
		// Helm builds every resource as Unstructured.
		objects[i] = info.Object.(*unstructured.Unstructured).DeepCopy()
		objects[i].SetNamespace(info.Namespace)
	}
	return objects
}
