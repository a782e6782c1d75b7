package embeddedetcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestSnapshotsAreTakenAndPruned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serving(t, dir, func(server *Server, _ *clientv3.Client) {
		midnight := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		clock, room := clocktesting.NewFakePassiveClock(midnight), int64(math.MaxInt32)
		k := &keeper{Schedule: Schedule{KeptDir(dir, ""), time.Hour, 3}, server: server, clock: clock}
		// Each snapshot counts as large as the store.
		size, _, _ := server.sizes()
		k.free = func() int64 {
			kept, err := ListKept(k.Dir)
			check(t, err)
			return room - int64(len(kept))*size
		}
		at := func(minutes time.Duration, want, wantErr string) {
			t.Helper()
			clock.SetTime(midnight.Add(minutes * time.Minute))
			if err := k.look(t.Context()); (err == nil) != (wantErr == "") || !strings.Contains(fmt.Sprint(err), wantErr) {
				t.Errorf("at minute %d: got %v, want %q", minutes, err, wantErr)
			}
			kept, err := ListKept(k.Dir)
			check(t, err)
			var got []string
			for _, snapshot := range kept {
				got = append(got, snapshot.TakenAt.Format("15:04"))
				check(t, CopyKept(k.Dir, snapshot.Name, io.Discard))
			}
			if state := server.keeping.Load(); strings.Join(got, " ") != want || state.newest != kept[len(kept)-1].TakenAt.Unix() {
				t.Errorf("at minute %d: kept %q with %+v, want %q", minutes, got, state, want)
			}
		}
		at(0, "00:00", "")
		others, partial := filepath.Join(k.Dir, "mine.snapshot"), filepath.Join(k.Dir, partialPrefix+"1")
		check(t, errors.Join(os.WriteFile(others, nil, 0o600), os.WriteFile(partial, nil, 0o600)))
		at(59, "00:00", "")
		at(60, "00:00 01:00", "")
		at(120, "00:00 01:00 02:00", "")
		at(180, "01:00 02:00 03:00", "")
		// The store gets its room back at once, and not only when the next is due.
		room = k.headroom() + 2*size
		at(190, "02:00 03:00", "")
		at(240, "03:00 04:00", "")
		room = k.headroom() + size
		at(300, "04:00", "enlarge the volume")
		if _, err := os.Stat(others); err != nil {
			t.Errorf("someone else's file: %v", err)
		}
		if _, err := os.Stat(partial); err == nil {
			t.Error("a half-written snapshot stays")
		}
		if _, err := OpenKept(k.Dir, "../"+lockFile); err == nil {
			t.Error("a file outside the folder opens as a kept snapshot")
		}
	})
}

func TestStageBesideARunningServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var saved bytes.Buffer
	var seen int64
	serving(t, dir, func(server *Server, client *clientv3.Client) {
		set(t, client, "saved")
		check(t, Save(t.Context(), dir, &saved))
		if err := Stage(dir, bytes.NewReader(saved.Bytes()[:saved.Len()/2])); !errors.Is(err, errDamaged) {
			t.Errorf("an interrupted upload gave %v", err)
		}
		cramped := &sparingReader{in: bytes.NewReader(saved.Bytes()), free: func() int64 { return restoreRoom + int64(saved.Len()) - 1 }}
		if err := build(dir, stagingDir, cramped); !strings.Contains(fmt.Sprint(err), "lacks room") {
			t.Errorf("a volume without room gave %v", err)
		}
		for _, left := range []string{readyDir, stagingDir} {
			if _, err := os.Stat(filepath.Join(dir, left)); err == nil {
				t.Errorf("a failure has left %s", left)
			}
		}
		check(t, Stage(dir, bytes.NewReader(saved.Bytes())))
		seen = set(t, client, "later")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if !server.AwaitStaged(ctx) {
			t.Error("the server doesn't notice")
		}
	})
	for range 2 {
		serving(t, dir, func(server *Server, client *clientv3.Client) {
			wantStore(t, client, "saved", seen)
			seen = set(t, client, "again")
			if server.AfterRestore(func() error { return io.EOF }) == nil {
				t.Error("the store doesn't know that it was restored")
			}
		})
		// Without a server, too.
		check(t, Stage(dir, bytes.NewReader(saved.Bytes())))
	}
}
