package sandbox

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inNetwork calls open on a thread in the sandbox's network. Sockets stay in the network they were opened in.
func (s *Sandbox) inNetwork(open func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- visit(s.network, open)
	}()
	return <-result
}

// visit unlocks the thread only once it is back in its own network.
func visit(network *os.File, open func() error) error {
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() { _ = own.Close() }()
	if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
		err = fmt.Errorf("entering the node's network: %w", err)
	} else {
		err = open()
	}
	if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
