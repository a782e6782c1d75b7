package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-containerregistry/pkg/name"
)

const (
	module       = "github.com/vworkspace-io/vworkspace-apiserver"
	defaultImage = "ghcr.io/vworkspace-io/vworkspace-apiserver"
	allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64"
)

// commit is what git describe prints before the first tag.
var commit = regexp.MustCompile(`^[0-9a-f]{7,40}(-dirty)?$`)

type flags struct {
	dir, version, platforms, image string
}

type platform struct {
	os, arch string
}

// release is what is being built.
type release struct {
	// version starts with a v.
	version   string
	image     string
	platforms []platform

	root, dir, stage string
	// files names the finished files in stage.
	files []string
}

func newRelease(given flags) (*release, error) {
	r := &release{image: cmp.Or(given.image, defaultImage)}
	version := cmp.Or(given.version, "0.0.0-dev")
	if commit.MatchString(version) {
		version = "0.0.0-g" + version
	}
	parsed, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	// It also serves as an image's tag and as a label's value.
	if err != nil || parsed.Metadata() != "" || len(version) > 62 {
		return nil, fmt.Errorf("VERSION must look like v1.2.3 or v1.2.3-rc.1, not %q", given.version)
	}
	r.version = "v" + parsed.String()
	if _, err := name.NewRepository(r.image, name.StrictValidation); err != nil {
		return nil, fmt.Errorf("IMAGE must be a registry and a repository, without a tag: %w", err)
	}
	known, wanted := strings.Split(allPlatforms, ","), strings.Split(cmp.Or(given.platforms, allPlatforms), ",")
	slices.Sort(wanted)
	for _, pair := range slices.Compact(wanted) {
		if !slices.Contains(known, pair) {
			return nil, fmt.Errorf("PLATFORMS holds %q: choose from %s", pair, allPlatforms)
		}
		system, arch, _ := strings.Cut(pair, "/")
		r.platforms = append(r.platforms, platform{system, arch})
	}
	r.dir, err = filepath.Abs(cmp.Or(given.dir, "dist"))
	return r, err
}

// serverPlatforms returns those that the server and the controller are built for.
func (r *release) serverPlatforms() []platform {
	return slices.DeleteFunc(slices.Clone(r.platforms), func(p platform) bool { return p.os != "linux" })
}

func (r *release) fileName(program string, p platform) string {
	return strings.Join([]string{program, r.version, p.os, p.arch}, "_")
}

func (r *release) staged(name string) string { return filepath.Join(r.stage, name) }

func (r *release) write(name string, content []byte) error {
	r.files = append(r.files, name)
	return os.WriteFile(r.staged(name), content, 0o644)
}
