package apiserver

import (
	"errors"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	genericserver "k8s.io/apiserver/pkg/server"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/yamlsize"
)

// withAliasLimit refuses a YAML body that its aliases would blow up. It looks at every
// request, since a deletion's options are decoded like an object.
func withAliasLimit(next http.Handler, config *genericserver.Config) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mediaType := mediaTypeOf(r); mediaType != runtime.ContentTypeYAML && mediaType != string(types.ApplyYAMLPatchType) {
			next.ServeHTTP(w, r)
			return
		}
		r, body, err := peekBody(r, config)
		if err == nil && int64(len(body)) <= config.MaxRequestBodyBytes {
			if err = yamlsize.Check(body, yamlsize.Max); errors.Is(err, yamlsize.ErrTooLarge) {
				err = apierrors.NewRequestEntityTooLargeError("the request " + err.Error())
			} else if err != nil {
				err = apierrors.NewBadRequest("the request is not valid YAML; quote any value that begins with * or &")
			}
		}
		if err != nil {
			responsewriters.ErrorNegotiated(err, config.Serializer, schema.GroupVersion{}, w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// mediaTypeOf ignores the parameters, even malformed ones, as the library's patch handler does.
func mediaTypeOf(r *http.Request) string {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}
