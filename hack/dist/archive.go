package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// epoch is the time of everything in a release. A zip file can't hold 1970.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// entry is a file in an archive, or a folder if its name ends in a slash.
type entry struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// readTree returns the files under dir, following symbolic links, in order and with prefix before their names.
func readTree(dir, prefix string) ([]entry, error) {
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, child := range children {
		source, name := filepath.Join(dir, child.Name()), path.Join(prefix, child.Name())
		info, err := os.Stat(source)
		if err != nil {
			return nil, err
		}
		found := []entry{{name: name, mode: 0o644}}
		if info.IsDir() {
			found, err = readTree(source, name)
		} else {
			found[0].content, err = os.ReadFile(source)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

func tarOf(entries []entry) ([]byte, error) {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		if err := archive.WriteHeader(&tar.Header{Name: e.name, Mode: int64(e.mode), Size: int64(len(e.content)), ModTime: epoch}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

func tarGzipOf(entries []entry) ([]byte, error) {
	plain, err := tarOf(entries)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out)
	_, err = compressor.Write(plain)
	err = errors.Join(err, compressor.Close())
	return out.Bytes(), err
}

func zipOf(entries []entry) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(e.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := file.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
