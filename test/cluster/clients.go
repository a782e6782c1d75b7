package cluster

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const (
	kubectl = "kubectl"
	helm    = "helm"
	plugin  = "kubectl-vworkspace"
	// pluginCompletion is the name under which kubectl asks the plugin for completions.
	pluginCompletion = "kubectl_complete-vworkspace"
)

// linkClients puts kubectl, helm and our plugin into the directory that the env file adds to PATH.
func (c *Cluster) linkClients(programs map[string]string) error {
	for name, program := range map[string]string{kubectl: kubectl, helm: helm, plugin: plugin, pluginCompletion: plugin} {
		// A shell that sourced the last run's env file finds the program at this very link.
		target, err := filepath.EvalSymlinks(programs[program])
		if err != nil {
			return err
		}
		link := c.Path("bin", name)
		if err := removeIfPresent(link); err != nil {
			return err
		}
		if err := os.Symlink(target, link); err != nil {
			return err
		}
	}
	return nil
}

// KubectlCommand returns a kubectl command that acts as the administrator, without the user's own settings.
func (c *Cluster) KubectlCommand(args ...string) process.Command {
	return process.Command{Path: c.Path("bin", kubectl), Args: args, Env: []string{
		"KUBECONFIG=" + c.KubeconfigPath(),
		"KUBECACHEDIR=" + c.Path("data", kubectl),
		"KUBERC=off",
		"PATH=" + c.Path("bin") + string(os.PathListSeparator) + os.Getenv("PATH"), // for the plugin
	}}
}

// HelmCommand returns a helm command that acts as the administrator, without the user's own settings.
func (c *Cluster) HelmCommand(args ...string) process.Command {
	return process.Command{Path: c.Path("bin", helm), Args: args, Env: []string{
		"KUBECONFIG=" + c.KubeconfigPath(),
		"KUBECACHEDIR=" + c.Path("data", kubectl),
		"HELM_CACHE_HOME=" + c.Path("data", helm),
		"HELM_CONFIG_HOME=" + c.Path("data", helm),
		"HELM_DATA_HOME=" + c.Path("data", helm),
		"DOCKER_CONFIG=" + c.Path("data", helm),
	}}
}

// Apply applies YAML documents as the administrator.
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	return c.apply(ctx, "-", manifests)
}

// ApplyPath applies a manifest file, or each one in a directory, as the administrator.
func (c *Cluster) ApplyPath(ctx context.Context, path string) error {
	return c.apply(ctx, path, "")
}

func (c *Cluster) apply(ctx context.Context, path, stdin string) error {
	// kubectl reads --filename as CSV.
	filename := `"` + strings.ReplaceAll(path, `"`, `""`) + `"`
	command := c.KubectlCommand("apply", "--server-side", "--force-conflicts", "--filename", filename)
	command.Stdin = stdin
	_, _, err := command.Output(ctx)
	return err
}
