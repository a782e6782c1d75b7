package rebuild

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// Change is how a copy's values differ from the original's.
type Change struct {
	// From and To are the namespaces.
	From, To string
	Renames  Renames
	Classes  map[string]string
}

// Text returns a text with the copy's hosts, and the addresses of its own Services.
func (c Change) Text(text string) string {
	return string(bundle.MoveAddresses([]byte(c.Renames.Apply(text)), c.From, c.To))
}

// Values returns the copy's values. The original's stay as they are.
func (c Change) Values(original freeform.Object) freeform.Object {
	values := rewrite(original, c.Text)
	bundle.MapClasses(values, c.Classes)
	return values
}

// IngressHost returns the host that an instance's integration names, or "".
func IngressHost(instance *appsv1alpha1.ApplicationInstance) string {
	if integrations := instance.Spec.Integrations; integrations != nil && integrations.Ingress != nil {
		return integrations.Ingress.Host
	}
	return ""
}

// Settings is all that an instance gives its chart.
type Settings struct {
	Values      freeform.Object
	IngressHost string
	// SecretTexts is what spec.secretValues refers to.
	SecretTexts []string
}

func (s Settings) mention(host string) bool {
	return strings.EqualFold(s.IngressHost, host) || Mentions(s.Values, host) ||
		slices.ContainsFunc(s.SecretTexts, func(text string) bool { return Mentions(freeform.Object{"": text}, host) })
}

// CheckRenames refuses to rename a host that the original neither serves nor names: it is a slip.
func (c Change) CheckRenames(hosts []string, original Settings) error {
	for _, old := range slices.Sorted(maps.Keys(c.Renames)) {
		if !slices.Contains(hosts, old) && !original.mention(old) {
			return fmt.Errorf("--host: the original doesn't serve %s, and its values don't name it", old)
		}
	}
	return nil
}

// SharedHosts returns the original's hosts that the copy still names, and those that can't be followed
// because the original doesn't name them either: the chart has them as defaults, or puts them together.
// One that was asked for as a new name is in neither list.
func (c Change) SharedHosts(hosts []string, original, copied Settings) (named, hidden []string) {
	asked := slices.Collect(maps.Values(c.Renames))
	for _, host := range hosts {
		switch {
		case slices.Contains(asked, host):
		case copied.mention(host):
			named = append(named, host)
		case !original.mention(host):
			hidden = append(hidden, host)
		}
	}
	return named, hidden
}
