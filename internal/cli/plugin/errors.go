package plugin

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var errInterrupted = errors.New("stopped waiting")

// hinted is an error with a line or a few that say what to do next.
type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

func withHint(err error, format string, args ...any) error {
	return withHints(err, fmt.Sprintf(format, args...))
}

// withHints gives an error several lines. A line break within one, which others' text may hold, is not kept.
func withHints(err error, lines ...string) error {
	cleaned := make([]string, len(lines))
	for i, line := range lines {
		cleaned[i] = terminal.Clean(line)
	}
	return hinted{err, strings.Join(cleaned, "\n")}
}

// report writes an error, and what to do about it.
func (s *session) report(err error) {
	lines := s.explain(err)
	if errors.Is(err, errInterrupted) {
		s.errOut.Say(terminal.Warn, "Interrupted: %s", lines[0])
	} else {
		s.errOut.Say(terminal.Bad, "error: %s", lines[0])
	}
	for _, line := range lines[1:] {
		s.errOut.Say(terminal.Plain, "%s", line)
	}
	var h hinted
	if errors.As(err, &h) && h.hint != "" {
		for line := range strings.SplitSeq(h.hint, "\n") {
			s.errOut.Say(terminal.Plain, "%s", line)
		}
	}
}

func (s *session) explain(err error) []string {
	check := "To find the cause: " + s.place().Check()
	var status apierrors.APIStatus
	var transport *url.Error
	fromServer := errors.As(err, &status)
	switch {
	case fromServer && apierrors.IsInvalid(err) && status.Status().Details != nil && len(status.Status().Details.Causes) > 0:
		details := status.Status().Details
		lines := []string{fmt.Sprintf("the %s is invalid:", details.Kind)}
		for _, cause := range details.Causes {
			lines = append(lines, "  "+strings.TrimPrefix(cause.Field+": ", ": ")+cause.Message)
		}
		return lines
	case follow.IsGone(err) && status.Status().Details.Kind == "namespaces":
		return []string{err.Error()}
	case follow.IsGone(err):
		return []string{fmt.Sprintf("%s in namespace %s", strings.TrimSpace(err.Error()), s.namespace)}
	case apierrors.IsNotFound(err):
		return []string{"this cluster doesn't serve the vWorkspace API", check}
	case refusal.Cause(err).Type == opsv1alpha1.CauseCheckUnavailable:
		// Our server is up, and its message says what it can't reach.
		return []string{err.Error()}
	case apierrors.IsServiceUnavailable(err):
		return []string{"the vWorkspace API is unavailable: " + err.Error(), check}
	case apierrors.IsUnauthorized(err):
		return []string{"the cluster doesn't accept your credentials; sign in again"}
	case errors.As(err, &transport):
		return []string{"can't reach the cluster: " + transport.Err.Error(), "Check the kubeconfig and its context: " + s.place().Kubectl("cluster-info")}
	}
	return []string{err.Error()}
}

func (s *session) lostContact(err error) string {
	return "Lost contact, trying again: " + s.explain(err)[0]
}
