package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"
)

const dialTimeout = 10 * time.Second

// Dial connects to an IP address and port inside the sandbox.
func (s *Sandbox) Dial(address string) (conn net.Conn, err error) {
	// A name would be looked up, and perhaps dialled, on another thread.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("the node has no DNS: %w", err)
	}
	err = s.inNetwork(func() error {
		conn, err = net.DialTimeout("tcp", address, dialTimeout)
		return err
	})
	return conn, err
}

// Expose makes a loopback address of the machine reachable at an address
// inside the sandbox, until the result is closed.
func (s *Sandbox) Expose(outside, inside string) (io.Closer, error) {
	var listener net.Listener
	err := s.inNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", inside)
		return err
	})
	if err != nil {
		return nil, err
	}
	go serve(listener, func(client net.Conn) {
		if server, err := net.DialTimeout("tcp", outside, dialTimeout); err == nil {
			splice(client, client, server)
		}
	})
	return listener, nil
}

// Publish makes an address inside the sandbox reachable at a free port of
// the machine's loopback, until the result is closed.
func (s *Sandbox) Publish(inside string) (net.Listener, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go serve(listener, func(client net.Conn) {
		if server, err := s.Dial(inside); err == nil {
			splice(client, client, server)
		}
	})
	return listener, nil
}

// Tunnel serves HTTP CONNECT on a Unix socket, until the result is closed.
// Loopback leads to the machine, and every other address into the sandbox.
func (s *Sandbox) Tunnel(socket string) (io.Closer, error) {
	_ = os.Remove(socket) // A killed run leaves it behind.
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("%w (a socket's path must be shorter than 108 bytes)", err)
	}
	go serve(listener, func(client net.Conn) {
		buffered := bufio.NewReader(client)
		request, err := http.ReadRequest(buffered)
		if err != nil {
			return
		}
		server, err := s.route(request.RequestURI)
		if err != nil {
			_, _ = fmt.Fprintf(client, "HTTP/1.1 502 %q\r\n\r\n", err)
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // A broken client ends the splice.
		splice(buffered, client, server)
	})
	return listener, nil
}

func (s *Sandbox) route(address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host == "localhost" || host == "127.0.0.1" {
		return net.DialTimeout("tcp", net.JoinHostPort("127.0.0.1", port), dialTimeout)
	}
	return s.Dial(address)
}

func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			handle(conn)
		}()
	}
}

// splice copies both ways until either side ends, and closes the server.
func splice(fromClient io.Reader, toClient io.Writer, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, fromClient)
		_ = server.Close()
	}()
	_, _ = io.Copy(toClient, server)
	_ = server.Close()
}
