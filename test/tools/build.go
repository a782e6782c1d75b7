package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// Source is a main package in one of the source tree's modules.
type Source struct {
	// Name is the program's file name.
	Name string
	// Module is the module's directory, from the top of the tree.
	Module  string
	Package string
}

// The third-party programs that tool modules pin.
var (
	Etcd             = Source{"etcd", "hack/tools/etcd", "go.etcd.io/etcd/server/v3"}
	SourceController = Source{"source-controller", "hack/tools/source-controller", "github.com/fluxcd/source-controller"}
	controllerGen    = Source{"controller-gen", "hack/tools/flux-crds", "sigs.k8s.io/controller-tools/cmd/controller-gen"}
)

// Pinned returns the path of a third-party program, building it once for each
// content of its module's go.mod.
func (c *Cache) Pinned(ctx context.Context, source Source) (string, error) {
	key, err := c.moduleKey(source.Name, source.Module)
	if err != nil {
		return "", err
	}
	dir, err := c.Entry(ctx, key, func(dir string) error {
		c.say("Building %s; this happens once, and can take minutes", source.Name)
		return c.build(ctx, source, dir, compilerFlags(source.Module)...)
	})
	return filepath.Join(dir, source.Name), err
}

// Own brings one of our programs up to date in the tree's bin directory, and returns its path.
func (c *Cache) Own(ctx context.Context, source Source) (string, error) {
	dir := filepath.Join(c.Root, "bin", "local")
	lock, err := c.lock(ctx, filepath.Join(dir, source.Name+".lock"))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	c.say("Building %s", source.Name)
	return filepath.Join(dir, source.Name), c.build(ctx, source, dir)
}

// FluxCRDs returns a directory with the CRDs of source-controller and helm-controller.
func (c *Cache) FluxCRDs(ctx context.Context) (string, error) {
	key, err := c.moduleKey("flux-crds", controllerGen.Module)
	if err != nil {
		return "", err
	}
	return c.Entry(ctx, key, func(dir string) error {
		generator, err := c.Pinned(ctx, controllerGen)
		if err != nil {
			return err
		}
		crds, _, err := c.goCommand(controllerGen.Module, generator, "crd", "output:stdout",
			"paths=github.com/fluxcd/helm-controller/api/v2",
			"paths=github.com/fluxcd/source-controller/api/v1").Output(ctx)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "crds.yaml"), []byte(crds), 0o644)
	})
}

func (c *Cache) build(ctx context.Context, source Source, dir string, flags ...string) error {
	// Without debugging data the link is much quicker; stack traces still name their lines.
	args := slices.Concat([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w"}, flags,
		[]string{"-o", filepath.Join(dir, source.Name), source.Package})
	return c.slowly("building "+source.Name, func() error {
		_, _, err := c.goCommand(source.Module, "go", args...).Output(ctx)
		return err
	})
}

// compilerFlags turns optimization off for the engines, which saves a third of their build.
// Other modules keep Go's defaults, so as to reuse the packages that the root module compiled.
func compilerFlags(module string) []string {
	if module != enginesModule {
		return nil
	}
	return []string{"-gcflags=all=-N -l -dwarf=false", "-gcflags=std="}
}

func (c *Cache) goCommand(module, path string, args ...string) process.Command {
	return process.Command{
		Path: path,
		Args: args,
		Dir:  filepath.Join(c.Root, module),
		// Collecting garbage less often speeds the compiler up.
		Env: []string{"CGO_ENABLED=0", "GOWORK=off", "GOGC=400", "GOMEMLIMIT=2GiB"},
	}
}

func (c *Cache) moduleKey(name, module string) (string, error) {
	pins, err := os.ReadFile(filepath.Join(c.Root, module, "go.mod"))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s-%.6x-%s", name, sha256.Sum256(pins), runtime.GOARCH), nil
}
