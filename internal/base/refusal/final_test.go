package refusal

import (
	"fmt"
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestFinal(t *testing.T) {
	for code, want := range map[int]bool{400: true, 403: true, 413: true, 422: true, 401: false, 404: false, 409: false, 429: false, 500: false, 503: false, 507: false} {
		err := apierrors.NewGenericServerResponse(code, http.MethodPut, schema.GroupResource{}, "", "", 0, false)
		if got := Final(fmt.Errorf("writing: %w", err)); got != want {
			t.Errorf("status %d: got %t", code, got)
		}
	}
}
