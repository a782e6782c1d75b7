package rebuild

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
)

// hostWord matches as much text as could be one host name, so that example.com is not found in mail.example.com.
var hostWord = regexp.MustCompile(`(?i)(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*`)

// Renames maps the original's host names, in lower case, to the copy's.
type Renames map[string]string

// ParseRenames reads flags of the form OLD=NEW, or NEW alone for the main one of the original's hosts.
func ParseRenames(flags []string, hosts []string, main string) (Renames, error) {
	renames := Renames{}
	for _, flag := range flags {
		old, name, isPair := strings.Cut(strings.ToLower(flag), "=")
		switch {
		case isPair:
		case main != "":
			old, name = main, old
		case len(hosts) == 1:
			old, name = hosts[0], old
		case len(hosts) == 0:
			return nil, errors.New("--host: the backup records no host; write OLD=NEW for one in the values, or use --set")
		default:
			return nil, fmt.Errorf("--host: the original serves %s; write OLD=NEW for each", strings.Join(hosts, ", "))
		}
		for _, host := range []string{old, name} {
			if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(strings.ToLower(host), "*."))) > 0 {
				return nil, fmt.Errorf("--host: %q is no host name; write one such as a.example.com, without a scheme or a port", host)
			}
		}
		if old = strings.ToLower(old); renames[old] != "" {
			return nil, fmt.Errorf("--host: %s is given two new names; write OLD=NEW for each host", old)
		}
		renames[old] = name
	}
	return renames, nil
}

// Apply replaces the hosts in a text, such as a URL.
func (r Renames) Apply(text string) string {
	return hostWord.ReplaceAllStringFunc(text, func(word string) string {
		if name, isRenamed := r[strings.ToLower(word)]; isRenamed {
			return name
		}
		return word
	})
}

// Mentions reports whether a key or a text of some values holds a host name.
func Mentions(values freeform.Object, host string) (isFound bool) {
	rewrite(values, func(text string) string {
		isFound = isFound || slices.Contains(hostWord.FindAllString(strings.ToLower(text), -1), strings.ToLower(host))
		return text
	})
	return isFound
}

// rewrite returns a copy of a value in which each key and text has been passed through a function.
func rewrite[T any](value T, change func(string) string) T {
	var copied any
	switch value := any(value).(type) {
	case string:
		copied = change(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = rewrite(item, change)
		}
		copied = items
	case freeform.Object:
		object := make(freeform.Object, len(value))
		for key, item := range value {
			// A key without a dot is the chart's own word, even if a host is called so.
			if strings.Contains(key, ".") {
				key = change(key)
			}
			object[key] = rewrite(item, change)
		}
		copied = object
	}
	if result, isCopied := copied.(T); isCopied {
		return result
	}
	return value
}
