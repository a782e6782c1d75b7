package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var start = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func volumeWith(t *testing.T, name, content string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Backups a, b, c and d are taken twelve hours apart: two on each of two days.
func TestRestoreChoosesAmongRetainedSnapshots(t *testing.T) {
	all := retain{Last: "9"}
	for _, tc := range []struct {
		name    string
		policy  retain
		options restic
		want    string
	}{
		{name: "newest", policy: all, want: "d"},
		{name: "previous", policy: all, options: restic{Previous: 2}, want: "b"},
		{name: "as of", policy: all, options: restic{RestoreAsOf: &metav1.Time{Time: start.Add(24 * time.Hour)}, Previous: 1}, want: "b"},
		{name: "as of before the first", policy: all, options: restic{RestoreAsOf: &metav1.Time{Time: start.Add(-time.Second)}}},
		{name: "no policy keeps only the newest", options: restic{Previous: 1}},
		{name: "daily keeps each day's newest", policy: retain{Daily: 2}, options: restic{Previous: 1}, want: "b"},
		{name: "within keeps recent ones", policy: retain{Within: "1d1h"}, options: restic{Previous: 2}, want: "b"},
		{name: "within drops older ones", policy: retain{Within: "1d1h"}, options: restic{Previous: 3}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			repo := newRepository(t.TempDir(), "s3:bucket", "secret")
			for i, content := range []string{"a", "b", "c", "d"} {
				if _, err := repo.backUp(volumeWith(t, "file", content), tc.policy, start.Add(time.Duration(i)*12*time.Hour)); err != nil {
					t.Fatal(err)
				}
			}
			dir := t.TempDir()
			logs, err := repo.restore(dir, &tc.options)
			if err != nil {
				t.Fatal(err)
			}
			got, _ := os.ReadFile(filepath.Join(dir, "file"))
			if string(got) != tc.want || strings.Contains(logs, "No eligible snapshots found") != (tc.want == "") {
				t.Errorf("restored %q with log %q, want %q", got, logs, tc.want)
			}
		})
	}
}

func TestEmptyVolumeSucceedsWithoutASnapshot(t *testing.T) {
	repo := newRepository(t.TempDir(), "s3:bucket", "secret")
	logs, err := repo.backUp(t.TempDir(), retain{}, start)
	if err != nil || !strings.Contains(logs, "Directory is empty") {
		t.Fatalf("got log %q and error %v", logs, err)
	}
	if times, err := repo.open(); err != nil || len(times) != 0 {
		t.Errorf("got snapshots %v and error %v", times, err)
	}
}

func TestRestoreLeavesExtraFilesUnlessAsked(t *testing.T) {
	repo := newRepository(t.TempDir(), "s3:bucket", "secret")
	if _, err := repo.backUp(volumeWith(t, "file", "a"), retain{}, start); err != nil {
		t.Fatal(err)
	}
	for _, deletion := range []bool{false, true} {
		dir := volumeWith(t, "extra", "b")
		if _, err := repo.restore(dir, &restic{EnableFileDeletion: deletion}); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Join(dir, "extra")); (err != nil) != deletion {
			t.Errorf("enableFileDeletion %v: looking for the extra file gave %v", deletion, err)
		}
	}
}

func TestWrongPasswordIsRefused(t *testing.T) {
	root := t.TempDir()
	if _, err := newRepository(root, "s3:bucket", "secret").open(); err != nil {
		t.Fatal(err)
	}
	if _, err := newRepository(root, "s3:bucket", "other").open(); err == nil {
		t.Error("another password opened the repository")
	}
}
