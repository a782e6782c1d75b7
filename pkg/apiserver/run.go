package apiserver

import (
	"context"
	"errors"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

// Run serves until the context ends, and then drains the requests in flight.
func Run(ctx context.Context, o *Options) (err error) {
	if err := o.validate(); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	errStoreStopped := errors.New("the embedded etcd has stopped; its log lines say why")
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
		o.recommended.Etcd.StorageConfig.Transport.ServerList = []string{etcd.Endpoint}
		if err := legacyregistry.Registerer().Register(etcd); err != nil {
			return err
		}
	}

	server, stores, err := newServer(ctx, o, etcd)
	if err != nil {
		return err
	}
	if etcd != nil {
		if err := etcd.AfterRestore(func() error { return failUnfinished(ctx, stores.Operations) }); err != nil {
			return err
		}
	}
	err = server.PrepareRun().RunWithContext(ctx)
	if cause := context.Cause(ctx); errors.Is(cause, errStoreStopped) {
		return cause
	}
	return err
}
