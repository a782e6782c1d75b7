package podrun

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// userRangeAnnotation is where OpenShift notes a namespace's users, as "first/count" or "first-last".
const userRangeAnnotation = "openshift.io/sa.scc.uid-range"

// UserRange holds the users that the Pods of a namespace may run as. It is zero where the platform assigns none.
type UserRange struct {
	First, Last int64
}

// ReadUserRange returns the users of a namespace.
func ReadUserRange(ctx context.Context, reader client.Reader, name string) (UserRange, error) {
	var namespace corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &namespace); client.IgnoreNotFound(err) != nil {
		return UserRange{}, fmt.Errorf("reading namespace %s: %w", name, err)
	}
	return parseUserRange(namespace.Annotations[userRangeAnnotation]), nil
}

func parseUserRange(text string) UserRange {
	var users UserRange
	var separator rune
	if _, err := fmt.Sscanf(strings.TrimSpace(text), "%d%c%d", &users.First, &separator, &users.Last); err != nil {
		return UserRange{}
	}
	if separator == '/' {
		users.Last += users.First - 1
	}
	// Root is never chosen.
	users.First = max(users.First, 1)
	if !strings.ContainsRune("/-", separator) || users.Last < users.First {
		return UserRange{}
	}
	return users
}

// IsAssigned reports whether the platform limits the namespace's users.
func (r UserRange) IsAssigned() bool {
	return r != UserRange{}
}

// Allows reports whether any Pod of the namespace may run as a user.
func (r UserRange) Allows(user int64) bool {
	return !r.IsAssigned() || r.First <= user && user <= r.Last
}
