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
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// DefaultQuota is the size at which a store refuses writes, unless it is given another.
const DefaultQuota = 2 << 30

const (
	// A socket's path holds 108 bytes on Linux, and fewer elsewhere.
	maxSocketPath = 100
	// Quiet watches need this to keep up with the store's revision.
	progressInterval = 5 * time.Second
)

// plainPath is what can stand in an endpoint's URL without escapes.
var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// Server is a running etcd. It is also the collector of the store's metrics.
type Server struct {
	// Endpoint is the URL of a socket that only this user can reach.
	Endpoint string

	dir       string
	etcd      *embed.Etcd
	lock      *fileutil.LockedFile
	socketDir string
	logLevel  zap.AtomicLevel
	// stopUpkeep returns once the upkeep has ended.
	stopUpkeep func()
	// stopSnapshots and keeping are nil unless snapshots are kept.
	stopSnapshots func()
	keeping       atomic.Pointer[keeping]
}

// Start opens the store in dir, or creates it, and returns once it serves. It keeps the store tidy until Close.
func Start(ctx context.Context, dir string, quota int64) (_ *Server, err error) {
	server := &Server{}
	defer func() {
		if err != nil {
			err = errors.Join(err, server.Close())
		}
	}()
	if server.lock, err = lock(dir); err != nil {
		return nil, err
	}
	if err := errors.Join(keepReserve(dir), finishRestore(dir)); err != nil {
		return nil, err
	}
	if err := checkWhole(dir); err != nil {
		return nil, err
	}
	if !fileutil.Exist(filepath.Join(dir, storeDir)) {
		if err := create(ctx, dir); err != nil {
			return nil, fmt.Errorf("creating a store in %s: %w", dir, err)
		}
	}
	if err := server.open(ctx, dir, quota); err != nil {
		return nil, err
	}
	server.startUpkeep(ctx)
	return server, markCreated(dir)
}

// open starts etcd on a folder that no other process uses. The caller closes the server, whatever is returned.
func (s *Server) open(ctx context.Context, dir string, quota int64) (err error) {
	if s.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if s.socketDir, err = socketDir(s.dir); err != nil {
		return err
	}
	endpoint := url.URL{Scheme: "unix", Path: filepath.Join(s.socketDir, "etcd.sock")}
	s.Endpoint = endpoint.String()
	// Its warnings at the start are advice for clusters that listen on a network.
	s.logLevel = zap.NewAtomicLevelAt(zap.ErrorLevel)
	if s.etcd, err = embed.StartEtcd(s.config(endpoint, quota)); err != nil {
		return fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		s.logLevel.SetLevel(zap.WarnLevel)
		return os.WriteFile(filepath.Join(dir, endpointFile), []byte(s.Endpoint), 0o600)
	case <-s.Stopped():
		return fmt.Errorf("the store in %s stopped while it started; its log lines say why", dir)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) config(endpoint url.URL, quota int64) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(s.dir, storeDir)
	cfg.ListenPeerUrls = nil
	cfg.ListenClientUrls = []url.URL{endpoint}
	cfg.AdvertiseClientUrls = []url.URL{endpoint}
	cfg.EnableGRPCGateway = false
	cfg.WatchProgressNotifyInterval = progressInterval
	cfg.QuotaBackendBytes = quota
	// By default the last 5,000 writes stay in memory for followers, of which there are none.
	cfg.SnapshotCatchUpEntries = 1
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger(s.logLevel))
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
	if s.stopSnapshots != nil {
		s.stopSnapshots()
	}
	if s.stopUpkeep != nil {
		s.stopUpkeep()
	}
	if s.etcd != nil {
		// etcd reports the closing of its own listeners as errors.
		s.logLevel.SetLevel(zap.PanicLevel)
		s.etcd.Close()
	}
	err := os.RemoveAll(s.socketDir)
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
