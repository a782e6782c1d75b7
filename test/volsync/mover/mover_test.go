package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var start = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

// newMover returns a mover with an empty folder, on a store in memory.
func newMover(t *testing.T) mover {
	var mutex sync.Mutex
	files := map[string][]byte{}
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		switch content, exists := files[r.URL.Path]; {
		case r.Method == http.MethodPost:
			files[r.URL.Path], _ = io.ReadAll(r.Body)
		case r.Method == http.MethodDelete:
			delete(files, r.URL.Path)
		case strings.HasSuffix(r.URL.Path, "/"):
			var listed []struct{ Name string }
			for path := range files {
				if name, isInside := strings.CutPrefix(path, r.URL.Path); isInside {
					listed = append(listed, struct{ Name string }{name})
				}
			}
			_ = json.NewEncoder(w).Encode(listed)
		case exists:
			_, _ = w.Write(content)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(store.Close)
	return mover{repository: repository{"rest:" + store.URL, "secret"}, dir: t.TempDir(), log: &strings.Builder{}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m mover) hasSaid(text string) bool {
	return strings.Contains(m.log.(*strings.Builder).String(), text)
}

// backUpFour takes snapshots a, b, c and d twelve hours apart: two on each of two days.
func backUpFour(t *testing.T, m mover) {
	for i, content := range []string{"a", "b", "c", "d"} {
		must(t, os.WriteFile(filepath.Join(m.dir, "file"), []byte(content), 0o644))
		must(t, m.backUp(start.Add(time.Duration(i)*12*time.Hour)))
	}
}

func TestRestoreChoosesAmongRetainedSnapshots(t *testing.T) {
	all := retain{Last: 9}
	for _, tc := range []struct {
		name     string
		keep     retain
		asOf     string
		previous int
		want     string
	}{
		{name: "newest", keep: all, want: "d"},
		{name: "previous", keep: all, previous: 2, want: "b"},
		{name: "as of", keep: all, asOf: "2026-03-03T11:00:00+01:00", previous: 1, want: "b"},
		{name: "as of before the first", keep: all, asOf: "2026-03-02T09:59:59Z"},
		{name: "no policy keeps only the newest", previous: 1},
		{name: "daily keeps each day's newest", keep: retain{Daily: 2}, previous: 1, want: "b"},
		{name: "within keeps recent ones", keep: retain{Within: "1d1h"}, previous: 2, want: "b"},
		{name: "within drops older ones", keep: retain{Within: "1d1h"}, previous: 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := newMover(t)
			m.keep, m.asOf, m.previous = tc.keep, tc.asOf, tc.previous
			backUpFour(t, m)
			m.dir = t.TempDir()
			must(t, m.restore())
			got, _ := os.ReadFile(filepath.Join(m.dir, "file"))
			if string(got) != tc.want || m.hasSaid("No eligible snapshots found") != (tc.want == "") {
				t.Errorf("restored %q with log %q, want %q", got, m.log, tc.want)
			}
		})
	}
}

func TestOnlyPruningFreesSpace(t *testing.T) {
	m := newMover(t)
	backUpFour(t, m)
	for _, want := range []int{4, 1} {
		if stored, err := m.list("data"); len(stored) != want {
			t.Errorf("got %d archives and error %v, want %d", len(stored), err, want)
		}
		must(t, m.prune())
	}
}

func TestEmptyVolumeSucceedsWithoutASnapshot(t *testing.T) {
	m := newMover(t)
	must(t, os.Mkdir(filepath.Join(m.dir, "lost+found"), 0o700))
	must(t, m.backUp(start))
	if times, err := m.open(); err != nil || len(times) != 0 || !m.hasSaid("Directory is empty") {
		t.Errorf("got snapshots %v, error %v and log %q", times, err, m.log)
	}
}

func TestWrongPasswordIsRefused(t *testing.T) {
	m := newMover(t)
	must(t, m.restore())
	if m.password = "other"; m.restore() == nil {
		t.Error("another password opened the repository")
	}
}
