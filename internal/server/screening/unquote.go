package screening

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// withUnquotedPatches takes the object out of the library's refusal of a patch whose result
// doesn't decode. That refusal quotes all of it, stored values and parameters included.
func withUnquotedPatches(next http.Handler, codecs serializer.CodecFactory) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok || r.Method != http.MethodPatch {
			next.ServeHTTP(w, r)
			return
		}
		// A compressed refusal couldn't be read back.
		r = r.Clone(r.Context())
		r.Header.Del("Accept-Encoding")
		held := &invalidHolder{ResponseWriter: w}
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(held), r)
		if held.body == nil {
			return
		}
		var status metav1.Status
		_, _, err := codecs.UniversalDeserializer().Decode(held.body.Bytes(), nil, &status)
		if err == nil {
			err = unquote(status, info)
		}
		// Writing it anew also replaces the message in the audit event.
		responsewriters.ErrorNegotiated(err, codecs, schema.GroupVersion{}, w, r)
	})
}

func unquote(status metav1.Status, info *request.RequestInfo) error {
	if status.Details == nil || len(status.Details.Causes) != 1 || status.Details.Causes[0].Field != "patch" {
		return &apierrors.StatusError{ErrStatus: status}
	}
	rest := strings.TrimPrefix(status.Details.Causes[0].Message, field.ErrorTypeInvalid.String()+": ")
	reason := "the patched object can't be decoded"
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		reason = strings.TrimPrefix(rest[len(quoted):], ": ")
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: info.APIGroup, Kind: info.Resource}, info.Name,
		field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, reason)})
}

// invalidHolder keeps back a response with status 422, and lets any other through.
type invalidHolder struct {
	http.ResponseWriter
	body *bytes.Buffer
}

func (h *invalidHolder) Unwrap() http.ResponseWriter {
	return h.ResponseWriter
}

func (h *invalidHolder) WriteHeader(code int) {
	if code == http.StatusUnprocessableEntity {
		h.body = &bytes.Buffer{}
		return
	}
	h.ResponseWriter.WriteHeader(code)
}

func (h *invalidHolder) Write(data []byte) (int, error) {
	if h.body != nil {
		return h.body.Write(data)
	}
	return h.ResponseWriter.Write(data)
}
