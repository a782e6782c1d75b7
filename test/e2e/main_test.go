//go:build e2e

// Package e2e tests our programs with a real node and the real engines. It needs Linux and root.
package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// treeVariable names another source tree, and programsVariable the folder with its built programs, which then run in place of ours.
const (
	treeVariable     = "TEST_TREE"
	programsVariable = "TEST_TREE_PROGRAMS"
)

func TestMain(m *testing.M) {
	options := cluster.Options{Node: true}
	if folder := os.Getenv(programsVariable); folder != "" {
		options.Programs = map[string]string{
			cluster.APIServer: filepath.Join(folder, cluster.APIServer), cluster.Controller: filepath.Join(folder, cluster.Controller),
		}
	}
	os.Exit(harness.Main(m, options))
}

// everyStep runs the tests of restores in place and guarded upgrades for every engine and step,
// which takes too long for each change.
var everyStep = os.Getenv("TEST_EVERY_STEP") == "1"

// few returns the case that stands for all, or under everyStep all of them.
func few[T any](cases ...T) []T {
	if everyStep {
		return cases
	}
	return cases[:1]
}
