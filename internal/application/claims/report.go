package claims

import (
	"fmt"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// Reasons that the backup engines share.
const (
	reasonClaimExists      = "ClaimExists"
	reasonClaimNotFound    = "ClaimNotFound"
	ReasonClaimNotBound    = "ClaimNotBound"
	ReasonClaimInUse       = "ClaimInUse"
	ReasonBackupNotFound   = "BackupNotFound"
	ReasonBackupReplaced   = "BackupReplaced"
	ReasonBackupNotUsable  = "BackupNotUsable"
	ReasonVolumesMissed    = "VolumesMissed"
	ReasonAwaitingConsumer = "AwaitingConsumer"
	ReasonObjectRefused    = "ObjectRefused"
)

// Exists fails a restore that would have to overwrite claims.
func Exists(names []string, remedy string) engines.Result {
	return engines.Report(engines.Failed, reasonClaimExists,
		"the restore would overwrite %s (%s), and inPlace is not set; nothing was changed: set inPlace to replace %s, %s",
		engines.Plural(len(names), "an existing claim", "existing claims"), Join(names), engines.Plural(len(names), "it", "them"), remedy)
}

// Replaced fails a Restore whose backup is another by now.
func Replaced(kind, name string) engines.Result {
	return engines.Report(engines.Failed, ReasonBackupReplaced,
		"%s %s is not the one that this Restore was admitted for; create a new Restore", kind, name)
}

// Join lists names for a message, the first ten of them.
func Join(names []string) string {
	return engines.Abridge(names, 10)
}

// Refused turns the cluster's refusal of a new object into a failure, since trying
// again won't help. It hands any other error back.
func Refused(kind, name string, err error) (engines.Result, error) {
	if refusal.Final(err) {
		return engines.Report(engines.Failed, ReasonObjectRefused, "the cluster refused %s %s: %v", kind, name, err), nil
	}
	return engines.Result{}, fmt.Errorf("creating %s %s: %w", kind, name, err)
}
