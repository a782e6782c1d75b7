// Package integration tests our programs against a real control plane and Flux, without a node.
package integration

import (
	"os"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan/renderer"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestMain(m *testing.M) {
	renderer.RunIfAsked()
	os.Exit(harness.Main(m, cluster.Options{}))
}
