package claims

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Caveats says which of the application's claims no backup could hold.
func (r *InstanceRecord) Caveats() []string {
	if len(r.Unbound) == 0 {
		return nil
	}
	return []string{"left out, as never bound to a volume: " + Join(r.Unbound)}
}

// StartCaveats tells a Restore for spec.restoreFrom which of the application's claims are not among those held. The record may be nil.
func StartCaveats(run engines.Run, record *Record, held ...string) []string {
	if record == nil || !StartsInstance(run.Operation) {
		return nil
	}
	instance := ptr.Deref(record.Instance(SourceInstance(run)), InstanceRecord{})
	lacking := sets.List(sets.New(instance.Claims...).Delete(held...))
	if len(lacking) == 0 {
		return nil
	}
	return []string{"not in the backup, and so empty in the new instance: " + Join(lacking)}
}

// WithCaveats ends a backup's message with what a restore from it would refuse or lose.
func WithCaveats(result engines.Result, caveats []string) engines.Result {
	result.Message = strings.Join(append([]string{result.Message}, caveats...), "; ")
	return result
}
