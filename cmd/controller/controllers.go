package main

import (
	"context"
	"errors"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/apiwatch"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/catalog"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/fleet"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/leftovers"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/metrics"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/plans"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/restorepoint"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/controller/retention"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/helm"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/controllers/applicationinstance"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/controllers/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/controllers/namespace"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/controllers/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/controllers/operationschedule"
)

// addControllers lists the controllers, one a line.
func addControllers(ctx context.Context, mgr manager.Manager, opts *options) error {
	apis, err := apiwatch.New(ctx, mgr)
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	logs := keptlog.NewKeeper(core, opts.engines.KeptLogsNamespace)
	archives := all.Archives(opts.engines)
	isPinned := func(ctx context.Context, c client.Client, op *opsv1alpha1.Operation) (bool, error) {
		return archives.IsPinned(ctx, engines.Run{Operation: op, Client: c, ControllerNamespace: opts.engines.KeptLogsNamespace})
	}
	return errors.Join(
		namespace.Add(mgr, namespace.Options{APIs: apis}),
		applicationinstance.Add(ctx, mgr, applicationinstance.Options{APIs: apis, TrackInventory: opts.trackInventory, Logs: logs}),
		operation.Add(ctx, mgr, operation.Options{
			Engines: all.Engines(opts.engines), APIs: apis, KeepLog: logs.KeepToEnd, Namespace: opts.engines.KeptLogsNamespace,
			IsPinned: isPinned, BackupsAtOnce: map[opsv1alpha1.OperationEngine]int{opsv1alpha1.EngineVelero: opts.veleroBackupsAtOnce},
		}),
		plans.Add(ctx, mgr, plans.Options{APIs: apis, Namespace: opts.engines.KeptLogsNamespace, Change: helm.Change, IsObstacle: isObstacle}),
		leftovers.Add(ctx, mgr, leftovers.Options{APIs: apis, Logs: logs, LogsNamespace: opts.engines.KeptLogsNamespace}),
		restorepoint.Add(ctx, mgr, restorepoint.Options{
			Archives: archives, APIs: apis, Namespace: opts.engines.KeptLogsNamespace,
		}),
		catalog.Add(mgr, catalog.Options{Interval: opts.catalogInterval, Namespace: opts.engines.KeptLogsNamespace}),
		operationschedule.Add(ctx, mgr),
		fleet.Add(ctx, mgr),
		retention.Add(ctx, mgr),
		cluster.Add(mgr, cluster.Options{Engines: all.Engines(opts.engines), APIs: apis}),
		metrics.Add(mgr, all.Engines(opts.engines)),
	)
}

func isObstacle(err error) bool {
	_, found := errors.AsType[*helm.Obstacle](err)
	return found
}
