package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// LeaveRemains prepares a directory for a new cluster that has nothing of this stopped one but
// what lies outside a real cluster: Velero's bucket, and the chart registry at its address.
func (c *Cluster) LeaveRemains(dir string) error {
	if c.isLive() {
		return fmt.Errorf("the cluster in %s still runs: stop it first", c.Dir)
	}
	move := func(from, to string) error {
		return errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(from, to))
	}
	return errors.Join(
		move(c.Path(lockFile), filepath.Join(dir, lockFile)),
		move(c.Path(stateFile), filepath.Join(dir, stateFile)),
		move(c.Path("data", "registry"), filepath.Join(dir, "data", "registry")),
		move(node.In(c.Dir).BucketDir(), node.In(dir).BucketDir()),
	)
}
