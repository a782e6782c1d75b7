package cluster

import (
	"errors"
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// Replica describes one more of our server or our controller, under a name and on
// ports of its own. Cluster.Processes starts it.
func (c *Cluster) Replica(component, name string) (process.Service, error) {
	service, err := c.Processes.Service(component)
	if err != nil {
		return service, err
	}
	service.Name = name
	if _, err := c.ReservePort(name); err != nil {
		return service, err
	}
	// Of two flags with one name, the later holds.
	switch component {
	case APIServer:
		if !c.options.ExternalEtcd {
			return service, errors.New("a second server needs Options.ExternalEtcd")
		}
		service.Args = append(service.Args, "--secure-port="+c.port(name), "--audit-log-path="+c.Path("logs", name+"-audit.jsonl"))
		service.Ready = c.apiServerReady(name)
	case Controller:
		_, err = c.ReservePort(MetricsPort(name))
		service.Args = append(service.Args, "--health-probe-bind-address="+c.Addr(name), "--metrics-bind-address="+c.Addr(MetricsPort(name)))
		service.Ready = c.Probe("http://" + c.Addr(name) + "/readyz")
	default:
		err = fmt.Errorf("%s can't have replicas: choose %s or %s", component, APIServer, Controller)
	}
	return service, err
}
