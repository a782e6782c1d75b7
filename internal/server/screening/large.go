package screening

import (
	"bytes"
	"io"
	"net/http"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// largeBodyBytes is where a body begins to wait for its turn. On its way to the store it is copied some ten times.
	largeBodyBytes = 64 << 10
	// maxLargeBodies is more than the server has requests in flight, so that no namespace waits for another's slow upload.
	maxLargeBodies = 4096
)

// readInTurn reads a request's body. The rest of a large one stays with the client until its namespace has no other under way.
func (f *filter) readInTurn(w http.ResponseWriter, r *http.Request) (_ http.ResponseWriter, body []byte, release func(), err error) {
	// One byte more than the limit is enough for the handler to refuse the rest.
	source := io.LimitReader(r.Body, f.MaxBytes+1)
	release = func() {}
	body, err = io.ReadAll(io.LimitReader(source, largeBodyBytes))
	if err == nil && len(body) == largeBodyBytes {
		// Statuses have a line of their own, so that the controller doesn't wait behind a tenant.
		info := requestInfoOf(r)
		from := senderOf(r.Context(), path.Join(info.Namespace, info.Subresource))
		if w, release, err = awaitTurn(w, r, &f.largeLock, from.line); err != nil {
			return w, nil, release, err
		}
		if err := f.waits.check(from); err != nil {
			// A proxy that can't send the whole body reports that in place of our answer.
			_, _ = io.Copy(io.Discard, source)
			return w, nil, release, err
		}
		w = f.waits.observe(w, from)
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), source))
	}
	if err != nil {
		return w, nil, release, apierrors.NewBadRequest("reading the request: " + err.Error())
	}
	return w, body, release, nil
}
