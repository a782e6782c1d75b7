package soak

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// proxy stands between clients and kube-apiserver, and spoils responses on request.
// It passes on bearer tokens, and has no identity of its own.
type proxy struct {
	env *harness.Env

	mu   sync.Mutex
	trap trap
	// onWrite, if set, is told of each write and its answer.
	onWrite func(client string, response *http.Response)
	// held holds the resources whose watches get nothing until released is closed.
	held     []string
	released chan struct{}
	delayed  int
}

// trap sees each write that the server has carried out, before its client does. An error loses the response.
type trap func(client string, request *http.Request) error

var errLost = errors.New("the response is lost")

// route returns a copy of a configuration that goes through the proxy under a client's name.
func (p *proxy) route(t *testing.T, client string, config *rest.Config) *rest.Config {
	t.Helper()
	upstream, err := url.Parse(config.Host)
	harness.Must(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	harness.Must(t, err)
	pair, err := p.env.CA.Server()
	harness.Must(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	harness.Must(t, err)

	quiet := log.New(io.Discard, "", 0)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite:        func(request *httputil.ProxyRequest) { request.SetURL(upstream) },
		Transport:      transport,
		FlushInterval:  -1,
		ErrorLog:       quiet,
		ModifyResponse: func(response *http.Response) error { return p.spoil(client, response) },
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	p.env.OnStop(func() { _ = server.Config.Close() })
	routed := rest.CopyConfig(config)
	routed.Host = server.URL
	return routed
}

func (p *proxy) spoil(client string, response *http.Response) error {
	request := response.Request
	if request.URL.Query().Get("watch") == "true" {
		response.Body = &heldBody{response.Body, p, request}
	}
	p.mu.Lock()
	trap, onWrite := p.trap, p.onWrite
	p.mu.Unlock()
	if onWrite != nil && request.Method != http.MethodGet {
		onWrite(client, response)
	}
	if trap == nil || request.Method == http.MethodGet || response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	return trap(client, request)
}

func (p *proxy) setTrap(trap trap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = trap
}

func (p *proxy) reportWrites(onWrite func(client string, response *http.Response)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onWrite = onWrite
}

// hold keeps the watches on resources open but silent, until release is called.
func (p *proxy) hold(resources ...string) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held, p.released, p.delayed = resources, make(chan struct{}), 0
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.held = nil
		close(p.released)
	}
}

// stale returns how many watches have had something kept from them since hold.
func (p *proxy) stale() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delayed
}

type heldBody struct {
	io.ReadCloser
	proxy   *proxy
	request *http.Request
}

func (b *heldBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	b.proxy.mu.Lock()
	held, released := slices.Contains(b.proxy.held, path.Base(b.request.URL.Path)), b.proxy.released
	if held {
		b.proxy.delayed++
	}
	b.proxy.mu.Unlock()
	if held {
		select {
		case <-released:
		case <-b.request.Context().Done():
		}
	}
	return count, err
}

// balance does a Service's job: it joins each connection to a back end that accepts it.
func balance(listener net.Listener, backEnds ...string) {
	for {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = front.Close() }()
			for _, i := range rand.Perm(len(backEnds)) {
				if back, err := new(net.Dialer).DialContext(context.Background(), "tcp", backEnds[i]); err == nil {
					go relay(front, back)
					relay(back, front)
					return
				}
			}
		}()
	}
}

// relay ends with either side, as a broken connection is what the faults are for.
func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
