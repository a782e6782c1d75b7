package cluster

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/test/registry"
)

// The charts that every cluster's registry holds, from test/charts, and the two versions of each.
const (
	SampleChart      = "sample"
	AwkwardChart     = "awkward"
	SampleVersion    = "1.0.0"
	SampleNewVersion = "1.1.0"
)

// ChartRegistry returns the oci:// prefix of the cluster's registry, which speaks plain HTTP.
func (c *Cluster) ChartRegistry() string { return "oci://" + c.Addr(registryPort) + "/charts" }

// ChartDir returns the directory of a chart in test/charts.
func (c *Cluster) ChartDir(name string) string {
	return filepath.Join(c.Tools.Root, "test", "charts", name)
}

func (c *Cluster) startRegistry(ctx context.Context) error {
	c.Say("Starting the chart registry")
	log, err := os.OpenFile(c.Processes.LogPath("registry"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	c.closeOnStop(log)
	handler, err := registry.New(c.Path("data", "registry"), log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Addr(registryPort))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	c.closeOnStop(server)
	go func() { _, _ = fmt.Fprintln(log, server.Serve(listener)) }()

	for _, name := range []string{SampleChart, AwkwardChart} {
		for _, version := range []string{SampleVersion, SampleNewVersion} {
			if err := c.pushChart(ctx, name, version); err != nil {
				return err
			}
		}
	}
	return nil
}

// pushChart pushes a version once: packaging it again could change its
// digest, and Flux would upgrade every release of it.
func (c *Cluster) pushChart(ctx context.Context, name, version string) error {
	_, _, err := c.HelmCommand("show", "chart", "--plain-http", "--version", version, c.ChartRegistry()+"/"+name).Output(ctx)
	if err == nil {
		return nil
	}
	archive, err := c.PackageChart(ctx, c.ChartDir(name), version, c.Path("data", "charts"))
	if err != nil {
		return err
	}
	_, _, err = c.HelmCommand("push", "--plain-http", archive, c.ChartRegistry()).Output(ctx)
	return err
}

// PackageChart packages a chart at a version into destination, and returns the
// archive's path. The chart's directory must bear its name.
func (c *Cluster) PackageChart(ctx context.Context, dir, version, destination string) (string, error) {
	_, _, err := c.HelmCommand("package", dir, "--version", version, "--app-version", version, "--destination", destination).Output(ctx)
	return filepath.Join(destination, filepath.Base(dir)+"-"+version+".tgz"), err
}
