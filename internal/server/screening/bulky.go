package screening

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
)

// awaitTurn waits for a lock that keeps other such bodies from being decoded, here or by the handler.
// The writer that it returns releases the lock as the answer begins, so that a slow reader holds nobody up.
func awaitTurn(w http.ResponseWriter, r *http.Request, lock *fairlock.Lock, line string,
) (_ http.ResponseWriter, release func(), err error) {
	ctx := r.Context()
	// At the deadline itself, kube-apiserver has already answered 504, which clients don't retry.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	release, err = lock.Acquire(ctx, line)
	if err != nil {
		return w, func() {}, apierrors.NewTooManyRequests("too many large requests are waiting; try again", 1)
	}
	return responsewriter.WrapForHTTP1Or2(&releasingWriter{w, release}), release, nil
}

func requestInfoOf(r *http.Request) *request.RequestInfo {
	if info, ok := request.RequestInfoFrom(r.Context()); ok {
		return info
	}
	return &request.RequestInfo{}
}

type releasingWriter struct {
	http.ResponseWriter
	release func()
}

func (w *releasingWriter) Unwrap() http.ResponseWriter {
	return w.ResponseWriter
}

func (w *releasingWriter) WriteHeader(code int) {
	w.release()
	w.ResponseWriter.WriteHeader(code)
}

func (w *releasingWriter) Write(data []byte) (int, error) {
	w.release()
	return w.ResponseWriter.Write(data)
}
