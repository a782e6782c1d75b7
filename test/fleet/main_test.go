// Package fleet runs many tenants as one, through kubectl, the plugin and Flux. Their chart needs no Pods.
// docs/reliability.md says what it shows.
package fleet

import (
	"flag"
	"os"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const fewestTenants = 20

var tenantCount = flag.Int("tenants", fewestTenants, "How many tenants have the application.")

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, cluster.Options{}))
}

// The parts share the tenants, since installing them takes long. Each also runs alone.
func TestFleet(t *testing.T) {
	if *tenantCount < fewestTenants {
		t.Fatalf("-tenants is %d: the stages and the faults need at least %d", *tenantCount, fewestTenants)
	}
	s := startSite(t)
	t.Run("roll-out", s.rollOut)
	t.Run("broken version", s.brokenVersion)
	t.Run("automatic updates", s.automaticUpdates)
	t.Run("backups", s.backups)
}
