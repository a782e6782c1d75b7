package renderer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func (p *planner) addRefusals(s *step, steps []*step) {
	subject := s.wanted.GetKind() + "/" + s.name()
	for i, err := range []error{s.refusal, s.podRefusal} {
		switch isOfPods := i == 1; {
		case err == nil:
		case awaitsAnother(s, err, steps):
			p.note("Some objects need another that this upgrade adds, so the cluster could not be asked whether it would take them.")
		case isOfPods:
			p.plan.Refusals = append(p.plan.Refusals, p.finding(subject, "its Pods would be refused: %s", explain(err)))
		case s.is(secretKind):
			p.plan.Refusals = append(p.plan.Refusals, p.finding(subject, "%s", explainForSecret(err)))
		default:
			p.plan.Refusals = append(p.plan.Refusals, p.finding(subject, "%s", explain(err)))
		}
	}
}

// awaitsAnother reports whether a dry run has failed only because the upgrade has yet to add a CRD, an account, a Role or the like.
func awaitsAnother(s *step, err error, steps []*step) bool {
	isMissing := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "found")
	return slices.ContainsFunc(steps, func(other *step) bool {
		if errors.Is(err, errNotServed) {
			// Helm looks all kinds up before it applies anything, so a CRD among the templates comes too late.
			group, _, _ := unstructured.NestedString(other.wanted.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(other.wanted.Object, "spec", "names", "kind")
			return other.role == defined && group == s.wanted.GroupVersionKind().Group && kind == s.wanted.GetKind()
		}
		if !isMissing || other == s || other.role == removed || other.live != nil {
			return false
		}
		text := strings.ToLower(err.Error())
		isNamed := strings.Contains(text, strconv.Quote(other.name())+" not found") ||
			strings.Contains(text, "name "+other.name()+" was found")
		return isNamed && strings.Contains(text, strings.ToLower(other.wanted.GetKind()))
	})
}

func causesOf(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(status.Status().Details.Causes), func(cause metav1.StatusCause) bool { return cause.Field == "" })
}

// explain names each field that is refused. The cluster quotes the field's value before its reason, and that may be a whole template.
func explain(err error) string {
	var reasons []string
	for _, cause := range causesOf(err) {
		if strings.HasSuffix(cause.Message, ": field is immutable") {
			cause.Message = "field is immutable"
		}
		reasons = append(reasons, cause.Field+": "+cause.Message)
	}
	if len(reasons) == 0 {
		return err.Error()
	}
	return strings.Join(reasons, "; ")
}

// explainForSecret passes on only such words of the cluster as can't quote a Secret's data.
func explainForSecret(err error) string {
	if _, isOwn := errors.AsType[ownRefusal](err); isOwn {
		return err.Error()
	}
	isOfWebhook := strings.Contains(err.Error(), "admission webhook") || strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	if (lacksRight(err) || exceedsQuota(err)) && !isOfWebhook {
		return err.Error()
	}
	var reasons []string
	for _, cause := range causesOf(err) {
		reason := strings.ToLower(strings.TrimPrefix(string(cause.Type), "FieldValue"))
		if strings.Contains(cause.Message, "field is immutable") {
			reason = "field is immutable"
		}
		reasons = append(reasons, cause.Field+": "+reason)
	}
	if len(reasons) == 0 || isOfWebhook {
		return fmt.Sprintf("the cluster refuses it (%s); its words are left out, since they can quote the Secret's data", reasonOf(err))
	}
	return strings.Join(reasons, "; ")
}
