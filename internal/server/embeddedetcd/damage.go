package embeddedetcd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// checkWhole refuses a store whose files are missing, cut short or overwritten, and changes
// none of them. etcd would start it empty, crash on it, or silently skip later writes.
func checkWhole(dir string) error {
	if !fileutil.Exist(filepath.Join(dir, createdFile)) && !fileutil.Exist(filepath.Join(dir, storeDir)) {
		return nil
	}
	if err := checkMember(filepath.Join(dir, storeDir, "member")); errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("opening the store in %s: %w", dir, err)
	} else if err != nil {
		return fmt.Errorf("the store in %s is damaged: %w; run \"snapshot restore\", or empty the folder to start anew", dir, err)
	}
	return nil
}

func checkMember(member string) (err error) {
	// Both libraries panic on what they can't parse, and a bad offset in a mapped file is a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its files can't be parsed: %v", cause)
		}
	}()
	applied, err := readDatabase(filepath.Join(member, "snap", "db"))
	if err != nil {
		return fmt.Errorf("its database can't be read: %w", err)
	}
	logged, err := readLog(filepath.Join(member, "wal"))
	if err != nil {
		return fmt.Errorf("its write-ahead log can't be read: %w", err)
	}
	if logged < applied {
		return fmt.Errorf("its write-ahead log ends at entry %d, and its database has entry %d", logged, applied)
	}
	return nil
}

// readDatabase visits every record, and returns the index of the last log entry that the database holds.
func readDatabase(path string) (applied uint64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if info.Size() == 0 {
		return 0, errors.New("it is empty")
	}
	database, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	err = database.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size())
		}
		meta := tx.Bucket(schema.Meta.Name())
		if meta == nil || tx.Bucket(schema.Key.Name()) == nil {
			return errors.New("it lacks a bucket")
		}
		applied = binary.BigEndian.Uint64(meta.Get(schema.MetaConsistentIndexKeyName))
		return tx.ForEach(readBucket)
	})
	return applied, err
}

func readBucket(name []byte, bucket *bbolt.Bucket) error {
	var previous []byte
	var record mvccpb.KeyValue
	return bucket.ForEach(func(key, value []byte) error {
		if bytes.Compare(previous, key) >= 0 {
			return errors.New("its keys are out of order")
		}
		if previous = key; bytes.Equal(name, schema.Key.Name()) && proto.Unmarshal(value, &record) != nil {
			return errors.New("a record can't be decoded")
		}
		return nil
	})
}

// readLog verifies the log's checksums, and returns the index of its last entry.
// It accepts a torn last record, which a crash leaves and which was never acknowledged.
func readLog(dir string) (uint64, error) {
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return 0, err
	}
	if len(snapshots) == 0 {
		return 0, errors.New("it lacks its beginning")
	}
	newest := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, newest)
	if err != nil {
		return 0, err
	}
	// Closing a log that is open for reading always reports an error.
	defer func() { _ = log.Close() }()
	_, _, entries, err := log.ReadAll()
	return newest.GetIndex() + uint64(len(entries)), err
}
