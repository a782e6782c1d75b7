package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
)

// Ports come from below the range that Linux gives to outgoing connections,
// so that none is taken while its component restarts.
const firstPort, portCount = 20000, 12000

const (
	registryPort      = "registry"
	etcdPeerPort      = "etcd-peer"
	sourceStoragePort = "source-controller-storage"
)

// state is what a restart, or an attaching process, must know.
type state struct {
	Ports map[string]int `json:"ports"`
}

// MetricsPort names the port of a controller's metrics, for Cluster.Addr.
func MetricsPort(controller string) string { return controller + "-metrics" }

func (c *Cluster) loadState() error {
	c.state = state{Ports: map[string]int{}}
	content, err := os.ReadFile(c.Path(stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(content, &c.state)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", c.Path(stateFile), err)
	}
	return nil
}

func (c *Cluster) reservePorts() error {
	names := []string{registryPort, Etcd, etcdPeerPort, KubeAPIServer, KubeControllerManager, APIServer, sourceStoragePort, closedPort}
	for _, controller := range []string{SourceController, HelmController, Controller} {
		names = append(names, controller, MetricsPort(controller))
	}
	for _, name := range names {
		if _, err := c.ReservePort(name); err != nil {
			return err
		}
	}
	return nil
}

// ReservePort returns a free TCP port that is this cluster's until it stops.
// A name keeps its port across restarts, unless another program has taken it.
func (c *Cluster) ReservePort(name string) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	port := c.state.Ports[name]
	if c.reserved[name] {
		return port, nil
	}
	var hold io.Closer
	if port != 0 {
		var err error
		if hold, err = holdPort(port); err != nil && name == registryPort {
			return 0, fmt.Errorf("stored chart URLs name port %d: free it, or choose another RUN_DIR: %w", port, err)
		}
	}
	for attempt := 0; hold == nil; attempt++ {
		port = firstPort + rand.IntN(portCount)
		if slices.Contains(slices.Collect(maps.Values(c.state.Ports)), port) {
			continue
		}
		var err error
		if hold, err = holdPort(port); err != nil && attempt >= 100 {
			return 0, fmt.Errorf("finding a free port for %s: %w", name, err)
		}
	}
	c.cleanups = append(c.cleanups, func() { _ = hold.Close() })
	c.reserved[name], c.state.Ports[name] = true, port
	content, err := json.MarshalIndent(c.state, "", "  ")
	if err != nil {
		return 0, err
	}
	return port, writeAtomically(c.Path(stateFile), content)
}

// holdPort checks that a TCP port is free, and keeps other clusters from
// choosing it by holding the UDP port of the same number.
func holdPort(port int) (io.Closer, error) {
	address := net.JoinHostPort(loopback, strconv.Itoa(port))
	hold, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		return nil, errors.Join(err, hold.Close())
	}
	return hold, nil
}
