package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

func (c *Cluster) installFluxCRDs(ctx context.Context, dir string) error {
	if err := c.ApplyPath(ctx, dir); err != nil {
		return err
	}
	return process.Await(ctx, "Flux's API", func(context.Context) error {
		// A group is listed as soon as one of its kinds is, and Flux's controllers exit if they miss another.
		return errors.Join(
			c.checkDiscovered("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
			c.checkDiscovered("source.toolkit.fluxcd.io/v1", "Bucket", "ExternalArtifact", "GitRepository", "HelmChart", "HelmRepository", "OCIRepository"),
		)
	})
}

func (c *Cluster) startSourceController(ctx context.Context, path string) error {
	storage := c.Path("data", SourceController)
	if err := os.MkdirAll(storage, 0o700); err != nil {
		return err
	}
	return c.runFlux(ctx, SourceController, path,
		"--storage-path="+storage,
		"--storage-addr="+c.Addr(sourceStoragePort),
		"--storage-adv-addr="+c.Addr(sourceStoragePort),
	)
}

func (c *Cluster) startHelmController(ctx context.Context, path string) error {
	if filepath.Base(path) == standInName {
		c.Say("  this is the stand-in from test/helmcontroller; put Flux's helm-controller on PATH to run that instead")
	} else {
		c.Say("  this is the real one, %s", path)
	}
	return c.runFlux(ctx, HelmController, path, "--no-cross-namespace-refs=true")
}

func (c *Cluster) runFlux(ctx context.Context, name, path string, args ...string) error {
	// Flux's own manifests bind it to cluster-admin too.
	config, err := c.UserConfig(name, "system:masters")
	if err != nil {
		return err
	}
	kubeconfig := c.ComponentKubeconfigPath(name)
	if err := WriteKubeconfig(kubeconfig, config); err != nil {
		return err
	}
	return c.run(ctx, name, process.Command{
		Path: path,
		Env:  append(c.offline(), "KUBECONFIG="+kubeconfig, "DOCKER_CONFIG="+c.Path("data", helm)),
		Args: append(args,
			"--health-addr="+c.Addr(name),
			"--metrics-addr="+c.Addr(MetricsPort(name)),
			"--concurrent=8",
			"--requeue-dependency=2s",
			"--log-level=info",
		),
	}, c.Probe("http://"+c.Addr(name)+"/readyz"))
}
