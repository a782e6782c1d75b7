// Package externaletcd tells whether an etcd that isn't ours to run has been restored from a snapshot.
package externaletcd

import (
	"context"
	"fmt"
	"path"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

// leap is half of the --bump-revision that etcd's manual gives. Writes raise the revision
// one at a time, so only a restore leaves it this far above every key of ours.
const leap = 500_000_000

// AfterRestore calls repair at each start on a restored etcd, until it has succeeded once.
// It passes a revision that is above those of the restored objects, and of no others.
func AfterRestore(ctx context.Context, config storagebackend.Config, repair func(revision uint64) error) error {
	client, err := connect(config.Transport)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	// The repair's first write closes the gap, so this key remembers it, for other replicas too.
	prefix := path.Join("/", config.Prefix) + "/"
	mark := prefix + "restored"
	if leapt, err := hasLeapt(ctx, client, prefix); err != nil {
		return fmt.Errorf("asking etcd whether it has been restored: %w", err)
	} else if leapt {
		if _, err := client.Put(ctx, mark, ""); err != nil {
			return fmt.Errorf("noting that etcd has been restored: %w", err)
		}
	}
	marked, err := client.Get(ctx, mark)
	if err != nil || len(marked.Kvs) == 0 {
		return err
	}
	// Another replica may have been serving for a moment.
	if err := repair(uint64(max(marked.Kvs[0].CreateRevision-leap/2, 0))); err != nil {
		return err
	}
	_, err = client.Delete(ctx, mark)
	return err
}

func hasLeapt(ctx context.Context, client *clientv3.Client, prefix string) (bool, error) {
	all, err := client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil || all.Count == 0 || all.Header.Revision <= leap {
		return false, err
	}
	recent, err := client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1),
		clientv3.WithMinModRev(all.Header.Revision-leap))
	return err == nil && len(recent.Kvs) == 0, err
}

func connect(to storagebackend.TransportConfig) (_ *clientv3.Client, err error) {
	config := clientv3.Config{Endpoints: to.ServerList, Logger: zap.NewNop()}
	if to.CertFile != "" || to.KeyFile != "" || to.TrustedCAFile != "" {
		files := transport.TLSInfo{CertFile: to.CertFile, KeyFile: to.KeyFile, TrustedCAFile: to.TrustedCAFile}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}
