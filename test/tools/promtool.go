package tools

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// Promtool returns Prometheus' promtool: the one on PATH, else Debian's. The package is
// unpacked and not installed, which would start a server. conda-forge's lacks the program.
func (c *Cache) Promtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	dir, err := c.Entry(ctx, "debian-promtool-"+runtime.GOARCH, func(dir string) error {
		var errs []error
		// Later releases of Debian give it a package of its own.
		for _, name := range []string{"promtool", "prometheus"} {
			_, _, err := process.Command{Path: "apt-get", Args: []string{"download", name}, Dir: dir}.Output(ctx)
			if packages, _ := filepath.Glob(filepath.Join(dir, "*.deb")); err == nil && len(packages) == 1 {
				_, _, err = process.Command{Path: "dpkg-deb", Args: []string{"--extract", packages[0], dir}}.Output(ctx)
				return err
			}
			errs = append(errs, err)
		}
		return fmt.Errorf("put promtool on PATH, or on Debian run apt-get update: %w", errors.Join(errs...))
	})
	return filepath.Join(dir, "usr", "bin", "promtool"), err
}
