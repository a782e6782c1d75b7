package claims

import (
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Caveats says which of the application's claims no backup could hold.
func (r *InstanceRecord) Caveats() []string {
	if len(r.Unbound) == 0 {
		return nil
	}
	return []string{"left out, as never bound to a volume: " + Join(r.Unbound)}
}

// WithCaveats ends a backup's message with what a restore from it would refuse or lose.
func WithCaveats(result engines.Result, caveats []string) engines.Result {
	result.Message = strings.Join(append([]string{result.Message}, caveats...), "; ")
	return result
}
