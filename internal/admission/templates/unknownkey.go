package templates

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/nearest"
)

func unknownKey(parent *field.Path, key string, known []string) *field.Error {
	detail := "this template takes none here"
	if meant := nearest.Of(key, known); meant != "" {
		detail = fmt.Sprintf("did you mean %q? The valid keys are %s", meant, strings.Join(known, ", "))
	} else if len(known) > 0 {
		detail = "the valid keys are " + strings.Join(known, ", ")
	}
	return field.Forbidden(freeform.Child(parent, key), "unknown parameter; "+detail)
}
