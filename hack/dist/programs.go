package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const plugin = "kubectl-vworkspace"

// servers are the programs of the image.
var servers = []string{"apiserver", "controller"}

func (r *release) build(ctx context.Context, program string, p platform, output string) error {
	fmt.Fprintf(os.Stderr, "Building %s for %s/%s\n", program, p.os, p.arch)
	_, _, err := process.Command{
		Path: "go",
		Args: []string{"build", "-trimpath", "-ldflags=-s -w -X " + module + "/internal/base/version.version=" + r.version, "-o", output, "./cmd/" + program},
		Dir:  r.root,
		// Whatever the builder has set, these are the release's.
		Env: []string{"GOOS=" + p.os, "GOARCH=" + p.arch, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0"},
	}.Output(ctx)
	return err
}

func (r *release) serverFile(program string, p platform) string {
	return r.fileName("vworkspace-"+program, p)
}

func (r *release) buildServers(ctx context.Context) error {
	for _, p := range r.serverPlatforms() {
		for _, program := range servers {
			name := r.serverFile(program, p)
			if err := r.build(ctx, program, p, r.staged(name)); err != nil {
				return err
			}
			r.files = append(r.files, name)
		}
	}
	return nil
}

// pluginNames returns the names of the plugin's archive, and of the program in it.
func (r *release) pluginNames(p platform) (archive, program string) {
	if p.os == "windows" {
		return r.fileName(plugin, p) + ".zip", plugin + ".exe"
	}
	return r.fileName(plugin, p) + ".tar.gz", plugin
}

func (r *release) buildPlugins(ctx context.Context) error {
	for _, p := range r.platforms {
		if err := r.build(ctx, plugin, p, r.staged(plugin)); err != nil {
			return err
		}
		if err := r.packPlugin(p); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) packPlugin(p platform) error {
	license, licenseErr := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	built, err := os.ReadFile(r.staged(plugin))
	if err := errors.Join(licenseErr, err); err != nil {
		return err
	}
	name, program := r.pluginNames(p)
	pack := tarGzipOf
	if filepath.Ext(name) == ".zip" {
		pack = zipOf
	}
	archive, err := pack([]entry{{"LICENSE", 0o644, license}, {program, 0o755, built}})
	if err != nil {
		return err
	}
	return r.write(name, archive)
}
