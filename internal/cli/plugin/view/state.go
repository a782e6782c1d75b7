package view

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
)

// State sums an object up.
type State struct {
	Style terminal.Style
	// Word is the state's name, such as Running.
	Word            string
	Reason, Message string
}

// String returns the state as a sentence.
func (s State) String() string {
	if s.Message == "" {
		return s.Brief()
	}
	return s.Brief() + ": " + s.Message
}

// Brief returns the state without its message.
func (s State) Brief() string {
	if s.Reason == "" || s.Reason == s.Word {
		return s.Word
	}
	return s.Word + " (" + s.Reason + ")"
}

func holding(conditions []metav1.Condition, name string) *metav1.Condition {
	if meta.IsStatusConditionTrue(conditions, name) {
		return meta.FindStatusCondition(conditions, name)
	}
	return nil
}
