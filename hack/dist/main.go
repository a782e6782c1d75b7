// The dist command builds a release. The same source and Go version give the same bytes.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

func main() {
	var given flags
	flag.StringVar(&given.dir, "dir", "", "The folder to write to (default dist).")
	flag.StringVar(&given.version, "version", "", "The release, such as v1.2.3, or a commit's hash.")
	flag.StringVar(&given.platforms, "platforms", "", "OS/ARCH pairs, with commas (default "+allPlatforms+").")
	flag.StringVar(&given.image, "image", "", "The image's repository (default "+defaultImage+").")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, given)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, given flags) (err error) {
	r, err := newRelease(given)
	if err != nil {
		return err
	}
	cache, err := tools.Open(os.Stderr)
	if err != nil {
		return err
	}
	helm, err := cache.Find(ctx, tools.Helm())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	r.root = cache.Root
	// Files take their places only once all are made.
	if r.stage, err = os.MkdirTemp(r.dir, ".stage-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.stage)) }()
	for _, step := range []func() error{
		r.writeChart,
		func() error { return r.writeManifests(ctx, helm) },
		func() error { return r.buildServers(ctx) },
		r.writeImage,
		func() error { return r.buildPlugins(ctx) },
		r.writeKrewManifest,
		r.writeChecksums,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, name := range r.files {
		if err := os.Rename(r.staged(name), filepath.Join(r.dir, name)); err != nil {
			return err
		}
		fmt.Println(filepath.Join(r.dir, name))
	}
	return nil
}

func (r *release) checksum(name string) (string, error) {
	content, err := os.ReadFile(r.staged(name))
	return fmt.Sprintf("%x", sha256.Sum256(content)), err
}

func (r *release) writeChecksums() error {
	var list strings.Builder
	for _, name := range slices.Sorted(slices.Values(r.files)) {
		sum, err := r.checksum(name)
		if err != nil {
			return err
		}
		list.WriteString(sum + "  " + name + "\n")
	}
	return r.write("checksums.txt", []byte(list.String()))
}
