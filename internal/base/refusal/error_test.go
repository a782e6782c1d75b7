package refusal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestCause(t *testing.T) {
	resource := opsv1alpha1.Resource("operations")
	// received is the error as a client decodes and wraps it.
	received := func(err error) error {
		var status metav1.Status
		sent, marshalErr := json.Marshal(err.(apierrors.APIStatus).Status())
		if err := errors.Join(marshalErr, json.Unmarshal(sent, &status)); err != nil {
			t.Fatal(err)
		}
		return fmt.Errorf("creating: %w", apierrors.FromObject(&status))
	}
	answer := func(err error) error { return received(Own(err).About(opsv1alpha1.Kind("Operation"), resource, "op")) }
	terminating := apierrors.NewForbidden(resource, "op", errors.New("no"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}

	for name, c := range map[string]struct {
		err   error
		cause metav1.CauseType
		final bool
	}{
		"a 403":             {answer(Forbidden(opsv1alpha1.CauseRightMissing, "no")), opsv1alpha1.CauseRightMissing, true},
		"a 409":             {answer(Conflict(opsv1alpha1.CauseTickOutdated, "no")), opsv1alpha1.CauseTickOutdated, false},
		"a 422":             {answer(Invalid(field.Required(field.NewPath("spec"), ""))), "", true},
		"a 503":             {received(Unavailable("policy can't be read", io.EOF)), opsv1alpha1.CauseCheckUnavailable, false},
		"Kubernetes' 403":   {received(terminating), "", true},
		"a lost connection": {io.EOF, "", false},
	} {
		if got := Cause(c.err).Type; got != c.cause || Final(c.err) != c.final {
			t.Errorf("%s: cause %q, final %t", name, got, Final(c.err))
		}
	}
}

// A cause that Cause doesn't know would read as someone else's refusal.
func TestEveryCauseIsKnownAndDocumented(t *testing.T) {
	files, sourceErr := filepath.Glob("../../../pkg/apis/ops/v1alpha1/causes*.go")
	var source []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		source, sourceErr = append(source, content...), errors.Join(sourceErr, err)
	}
	manual, manualErr := os.ReadFile("../../../docs/api.md")
	if err := errors.Join(sourceErr, manualErr); err != nil {
		t.Fatal(err)
	}
	declared := regexp.MustCompile(`Cause(\w+) metav1.CauseType =`).FindAllSubmatch(source, -1)
	for _, match := range declared {
		if name := string(match[1]); !ownCauses.Has(metav1.CauseType(name)) || !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("%s must be in ownCauses and in docs/api.md", name)
		}
	}
	if len(declared) != ownCauses.Len() {
		t.Errorf("%d causes are declared, and %d known", len(declared), ownCauses.Len())
	}
}
