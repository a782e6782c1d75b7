package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCache(t *testing.T) *Cache {
	return &Cache{Root: t.TempDir(), dir: t.TempDir(), progress: io.Discard}
}

// published returns a release whose official site, on loopback, holds files.
func published(t *testing.T, files map[string]string) Release {
	site := fstest.MapFS{}
	for name, content := range files {
		site[name] = &fstest.MapFile{Data: []byte(content)}
	}
	server := httptest.NewServer(http.FileServerFS(site))
	t.Cleanup(server.Close)
	release := Kubernetes("kubectl")
	release.url, release.checksumURL = server.URL+"/program", server.URL+"/program.sha256"
	return release
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func tarball(t *testing.T, name, content string) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	must(t, files.AddFS(fstest.MapFS{"LICENSE": {Data: []byte("terms")}, name: {Data: []byte(content)}}))
	must(t, errors.Join(files.Close(), zipped.Close()))
	return archive.String()
}

func TestDownload(t *testing.T) {
	const program = "the program"
	archive := tarball(t, "linux/tool", program)
	tests := []struct{ name, body, checksum, member, wantErr string }{
		{name: "bare checksum", body: program, checksum: sum(program)},
		{name: "list of checksums", body: program, checksum: sum("x") + "  other\r\n" + sum(program) + "  program\r\n"},
		{name: "archive", body: archive, checksum: sum(archive) + "\n", member: "linux/tool"},
		{name: "archive without the program", body: archive, checksum: sum(archive), member: "tool", wantErr: "looking for tool"},
		{name: "altered", body: program + "!", checksum: sum(program), wantErr: "was published"},
		{name: "another file's checksum", body: program, checksum: sum(program) + "  other", wantErr: "holds no SHA-256"},
		{name: "no checksum", body: program, wantErr: "404"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Setenv("PATH", t.TempDir())
			files := map[string]string{"program": test.body}
			if test.checksum != "" {
				files["program.sha256"] = test.checksum
			}
			release := published(t, files)
			release.member = test.member
			cache := newCache(t)
			path, err := cache.Find(t.Context(), release)
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Fatalf("got error %v, want %q", err, test.wantErr)
				}
				if kept, _ := filepath.Glob(filepath.Join(cache.dir, "*", "*")); len(kept) > 0 {
					t.Errorf("a refused download left %v", kept)
				}
				return
			}
			must(t, err)
			if got, err := os.ReadFile(path); string(got) != program {
				t.Errorf("saved %q, %v", got, err)
			}
		})
	}
}

func TestFindTakesOnlyARecentProgramFromPath(t *testing.T) {
	for script, wantUsed := range map[string]bool{
		"echo Client Version: v1.34.3":            true,
		"echo Client Version: v1.35.0-eks-1":      true,
		"echo Client Version: v1.32.4-dispatcher": false,
		"echo nonsense":                           false,
		"echo v1.34.3; exit 1":                    false,
	} {
		t.Run(script, func(t *testing.T) {
			onPath := filepath.Join(t.TempDir(), "kubectl")
			must(t, os.WriteFile(onPath, []byte("#!/bin/sh\n"+script), 0o700))
			t.Setenv("PATH", filepath.Dir(onPath))
			path, err := newCache(t).Find(t.Context(), published(t, map[string]string{"program": "x", "program.sha256": sum("x")}))
			must(t, err)
			if used := path == onPath; used != wantUsed {
				t.Errorf("chose %s", path)
			}
		})
	}
}

func TestEntryIsFilledOnce(t *testing.T) {
	cache := newCache(t)
	// What a killed process left behind must not count.
	leftover := filepath.Join(cache.dir, "key", "half")
	must(t, os.MkdirAll(leftover, 0o700))
	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := cache.Entry(t.Context(), "key", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if _, statErr := os.Stat(filepath.Join(dir, "whole")); errors.Join(err, statErr) != nil {
				t.Error(err, statErr)
			}
		})
	}
	callers.Wait()
	if _, err := os.Stat(leftover); fills.Load() != 1 || err == nil {
		t.Errorf("filled %d times; the leftover gives %v", fills.Load(), err)
	}
}

func TestPinnedIsRebuiltOnlyForNewPins(t *testing.T) {
	cache := newCache(t)
	write := func(name, content string) {
		must(t, os.WriteFile(filepath.Join(cache.Root, name), []byte(content), 0o600))
	}
	source := Source{Name: "tool", Package: "."}
	write("go.mod", "module example.test/tool\n")
	write("main.go", "package main\nfunc main() {}\n")
	_, err := cache.Pinned(t.Context(), source)
	must(t, err)

	write("main.go", "package main\nbroken")
	_, err = cache.Pinned(t.Context(), source)
	must(t, err)

	write("go.mod", "module example.test/tool // changed\n")
	if _, err = cache.Pinned(t.Context(), source); err == nil || !strings.Contains(err.Error(), "main.go:2") {
		t.Errorf("got %v, want the compiler's complaint", err)
	}
}
