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
