package embeddedetcd

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const testQuota = 8 << 20

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saveFile(t *testing.T, dir, path string) error {
	return WriteFile(path, func(out io.Writer) error { return Save(t.Context(), dir, out) })
}

// serving runs use against the store in dir. Upkeep is left to the test.
func serving(t *testing.T, dir string, use func(*Server, *clientv3.Client)) {
	t.Helper()
	server, err := Start(t.Context(), dir, testQuota)
	check(t, err)
	defer func() { check(t, server.Close()) }()
	server.stopUpkeep()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Endpoint}, Logger: zap.NewNop()})
	check(t, err)
	defer func() { _ = client.Close() }()
	use(server, client)
}

func set(t *testing.T, client *clientv3.Client, value string) int64 {
	t.Helper()
	response, err := client.Put(t.Context(), "key", value)
	check(t, err)
	return response.Header.Revision
}

// wantStore checks the value, and that a watch from an earlier store's revision is told to relist.
func wantStore(t *testing.T, client *clientv3.Client, value string, seen int64) {
	t.Helper()
	response, err := client.Get(t.Context(), "key")
	check(t, err)
	got := ""
	if len(response.Kvs) > 0 {
		got = string(response.Kvs[0].Value)
	}
	if got != value || response.Header.Revision <= seen {
		t.Fatalf("got %q at revision %d, want %q above %d", got, response.Header.Revision, value, seen)
	}
	if err := new(<-client.Watch(t.Context(), "key", clientv3.WithRev(seen+1))).Err(); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("a watch from revision %d got %v", seen, err)
	}
}

func TestSaveAndRestore(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a folder")
	var saved bytes.Buffer
	var seen int64
	serving(t, dir, func(_ *Server, client *clientv3.Client) {
		set(t, client, "saved")
		check(t, Save(t.Context(), dir, &saved))
		seen = set(t, client, "later")
		if _, err := Restore(dir, bytes.NewReader(saved.Bytes())); err == nil || !strings.Contains(err.Error(), "stop it first") {
			t.Errorf("a restore under a server gave %v", err)
		}
	})

	flipped := bytes.Clone(saved.Bytes())
	flipped[len(flipped)/2] ^= 1
	for name, content := range map[string][]byte{"empty": nil, "text": []byte("hello"), "cut": saved.Bytes()[:saved.Len()-512], "flipped": flipped} {
		if _, err := Restore(dir, bytes.NewReader(content)); !errors.Is(err, errDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}

	// The second restore must get past the revisions that followed the first.
	var first string
	for range 2 {
		replaced, err := Restore(dir, bytes.NewReader(saved.Bytes()))
		check(t, err)
		if first == "" {
			first = replaced
		}
		serving(t, dir, func(server *Server, client *clientv3.Client) {
			wantStore(t, client, "saved", seen)
			seen = set(t, client, "again")
			calls := 0
			for _, result := range []error{errors.New("not yet"), nil, nil} {
				_ = server.AfterRestore(func() error { calls++; return result })
			}
			if calls != 2 {
				t.Errorf("the repair ran %d times, want until its first success", calls)
			}
		})
	}

	// The store that was replaced first is whole, and can be saved while stopped.
	file := filepath.Join(t.TempDir(), "snapshot")
	check(t, saveFile(t, first, file))
	if err := saveFile(t, first, file); err == nil {
		t.Error("a snapshot was overwritten")
	}
	content, err := os.ReadFile(file)
	check(t, err)
	// A restore that is killed between its renames is finished by the next start.
	check(t, build(dir, scratchDir, bytes.NewReader(content)))
	check(t, os.Rename(filepath.Join(dir, storeDir), filepath.Join(dir, "aside")))
	serving(t, dir, func(_ *Server, client *clientv3.Client) { wantStore(t, client, "later", seen) })

	check(t, os.RemoveAll(dir))
	serving(t, dir, func(_ *Server, client *clientv3.Client) { wantStore(t, client, "", seen) })
}

func TestSaveNeedsAStore(t *testing.T) {
	dir := t.TempDir()
	err := saveFile(t, filepath.Join(dir, "typo"), filepath.Join(dir, "snapshot"))
	if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "there is no store") || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}

func TestAFullStoreRecovers(t *testing.T) {
	t.Parallel()
	serving(t, t.TempDir(), func(server *Server, client *clientv3.Client) {
		value := strings.Repeat("x", 512<<10)
		var err error
		for err == nil {
			_, err = client.Put(t.Context(), "key", value)
		}
		if _, err := client.Put(t.Context(), "key", "small"); !errors.Is(err, rpctypes.ErrNoSpace) {
			t.Fatalf("a full store answered %v", err)
		}
		if err := server.CheckRoom(false); err == nil || !strings.Contains(err.Error(), "reached its quota of 8 MiB") {
			t.Errorf("a full store's room: %v", err)
		}
		check(t, server.upkeep(t.Context()))
		check(t, server.CheckRoom(true))
		if size, _, _ := server.sizes(); size > testQuota/4 {
			t.Errorf("the store still takes %d bytes", size)
		}
		set(t, client, "room again")
	})
}

func TestQuickCreationsLeaveRoomToDelete(t *testing.T) {
	t.Parallel()
	serving(t, t.TempDir(), func(server *Server, client *clientv3.Client) {
		for i := 0; server.CheckRoom(true) == nil; i++ {
			_, err := client.Put(t.Context(), strconv.Itoa(i), strings.Repeat("x", 64<<10))
			check(t, err)
		}
		check(t, server.CheckRoom(false))
		set(t, client, "an edit")
	})
}

func TestWorthDefragmenting(t *testing.T) {
	for _, tc := range []struct {
		size, used int64
		want       bool
	}{{60, 1, false}, {200, 50, true}, {1000, 600, false}, {1700, 1500, true}, {2000, 1990, false}} {
		if got := worthDefragmenting(tc.size, tc.used, 2048); got != tc.want {
			t.Errorf("%+v gives %v", tc, got)
		}
	}
}
