package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"
)

// nameLayout names a snapshot's two files, and sorts by time.
const nameLayout = "20060102T150405.000000000"

// repository has restic's folders. A snapshot is an empty file in snapshots, and an archive of the same name in data.
type repository struct {
	address, password string
}

func nameOf(taken time.Time) string {
	return taken.UTC().Format(nameLayout)
}

func snapshotID(taken time.Time) string {
	sum := sha256.Sum256([]byte(nameOf(taken)))
	return fmt.Sprintf("%x", sum[:4])
}

// request calls the store, and hands its answer to read, which may be nil.
func (r repository) request(method, path string, body io.Reader, read func(io.Reader) error) error {
	base, isREST := strings.CutPrefix(r.address, "rest:")
	if !isREST {
		return errors.New("parsing repository location failed: the stand-in has only the backend rest")
	}
	request, err := http.NewRequest(method, base+"/"+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/vnd.x.restic.rest.v2")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return fs.ErrNotExist
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	case read != nil:
		return read(response.Body)
	}
	return nil
}

// list returns the times of the files in a folder, newest first.
func (r repository) list(folder string) (times []time.Time, err error) {
	var files []struct{ Name string }
	err = r.request(http.MethodGet, folder+"/", nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&files) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		// The store gives an unfinished upload another name.
		if taken, err := time.Parse(nameLayout, file.Name); err == nil {
			times = append(times, taken)
		}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	return times, nil
}

// open checks the password, or creates the repository if it is missing. It returns the times of the snapshots, newest first.
func (r repository) open() ([]time.Time, error) {
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(r.password)))
	err := r.request(http.MethodGet, "config", nil, func(body io.Reader) error {
		stored, err := io.ReadAll(body)
		if err == nil && string(stored) != key {
			return errors.New("wrong password or no key found")
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = r.request(http.MethodPost, "config", strings.NewReader(key), nil)
	}
	if err != nil {
		return nil, err
	}
	return r.list("snapshots")
}

func (r repository) save(taken time.Time, write func(archive io.Writer) error) error {
	body, archive := io.Pipe()
	go func() { _ = archive.CloseWithError(write(archive)) }()
	if err := r.request(http.MethodPost, "data/"+nameOf(taken), body, nil); err != nil {
		return err
	}
	return r.request(http.MethodPost, "snapshots/"+nameOf(taken), nil, nil)
}

func (r repository) load(taken time.Time, read func(archive io.Reader) error) error {
	return r.request(http.MethodGet, "data/"+nameOf(taken), nil, read)
}

// forget frees no space.
func (r repository) forget(taken time.Time) error {
	return r.request(http.MethodDelete, "snapshots/"+nameOf(taken), nil, nil)
}

// prune deletes the data of forgotten snapshots.
func (r repository) prune() error {
	kept, err := r.list("snapshots")
	if err != nil {
		return err
	}
	stored, err := r.list("data")
	for _, taken := range stored {
		if !slices.ContainsFunc(kept, taken.Equal) {
			err = errors.Join(err, r.request(http.MethodDelete, "data/"+nameOf(taken), nil, nil))
		}
	}
	return err
}
