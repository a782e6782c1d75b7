package apiserver

import (
	"context"
	"errors"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

var (
	errStoreStopped  = errors.New("the embedded etcd has stopped; its log lines say why")
	errRestoreStaged = errors.New("a snapshot has been restored; the server must be started again to serve it")
)

// Run serves until the context ends, and then drains the requests in flight.
func Run(ctx context.Context, o *Options) (err error) {
	if err := o.validate(); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var etcd *embeddedetcd.Server
	if o.embedded() {
		if etcd, err = embeddedetcd.Start(ctx, o.dataDir, o.storeQuota); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, etcd.Close()) }()
		go func() {
			<-etcd.Stopped()
			stop(errStoreStopped)
		}()
		go func() {
			if etcd.AwaitStaged(ctx) {
				stop(errRestoreStaged)
			}
		}()
		o.recommended.Etcd.StorageConfig.Transport.ServerList = []string{etcd.Endpoint}
		if err := legacyregistry.Registerer().Register(etcd); err != nil {
			return err
		}
	}

	server, tenants, err := newServer(ctx, o, etcd)
	if err != nil {
		return err
	}
	if tenants.awaitCaches(ctx); ctx.Err() != nil {
		return whyEnded(ctx, nil)
	}
	if err := repairRestored(ctx, o, etcd, tenants.outdatable); err != nil {
		return err
	}
	tenants.start(ctx)
	if etcd != nil {
		schedule := o.snapshots
		schedule.Dir = embeddedetcd.KeptDir(o.dataDir, schedule.Dir)
		etcd.KeepSnapshots(ctx, schedule)
	}
	return whyEnded(ctx, server.PrepareRun().RunWithContext(ctx))
}

// whyEnded makes an error of an end that was not asked for, so that whatever runs the server starts it again.
func whyEnded(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, errStoreStopped) || errors.Is(cause, errRestoreStaged) {
		return cause
	}
	return err
}
