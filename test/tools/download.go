package tools

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"
)

// download saves an official release as target, once it matches its published checksum.
func download(ctx context.Context, release Release, target string) error {
	sums, err := get(ctx, release.checksumURL)
	if err != nil {
		return err
	}
	want, ok := publishedSum(string(sums), path.Base(release.url))
	if !ok {
		return fmt.Errorf("%s holds no SHA-256 for %s", release.checksumURL, path.Base(release.url))
	}
	content, err := get(ctx, release.url)
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); !strings.EqualFold(got, want) {
		return fmt.Errorf("%s has SHA-256 %s, but %s was published", release.url, got, want)
	}
	if release.member != "" {
		if content, err = extract(content, release.member); err != nil {
			return fmt.Errorf("looking for %s in %s: %w", release.member, release.url, err)
		}
	}
	return os.WriteFile(target, content, 0o755)
}

// publishedSum reads a bare checksum, or the named file's line of sha256sum's output.
func publishedSum(sums, file string) (string, bool) {
	for line := range strings.Lines(sums) {
		fields := strings.Fields(line)
		if len(fields) > 0 && len(fields[0]) == 2*sha256.Size && (len(fields) == 1 || fields[1] == file) {
			return fields[0], true
		}
	}
	return "", false
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; without that site, put the program or micromamba on PATH", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func extract(archive []byte, member string) ([]byte, error) {
	if bytes.HasPrefix(archive, []byte("PK")) {
		files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		if err != nil {
			return nil, err
		}
		return fs.ReadFile(files, member)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, err
		}
		if header.Name == member {
			return io.ReadAll(files)
		}
	}
}
