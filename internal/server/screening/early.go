package screening

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// waits remembers who was told to send a large body again later. Admission can say so only once the body has been
// decoded, which takes some thirty times its size. A sender who comes back too early is spared that.
type waits struct {
	// until holds a time.Time for each sender.
	until *cache.Expiring
}

// sender is one user in one line of large bodies.
type sender struct {
	user, line string
}

func senderOf(ctx context.Context, line string) sender {
	if user, ok := request.UserFrom(ctx); ok {
		return sender{user: user.GetName(), line: line}
	}
	return sender{line: line}
}

// check returns a 429 for a sender whose wait is not over.
func (w waits) check(from sender) error {
	until, isWaiting := w.until.Get(from)
	if !isWaiting {
		return nil
	}
	seconds := max(int(math.Ceil(time.Until(until.(time.Time)).Seconds())), 1)
	return apierrors.NewTooManyRequests(fmt.Sprintf("your last large write in this namespace was told to wait, "+
		"as happens near its limit storedBytes; try again in %d seconds", seconds), seconds)
}

// observe returns a writer that begins the sender's wait if the answer is a 429 with Retry-After.
func (w waits) observe(writer http.ResponseWriter, from sender) http.ResponseWriter {
	return responsewriter.WrapForHTTP1Or2(&observingWriter{ResponseWriter: writer, waits: w, from: from})
}

type observingWriter struct {
	http.ResponseWriter
	waits waits
	from  sender
}

func (w *observingWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}

func (w *observingWriter) WriteHeader(code int) {
	if seconds, err := strconv.Atoi(w.Header().Get("Retry-After")); err == nil && code == http.StatusTooManyRequests {
		wait := time.Duration(seconds) * time.Second
		w.waits.until.Set(w.from, time.Now().Add(wait), wait)
	}
	w.ResponseWriter.WriteHeader(code)
}
