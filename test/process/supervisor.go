package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	stopTimeout = 10 * time.Second
	tailLines   = 20
)

// Service is a program that runs until it is stopped.
type Service struct {
	// Name identifies the service and its log.
	Name string
	Command
	// Ready, if set, is polled until it returns nil.
	Ready func(context.Context) error
	// MayExit keeps an exit from harming Health, for a caller that starts the service again.
	MayExit bool
}

// Supervisor starts services, keeps their logs and notices when one dies.
type Supervisor struct {
	logDir string
	health context.Context
	fail   context.CancelCauseFunc

	mu   sync.Mutex
	runs []*run // the latest run of each service, in order of first start
}

type run struct {
	Service
	*child
	stopping atomic.Bool
}

// NewSupervisor returns a Supervisor that appends to logs in an existing directory.
func NewSupervisor(logDir string) *Supervisor {
	health, fail := context.WithCancelCause(context.Background())
	return &Supervisor{logDir: logDir, health: health, fail: fail}
}

// Health is cancelled when a service exits unasked. Its cause quotes the service's log.
func (s *Supervisor) Health() context.Context { return s.health }

// LogPath returns the file that takes a service's output.
func (s *Supervisor) LogPath(name string) string { return filepath.Join(s.logDir, name+".log") }

// Start starts a service and waits until it is ready.
func (s *Supervisor) Start(ctx context.Context, service Service) error {
	r, err := s.launch(service)
	if err != nil {
		return fmt.Errorf("starting %s: %w", service.Name, err)
	}
	go func() {
		<-r.done
		if !r.stopping.Load() && !r.MayExit {
			s.fail(s.exitError(r))
		}
	}()
	if service.Ready == nil {
		return nil
	}
	return s.awaitReady(ctx, r)
}

func (s *Supervisor) launch(service Service) (*run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(service.Name)
	if i >= 0 && !s.runs[i].exited() {
		return nil, errors.New("it is already running")
	}
	log, err := os.OpenFile(s.LogPath(service.Name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has a descriptor of its own.
	child, err := service.start(log, log)
	if err != nil {
		return nil, err
	}
	r := &run{Service: service, child: child}
	if i >= 0 {
		s.runs[i] = r
	} else {
		s.runs = append(s.runs, r)
	}
	return r, nil
}

func (s *Supervisor) awaitReady(ctx context.Context, r *run) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-r.done:
			cancel(s.exitError(r))
		case <-ctx.Done():
		}
	}()
	err := Await(ctx, r.Name, r.Ready)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\n%s", err, Tail(s.LogPath(r.Name)))
	}
	return err
}

func (s *Supervisor) exitError(r *run) error {
	status := "exit status 0"
	if r.err != nil {
		status = r.err.Error()
	}
	return fmt.Errorf("%s ended unexpectedly (%s)\n%s", r.Name, status, Tail(s.LogPath(r.Name)))
}

// Service returns the description that a service was last started with.
func (s *Supervisor) Service(name string) (Service, error) {
	r, err := s.find(name)
	if err != nil {
		return Service{}, err
	}
	service := r.Service
	service.Args = slices.Clone(service.Args)
	return service, nil
}

// PID returns a service's process ID, or 0 if it isn't running.
func (s *Supervisor) PID(name string) int {
	r, err := s.find(name)
	if err != nil || r.exited() {
		return 0
	}
	return r.pid
}

// Stop asks a service to end, kills it if it lingers, and waits for it.
func (s *Supervisor) Stop(name string) error { return s.end(name, syscall.SIGTERM) }

// Kill ends a service with SIGKILL, and waits for it.
func (s *Supervisor) Kill(name string) error { return s.end(name, syscall.SIGKILL) }

// Signal sends a service a signal that doesn't end it, such as SIGSTOP or SIGCONT.
func (s *Supervisor) Signal(name string, sig syscall.Signal) error {
	r, err := s.find(name)
	if err == nil {
		r.signal(sig)
	}
	return err
}

// StopAll stops every service, the last started first.
func (s *Supervisor) StopAll() {
	s.mu.Lock()
	runs := slices.Clone(s.runs)
	s.mu.Unlock()
	for _, r := range slices.Backward(runs) {
		r.end(syscall.SIGTERM)
	}
}

func (s *Supervisor) end(name string, sig syscall.Signal) error {
	r, err := s.find(name)
	if err != nil {
		return err
	}
	r.end(sig)
	return nil
}

func (r *run) end(sig syscall.Signal) {
	r.stopping.Store(true)
	r.signal(sig)
	select {
	case <-r.done:
	case <-time.After(stopTimeout):
		r.signal(syscall.SIGKILL)
		<-r.done
	}
}

func (s *Supervisor) find(name string) (*run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(name)
	if i < 0 {
		return nil, fmt.Errorf("%s was not started by this process", name)
	}
	return s.runs[i], nil
}

func (s *Supervisor) index(name string) int {
	return slices.IndexFunc(s.runs, func(r *run) bool { return r.Name == name })
}

// Tail returns the last lines of a log under a heading, for an error message.
func Tail(path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimRight(string(content), "\n"), "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Sprintf("--- the end of %s\n%s", path, strings.Join(lines, "\n"))
}
