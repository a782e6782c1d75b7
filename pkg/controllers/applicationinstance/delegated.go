package applicationinstance

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// delegated is an Operation that the controller creates in the name of an instance's writer.
type delegated struct {
	// name is empty if there has been none.
	name string
	// operation is nil if it has been deleted.
	operation *opsv1alpha1.Operation
}

func (a delegated) isUnfinished() bool {
	return a.operation != nil && !a.operation.Status.Phase.Terminal()
}

// condition returns the first of these conditions of the Operation that is True, or an empty one.
func (a delegated) condition(conditionTypes ...string) metav1.Condition {
	for _, conditionType := range conditionTypes {
		if a.operation != nil && meta.IsStatusConditionTrue(a.operation.Status.Conditions, conditionType) {
			return *meta.FindStatusCondition(a.operation.Status.Conditions, conditionType)
		}
	}
	return metav1.Condition{}
}

// describe returns a sentence on the Operation's state, with the message of one of its conditions.
func (a delegated) describe(state string, condition metav1.Condition) string {
	if condition.Message == "" {
		return fmt.Sprintf("Operation %s %s.", a.name, state)
	}
	return fmt.Sprintf("Operation %s %s (%s): %s", a.name, state, condition.Reason, asSentence(condition.Message))
}

// asSentence ends a text with one full stop, and leaves room in a message for the advice.
func asSentence(text string) string {
	return strings.TrimSuffix(oneline.Of(text, maxMessage/2), ".") + "."
}
