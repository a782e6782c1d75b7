package externaletcd

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/embeddedetcd"
)

func TestTellsARestoredEtcd(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, config := t.TempDir(), storagebackend.Config{Prefix: "/registry/ours"}
	var server *embeddedetcd.Server
	start := func() {
		var err error
		server, err = embeddedetcd.Start(t.Context(), dir, embeddedetcd.DefaultQuota)
		must(err)
		config.Transport.ServerList = []string{server.Endpoint}
	}
	write := func() uint64 {
		client, err := connect(config.Transport)
		must(err)
		response, err := client.Put(t.Context(), "/registry/ours/object", "")
		must(errors.Join(err, client.Close()))
		return uint64(response.Header.Revision)
	}
	never := func(uint64) error { return errors.New("taken for restored") }

	start()
	must(AfterRestore(t.Context(), config, never))
	stored := write()
	must(AfterRestore(t.Context(), config, never))
	saved := filepath.Join(t.TempDir(), "snapshot")
	must(embeddedetcd.WriteFile(saved, func(out io.Writer) error { return embeddedetcd.Save(t.Context(), dir, out) }))
	must(errors.Join(server.Close(), os.RemoveAll(filepath.Join(dir, "etcd"))))

	// This is what etcdutl snapshot restore --bump-revision 1000000000 --mark-compacted does.
	defaults := embed.NewConfig()
	must(snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: saved, OutputDataDir: filepath.Join(dir, "etcd"), Name: defaults.Name,
		PeerURLs:       []string{embed.DefaultInitialAdvertisePeerURLs},
		InitialCluster: defaults.InitialCluster, InitialClusterToken: defaults.InitialClusterToken,
		RevisionBump: 1_000_000_000, MarkCompacted: true,
	}))
	start()
	defer func() { must(server.Close()) }()
	calls := 0
	// A repair that fails after its first write is made again.
	for _, result := range []error{errors.New("cut off"), nil} {
		err := AfterRestore(t.Context(), config, func(revision uint64) error {
			if calls++; revision <= stored || revision > write() {
				t.Errorf("revision %d doesn't part restored objects from later ones", revision)
			}
			return result
		})
		if !errors.Is(err, result) {
			t.Errorf("got %v, want %v", err, result)
		}
	}
	if must(AfterRestore(t.Context(), config, never)); calls != 2 {
		t.Errorf("repaired %d times, want 2", calls)
	}
}
