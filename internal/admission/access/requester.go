package access

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Record returns a user as the status of an Operation or a schedule keeps them.
func Record(info user.Info) *opsv1alpha1.Requester {
	requester := &opsv1alpha1.Requester{Username: info.GetName(), UID: info.GetUID(), Groups: info.GetGroups()}
	for key, values := range info.GetExtra() {
		if requester.Extra == nil {
			requester.Extra = map[string]opsv1alpha1.ExtraValue{}
		}
		requester.Extra[key] = values
	}
	return requester
}

// Recorded is the reverse of Record.
func Recorded(requester *opsv1alpha1.Requester) user.Info {
	info := &user.DefaultInfo{Name: requester.Username, UID: requester.UID, Groups: requester.Groups, Extra: map[string][]string{}}
	for key, values := range requester.Extra {
		info.Extra[key] = values
	}
	return info
}

// HasCredentials reports whether an authenticator has put a credential among a requester's
// extra attributes, as GKE's does. The requester may be nil.
func HasCredentials(requester *opsv1alpha1.Requester) bool {
	if requester == nil {
		return false
	}
	for key, values := range requester.Extra {
		if isCredential(key, values) {
			return true
		}
	}
	return false
}

// WithoutCredentials returns a copy of a requester that is fit to show.
func WithoutCredentials(requester *opsv1alpha1.Requester) *opsv1alpha1.Requester {
	shown := *requester
	shown.Extra = maps.Clone(requester.Extra)
	if maps.DeleteFunc(shown.Extra, isCredential); len(shown.Extra) == 0 {
		shown.Extra = nil
	}
	return &shown
}

// credentialWords mark the key of a credential.
var credentialWords = []string{"assertion", "token", "secret", "password", "credential", "cookie", "jwt", "signature"}

// maxPlainValue is the most bytes that a name, an ID or a scope is taken to have. A longer value counts as a token.
const maxPlainValue = 128

func isCredential(key string, values opsv1alpha1.ExtraValue) bool {
	// Kubernetes' own keys hold names and IDs, credential-id too.
	if strings.HasPrefix(key, "authentication.kubernetes.io/") {
		return false
	}
	key = strings.ToLower(key)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(key, word) }) ||
		slices.ContainsFunc(values, func(value string) bool { return len(value) > maxPlainValue })
}
