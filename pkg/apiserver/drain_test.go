package apiserver

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestConnectionsAreDrainedLateInTheShutdownDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shutdown := make(chan struct{})
		handler := withConnectionDrain(http.NotFoundHandler(), shutdown, 20*time.Second)
		after := func(wait time.Duration, want string) {
			t.Helper()
			time.Sleep(wait)
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
			if got := response.Header().Get("Connection"); got != want || response.Code != http.StatusNotFound {
				t.Errorf("got status %d and Connection %q, want the handler's answer and %q", response.Code, got, want)
			}
		}
		after(time.Hour, "")
		close(shutdown)
		after(9*time.Second, "")
		after(2*time.Second, "close")
	})
}
