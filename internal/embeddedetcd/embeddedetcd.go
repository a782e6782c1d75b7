// Package embeddedetcd runs a single-member etcd inside the server. It opens no TCP port.
package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
)

const (
	// A socket's path holds 108 bytes on Linux, and fewer elsewhere.
	maxSocketPath = 100
	// Quiet watches need this to keep up with the store's revision.
	progressInterval = 5 * time.Second
)

// plainPath is what can stand in an endpoint's URL without escapes.
var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// Server is a running etcd.
type Server struct {
	// Endpoint is the URL of a socket that only this user can reach.
	Endpoint string

	etcd      *embed.Etcd
	lock      *fileutil.LockedFile
	socketDir string
}

// Start opens the store in dir, or creates it, and returns once it serves.
func Start(ctx context.Context, dir string) (_ *Server, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	server := &Server{}
	defer func() {
		if err != nil {
			err = errors.Join(err, server.Close())
		}
	}()
	if server.lock, err = lock(dir); err != nil {
		return nil, err
	}
	if err := checkWhole(dir); err != nil {
		return nil, err
	}
	if server.socketDir, err = socketDir(dir); err != nil {
		return nil, err
	}
	endpoint := url.URL{Scheme: "unix", Path: filepath.Join(server.socketDir, "etcd.sock")}
	server.Endpoint = endpoint.String()
	if server.etcd, err = embed.StartEtcd(config(dir, endpoint)); err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	select {
	case <-server.etcd.Server.ReadyNotify():
		return server, markCreated(dir)
	case <-server.Stopped():
		return nil, fmt.Errorf("the store in %s stopped while it started; its log lines say why", dir)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func config(dir string, endpoint url.URL) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, storeDir)
	cfg.ListenPeerUrls = nil
	cfg.ListenClientUrls = []url.URL{endpoint}
	cfg.AdvertiseClientUrls = []url.URL{endpoint}
	cfg.EnableGRPCGateway = false
	cfg.WatchProgressNotifyInterval = progressInterval
	// etcd's warnings are about clusters and TCP, and would mislead here.
	cfg.LogLevel = "error"
	return cfg
}

func socketDir(dir string) (string, error) {
	beside := filepath.Join(dir, "run")
	if len(beside)+len("/etcd.sock") > maxSocketPath || !plainPath.MatchString(beside) {
		return os.MkdirTemp("", "vworkspace-etcd-")
	}
	if err := os.RemoveAll(beside); err != nil {
		return "", err
	}
	return beside, os.Mkdir(beside, 0o700)
}

// Stopped is closed when etcd has stopped.
func (s *Server) Stopped() <-chan struct{} {
	return s.etcd.Server.StopNotify()
}

// Close stops etcd, and frees its folder for another process.
func (s *Server) Close() error {
	if s.etcd != nil {
		s.etcd.Close()
	}
	err := os.RemoveAll(s.socketDir)
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
