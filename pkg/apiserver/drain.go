package apiserver

import (
	"net/http"
	"sync/atomic"
	"time"
)

// withConnectionDrain asks clients to reconnect during the second half of the shutdown
// delay, when the Service no longer leads here. kube-apiserver would otherwise keep its
// connection to this replica until a request on it is turned away.
func withConnectionDrain(next http.Handler, shutdown <-chan struct{}, delay time.Duration) http.Handler {
	var draining atomic.Bool
	go func() {
		<-shutdown
		time.AfterFunc(delay/2, func() { draining.Store(true) })
	}()
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if draining.Load() {
			// Over HTTP/2 this is a GOAWAY, which lets open streams finish.
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	})
}
