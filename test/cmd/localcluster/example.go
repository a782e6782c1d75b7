package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const suggestions = `  kubectl -n demo get applicationinstances

  # A user who may only take backups is refused an Upgrade.
  kubectl create -f artifacts/examples/upgrade.yaml --as backup-bot

  # You are not.
  kubectl create -f artifacts/examples/upgrade.yaml
  kubectl -n demo wait operation/upgrade-sample --for condition=Succeeded --timeout 2m
  kubectl -n demo get applicationinstances,operations`

// applyExample installs the example and waits for it, on a directory's first
// run only: what the user has made of it since is theirs.
func applyExample(ctx context.Context, c *cluster.Cluster) error {
	marker := c.Path("data", "example-applied")
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range []string{"instance.yaml", "backup-user.yaml"} {
		path := filepath.Join("artifacts", "examples", name)
		c.Say("Applying %s", path)
		manifest, err := os.ReadFile(filepath.Join(c.Tools.Root, path))
		if err != nil {
			return err
		}
		// Client-side, as the user's own kubectl apply will be.
		command := c.KubectlCommand("apply", "--filename", "-")
		command.Stdin = strings.ReplaceAll(string(manifest), "oci://registry.example.com/charts", c.ChartRegistry())
		if _, _, err := command.Output(ctx); err != nil {
			return err
		}
	}
	if err := awaitExample(ctx, c); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}

func awaitExample(ctx context.Context, c *cluster.Cluster) error {
	clientset, err := versioned.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	c.Say("Waiting for ApplicationInstance demo/sample to be Ready")
	return process.Await(ctx, "ApplicationInstance demo/sample", func(ctx context.Context) error {
		instance, err := clientset.AppsV1alpha1().ApplicationInstances("demo").Get(ctx, "sample", metav1.GetOptions{})
		if err != nil {
			return err
		}
		ready := meta.FindStatusCondition(instance.Status.Conditions, "Ready")
		if ready == nil {
			return errors.New("it has no Ready condition")
		}
		if ready.Status != metav1.ConditionTrue {
			return fmt.Errorf("%s: %s (logs are in %s)", ready.Reason, ready.Message, c.Path("logs"))
		}
		return nil
	})
}
