package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

var (
	credentialSuffixes = []string{"password", "passwd", "passphrase", "token", "accesskey", "accesskeyid", "apikey", "secretkey", "clientsecret"}
	keySeparators      = strings.NewReplacer("_", "", "-", "", ".", "")
	privateKey         = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY`)
)

// inlineSecrets finds the strings in an instance's values that look like credentials.
func inlineSecrets(value any, path *field.Path) []Finding {
	return credentials(value, path, "which every reader of this instance could see; move it to a Secret and use spec.secretValues or spec.values.secretRef")
}

// credentials finds the strings that look like credentials. Each finding's message ends in advice.
func credentials(value any, path *field.Path, advice string) []Finding {
	var findings []Finding
	add := func(path *field.Path, judged, what string) {
		findings = append(findings, Finding{Reason: appsv1alpha1.ReasonInlineSecret, Field: path.String(), judged: judged,
			Message: what + ", " + advice})
	}
	var walk func(value any, key, parent string, path *field.Path)
	walk = func(value any, key, parent string, path *field.Path) {
		switch value := value.(type) {
		case freeform.Object:
			for _, child := range slices.Sorted(maps.Keys(value)) {
				name := child
				// In an environment list, the name beside a value is its key.
				if variable, ok := value["name"].(string); ok && child == "value" {
					name = variable
				}
				walk(value[child], name, key, freeform.Child(path, child))
			}
		case []any:
			for i, item := range value {
				walk(item, key, parent, path.Index(i))
			}
		case string:
			if value != "" && namesCredential(key, parent) && !wholeVariable.MatchString(value) || privateKey.MatchString(value) {
				add(path, value, "looks like a credential")
			} else if embedded := embeddedCredentials(value, key); len(embedded) > 0 {
				// The text around a credential that is stored already stays editable.
				add(path, strings.Join(embedded, "\n"), "seems to hold a credential in a URL or a connection string")
			}
		}
	}
	walk(value, "", "", path)
	return findings
}

// namesCredential tells a key that holds a credential from one that says where
// to find it, as existingSecret, tokenSecretKey and secretKeys.password do.
func namesCredential(key, parent string) bool {
	key = keySeparators.Replace(strings.ToLower(key))
	if !slices.ContainsFunc(credentialSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) }) {
		return false
	}
	if stem, ok := strings.CutSuffix(key, "secretkey"); ok && namesCredential(stem, "") {
		return false
	}
	parent = strings.ToLower(parent)
	return !strings.Contains(key, "existing") && !strings.Contains(parent, "existingsecret") &&
		parent != "secretkeys" && !strings.HasSuffix(parent, "secretref") && !strings.HasSuffix(parent, "keyref")
}
