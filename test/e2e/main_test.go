//go:build e2e

// Package e2e tests our programs with a real node and the real engines. It needs Linux and root.
package e2e

import (
	"os"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, cluster.Options{Node: true}))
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
