// Package registry is an OCI registry whose content survives a restart.
package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"
)

const maxManifestSize = 4 << 20

// change is a request that put or deleted a manifest.
type change struct {
	Method, Path, ContentType string
	Body                      []byte
}

// journaled adds lasting manifests to the library's registry, which keeps only blobs on disk.
type journaled struct {
	next http.Handler
	file string

	mu      sync.Mutex
	changes []change
}

// New returns a registry that keeps its content in dir, and logs requests to logs.
func New(dir string, logs io.Writer) (http.Handler, error) {
	blobs := filepath.Join(dir, "blobs")
	if err := os.MkdirAll(blobs, 0o700); err != nil {
		return nil, err
	}
	j := &journaled{
		next: registry.New(
			registry.WithBlobHandler(registry.NewDiskBlobHandler(blobs)),
			registry.Logger(log.New(logs, "", log.LstdFlags)),
		),
		file: filepath.Join(dir, "manifests.json"),
	}
	saved, err := os.ReadFile(j.file)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if err == nil {
		err = json.Unmarshal(saved, &j.changes)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", j.file, err)
	}
	for _, c := range j.changes {
		if response := j.apply(c); response.Code >= http.StatusBadRequest {
			return nil, fmt.Errorf("restoring %s from %s: %s", c.Path, j.file, response.Body)
		}
	}
	return j, nil
}

func (j *journaled) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	writes := r.Method == http.MethodPut || r.Method == http.MethodDelete
	if !writes || path.Base(path.Dir(r.URL.Path)) != "manifests" {
		j.next.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxManifestSize))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response, err := j.record(change{r.Method, r.URL.EscapedPath(), r.Header.Get("Content-Type"), body})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	for name, values := range response.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(response.Code)
	_, _ = response.Body.WriteTo(w) // Nobody is left to tell if this fails.
}

// record applies a change and, if it is accepted, saves it before the client hears so.
func (j *journaled) record(c change) (*httptest.ResponseRecorder, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	response := j.apply(c)
	if response.Code >= http.StatusBadRequest {
		return response, nil
	}
	j.changes = append(j.changes, c)
	content, err := json.Marshal(j.changes)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(j.file+".new", content, 0o600); err != nil {
		return nil, err
	}
	return response, os.Rename(j.file+".new", j.file)
}

func (j *journaled) apply(c change) *httptest.ResponseRecorder {
	request := httptest.NewRequest(c.Method, c.Path, bytes.NewReader(c.Body))
	request.Header.Set("Content-Type", c.ContentType)
	response := httptest.NewRecorder()
	j.next.ServeHTTP(response, request)
	return response
}
