package tools

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Find returns the path of a released program: the one on PATH if it is recent
// enough, else conda-forge's where there is an installer for that, else the
// official download.
func (c *Cache) Find(ctx context.Context, release Release) (string, error) {
	if path, err := exec.LookPath(release.name); err == nil {
		err := checkVersion(ctx, path, release)
		if err == nil {
			return path, nil
		}
		c.say("Not using %s: %v", path, err)
	}
	for _, name := range []string{"micromamba", "conda"} {
		if installer, err := exec.LookPath(name); err == nil {
			return c.install(ctx, installer, release)
		}
	}
	dir, err := c.Entry(ctx, fmt.Sprintf("%s-%s-%s", release.name, release.version, runtime.GOARCH), func(dir string) error {
		c.say("Downloading %s", release.url)
		return c.slowly("downloading "+release.name, func() error {
			return download(ctx, release, filepath.Join(dir, release.name))
		})
	})
	return filepath.Join(dir, release.name), err
}

func checkVersion(ctx context.Context, path string, release Release) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, _, err := process.Command{Path: path, Args: release.versionArgs}.Output(ctx)
	if err != nil {
		return err
	}
	found, err := version.ParseGeneric(versionPattern.FindString(out))
	if err != nil {
		return fmt.Errorf("it reports no version in %q", out)
	}
	if found.LessThan(version.MustParseGeneric(release.oldest)) {
		return fmt.Errorf("version %s is older than %s", found, release.oldest)
	}
	return nil
}

func (c *Cache) install(ctx context.Context, installer string, release Release) (string, error) {
	key := fmt.Sprintf("conda-%s-%s-%s", release.condaPackage, release.version, runtime.GOARCH)
	dir, err := c.Entry(ctx, key, func(dir string) error {
		c.say("Installing %s %s from conda-forge", release.condaPackage, release.version)
		return c.slowly("installing "+release.condaPackage, func() error {
			_, _, err := process.Command{Path: installer, Args: []string{
				"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
				"--override-channels", "--channel", "conda-forge", release.condaPackage + "==" + release.version,
			}}.Output(ctx)
			return err
		})
	})
	return filepath.Join(dir, "env", "bin", release.name), err
}
