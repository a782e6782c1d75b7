package embeddedetcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	answerTimeout = 30 * time.Second
	// partialPrefix begins the name of a file that is being written.
	partialPrefix = ".snapshot-"
)

var errDamaged = errors.New("the snapshot is damaged, cut short or no snapshot: its content doesn't match the SHA-256 at its end")

// Save writes a snapshot of the store in dir, in etcd's own format, whether or not a server is using it.
func Save(ctx context.Context, dir string, out io.Writer) (err error) {
	if !fileutil.Exist(filepath.Join(dir, createdFile)) {
		return fmt.Errorf("there is no store in %s; set --data-dir as the server has it", dir)
	}
	server := &Server{}
	if server.lock, err = lock(dir); errors.Is(err, errInUse) {
		endpoint, err := os.ReadFile(filepath.Join(dir, endpointFile))
		if err != nil {
			return fmt.Errorf("finding the server, which may still be starting: %w", err)
		}
		return stream(ctx, string(endpoint), out)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	if err := errors.Join(finishRestore(dir), checkWhole(dir)); err != nil {
		return err
	}
	// After a crash the database file lacks the last writes, which only etcd can replay.
	if err := server.open(ctx, dir, DefaultQuota); err != nil {
		return err
	}
	return stream(ctx, server.Endpoint, out)
}

// WriteFile has save fill a new file, which appears only once it is whole.
func WriteFile(path string, save func(io.Writer) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	partial, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return err
	}
	if err = errors.Join(save(partial), partial.Sync(), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return syncDir(filepath.Dir(path))
}

func stream(ctx context.Context, endpoint string, out io.Writer) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	// A snapshot would wait forever for a socket that isn't there. This read also waits for the log's replay.
	brief, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if _, err := client.Get(brief, "-"); err != nil {
		return fmt.Errorf("the store doesn't answer at %s; run this in the server's container: %w", endpoint, err)
	}
	snapshot, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return err
	}
	return errors.Join(copyChecked(out, snapshot.Snapshot), snapshot.Snapshot.Close())
}

// copyChecked copies a snapshot, and fails unless its last bytes are the SHA-256 of the rest.
func copyChecked(out io.Writer, in io.Reader) error {
	sum := sha256.New()
	content := &holdBack{out: sum}
	size, err := io.Copy(io.MultiWriter(out, content), in)
	if err != nil {
		return err
	}
	if size <= sha256.Size || !bytes.Equal(sum.Sum(nil), content.tail) {
		return errDamaged
	}
	return nil
}

// holdBack passes on all but the last bytes, which are a checksum.
type holdBack struct {
	out  io.Writer
	tail []byte
}

func (h *holdBack) Write(p []byte) (int, error) {
	h.tail = append(h.tail, p...)
	pass := max(0, len(h.tail)-sha256.Size)
	_, err := h.out.Write(h.tail[:pass])
	h.tail = append(h.tail[:0], h.tail[pass:]...)
	return len(p), err
}
