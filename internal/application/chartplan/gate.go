package chartplan

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/deployer"
)

// gate is a renderer's only way to the cluster. It passes reads and dry runs on as
// the namespace's deployer, so the renderer needs no credentials and can change nothing.
type gate struct {
	address, token string
	server         *http.Server
}

func openGate(config *rest.Config, namespace string) (*gate, error) {
	config = deployer.Config(config, namespace)
	cluster, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting as the deployer: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listening for the renderer: %w", err)
	}
	// An error's text has the request's path, which a chart can make of a Secret.
	silent := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{Transport: transport, ErrorLog: silent, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(cluster)
		// With no other header, the request can neither name another user nor become a stream.
		r.Out.Header = http.Header{"User-Agent": {"vworkspace-plan"}}
		for _, name := range []string{"Accept", "Accept-Encoding", "Content-Type"} {
			r.Out.Header[name] = r.In.Header[name]
		}
	}}
	g := &gate{address: "http://" + listener.Addr().String(), token: rand.Text()}
	g.server = &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: silent}
	g.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isRenderer := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+g.token)) == 1
		if !isRenderer || !changesNothing(r) {
			http.Error(w, "a plan may only read objects and make dry runs", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	})
	go func() { _ = g.server.Serve(listener) }()
	return g, nil
}

func (g *gate) close() {
	_ = g.server.Close()
}

var requests = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func changesNothing(r *http.Request) bool {
	info, err := requests.NewRequestInfo(r)
	// A subresource such as exec or proxy acts whatever the verb, and knows no dry run.
	if err != nil || info.Subresource != "" {
		return false
	}
	isDryRun := info.IsResourceRequest && slices.Equal(r.URL.Query()["dryRun"], []string{metav1.DryRunAll})
	switch info.Verb {
	case "get", "list":
		return true
	case "create", "patch":
		return isDryRun
	case "delete":
		// Options in the body would replace those in the query.
		return isDryRun && r.ContentLength == 0
	default:
		return false
	}
}
