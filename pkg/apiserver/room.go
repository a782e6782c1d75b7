package apiserver

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/embeddedetcd"
)

// withRoomCheck turns away the writes that the embedded store, if there is one, has no room for.
func withRoomCheck(next http.Handler, etcd *embeddedetcd.Server, serializer runtime.NegotiatedSerializer) http.Handler {
	if etcd == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if ok && info.IsResourceRequest && r.Method != http.MethodGet {
			if err := etcd.CheckRoom(info.Verb == "create"); err != nil {
				responsewriters.ErrorNegotiated(&apierrors.StatusError{ErrStatus: metav1.Status{
					Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: err.Error(),
				}}, serializer, schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}, w, r)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
