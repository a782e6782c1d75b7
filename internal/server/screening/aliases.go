package screening

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

// checkAliases refuses a YAML body that its aliases would blow up.
func checkAliases(body []byte) error {
	switch err := yamlsize.Check(body, yamlsize.Max); {
	case errors.Is(err, yamlsize.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError("the request " + err.Error())
	case err != nil:
		return apierrors.NewBadRequest("the request is not valid YAML; quote any value that begins with * or &")
	}
	return nil
}
