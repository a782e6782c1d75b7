package screening

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// acquireBulkyLock waits until no other bulky body is being decoded, here or by the handler.
// The writer that it returns releases the lock as the answer begins, so that a slow reader holds nobody up.
func (f *filter) acquireBulkyLock(w http.ResponseWriter, r *http.Request) (_ http.ResponseWriter, release func(), err error) {
	var namespace string
	if info, ok := request.RequestInfoFrom(r.Context()); ok {
		namespace = info.Namespace
	}
	ctx := r.Context()
	// At the deadline itself, kube-apiserver has already answered 504, which clients don't retry.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	release, err = f.bulkyLock.Acquire(ctx, namespace)
	if err != nil {
		return w, func() {}, apierrors.NewTooManyRequests("too many large requests are waiting; try again", 1)
	}
	return responsewriter.WrapForHTTP1Or2(&releasingWriter{w, release}), release, nil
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
