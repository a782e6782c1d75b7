package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

const (
	mebibyte           = 1 << 20
	controllerProfiles = "controller-profiles"
)

// cpu returns the CPU time that the named processes have used, in user and kernel mode.
func (s *site) cpu(names ...string) (time.Duration, error) {
	var seconds float64
	for _, name := range names {
		process, err := procfs.NewProc(s.Processes.PID(name))
		if err != nil {
			return 0, fmt.Errorf("measuring %s: %w", name, err)
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		seconds += stat.CPUTime()
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// residentMiB returns a process's anonymous resident memory.
func (s *site) residentMiB(name string) (float64, error) {
	process, err := procfs.NewProc(s.Processes.PID(name))
	if err != nil {
		return 0, fmt.Errorf("measuring %s: %w", name, err)
	}
	status, err := process.NewStatus()
	return float64(status.RssAnon) / mebibyte, err
}

var heapAlloc = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)

// liveHeap returns the bytes that the named processes hold after a collection.
func (s *site) liveHeap(ctx context.Context, names ...string) (float64, error) {
	var total float64
	for _, name := range names {
		var profile []byte
		// Pools are emptied only by the second collection.
		for range 2 {
			var err error
			if profile, err = s.pprof(ctx, name, "heap?gc=1&debug=1"); err != nil {
				return 0, err
			}
		}
		match := heapAlloc.FindSubmatch(profile)
		if match == nil {
			return 0, fmt.Errorf("the heap profile of %s has no HeapAlloc", name)
		}
		size, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

func (s *site) pprof(ctx context.Context, name, query string) ([]byte, error) {
	address := "https://" + s.Addr(name)
	switch name {
	case cluster.Etcd:
		address = "http://" + s.Addr(name)
	case cluster.Controller:
		address = "http://" + s.Addr(controllerProfiles)
	case webhook:
		address = "http://" + s.Addr(webhookProfiles)
	}
	admin := caller{host: address, http: s.admin.http}
	return admin.fetch(ctx, request{method: http.MethodGet, path: "/debug/pprof/" + query})
}

// openControllerProfiles restarts the controller with a port for profiles.
func (s *site) openControllerProfiles(ctx context.Context) error {
	service, err := s.Processes.Service(cluster.Controller)
	_, portErr := s.ReservePort(controllerProfiles)
	if err = cmp.Or(err, portErr, s.Processes.Stop(cluster.Controller)); err != nil {
		return err
	}
	service.Args = append(service.Args, "--pprof-bind-address="+s.Addr(controllerProfiles))
	return s.Processes.Start(ctx, service)
}

// saveProfile writes a program's profile to a file.
func (s *site) saveProfile(ctx context.Context, name, query, path string) error {
	profile, err := s.pprof(ctx, name, query)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}
