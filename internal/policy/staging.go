package policy

import (
	"regexp"

	"k8s.io/apimachinery/pkg/types"
)

// stagingPrefix and an Operation's UID make the name of its staging namespace. The name alone
// says whose it is, because Velero can create a deleted namespace again, without our labels.
const stagingPrefix = "vworkspace-staging-"

var stagingPattern = regexp.MustCompile(`^` + stagingPrefix + `([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

// StagingNamespace returns the name of the namespace in which an Operation stages volumes.
func StagingNamespace(operation types.UID) string {
	return stagingPrefix + string(operation)
}

// StagingOperation returns the Operation that a namespace of this name stages for, or nothing.
func StagingOperation(namespace string) types.UID {
	if match := stagingPattern.FindStringSubmatch(namespace); match != nil {
		return types.UID(match[1])
	}
	return ""
}
