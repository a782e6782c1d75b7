package embeddedetcd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func start(t *testing.T, dir string) *Server {
	t.Helper()
	server, err := Start(t.Context(), dir, DefaultQuota)
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func TestListensOnlyOnAPrivateSocket(t *testing.T) {
	for _, name := range []string{"plain", "with space%", strings.Repeat("long", 30)} {
		server := start(t, filepath.Join(t.TempDir(), name))
		if peers, clients := server.etcd.Peers, server.etcd.Clients; len(peers) != 0 || len(clients) != 1 || clients[0].Addr().Network() != "unix" {
			t.Errorf("listeners: %v and %v", peers, clients)
		}
		if info, err := os.Stat(server.socketDir); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("the socket's folder: %v, %v", info, err)
		}
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestRefusesAFolderInUseOrDamaged(t *testing.T) {
	for _, lost := range []string{"etcd", "etcd/member/wal", "etcd/member/snap/db"} {
		dir := t.TempDir()
		server := start(t, dir)
		if _, err := Start(t.Context(), dir, DefaultQuota); !strings.Contains(fmt.Sprint(err), "another server") {
			t.Errorf("a second server: %v", err)
		}
		if err := errors.Join(server.Close(), os.RemoveAll(filepath.Join(dir, lost))); err != nil {
			t.Fatal(err)
		}
		if _, err := Start(t.Context(), dir, DefaultQuota); !strings.Contains(fmt.Sprint(err), "damaged") {
			t.Errorf("without %s: %v", lost, err)
		}
	}
}
