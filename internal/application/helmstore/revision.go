package helmstore

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The labels of a Secret that holds a revision.
const (
	OwnerLabel   = "owner"
	NameLabel    = "name"
	StatusLabel  = "status"
	VersionLabel = "version"
	// Owner is the value of OwnerLabel.
	Owner = "helm"
)

// Status is how far Helm has come with a revision.
type Status string

// The statuses that we tell apart.
const (
	PendingInstall  Status = "pending-install"
	PendingUpgrade  Status = "pending-upgrade"
	PendingRollback Status = "pending-rollback"
	Deployed        Status = "deployed"
	Failed          Status = "failed"
	Superseded      Status = "superseded"
	Uninstalled     Status = "uninstalled"
)

// Pending reports whether Helm is at work on the revision.
func (s Status) Pending() bool {
	return s == PendingInstall || s == PendingUpgrade || s == PendingRollback
}

// Revision is what a Secret's metadata says about the revision in it.
type Revision struct {
	Secret  string
	UID     types.UID
	Number  int32
	Status  Status
	Created time.Time
}

// Current returns, of a release's Secrets, the revisions whose objects can be in the
// cluster: the newest, and after it the deployed one if that is another.
func Current(release string, secrets []metav1.PartialObjectMetadata) []Revision {
	var revisions []Revision
	for _, secret := range secrets {
		number, err := strconv.ParseInt(secret.Labels[VersionLabel], 10, 32)
		status := Status(secret.Labels[StatusLabel])
		if err == nil && secret.Name == SecretName(release, int(number)) && status != Superseded && status != Uninstalled {
			revisions = append(revisions, Revision{secret.Name, secret.UID, int32(number), status, secret.CreationTimestamp.Time})
		}
	}
	if len(revisions) == 0 {
		return nil
	}
	slices.SortFunc(revisions, func(a, b Revision) int { return int(b.Number) - int(a.Number) })
	if deployed := slices.IndexFunc(revisions, func(r Revision) bool { return r.Status == Deployed }); deployed > 0 {
		return []Revision{revisions[0], revisions[deployed]}
	}
	return revisions[:1]
}
