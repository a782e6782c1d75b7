package volsync

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/inplace"
)

func (restore) Contents(run engines.Run) (inplace.Contents, error) {
	var plan restorePlan
	err := run.Checkpoint(&plan)
	return inplace.Contents{Claims: []string{plan.Claim}, Origin: plan.Origin}, err
}

func (restore) Made(run engines.Run, object metav1.Object) bool {
	return run.Owns(object)
}

// origin finds the Backup whose snapshot the parameters choose, among those that still
// exist. VolSync offers no way to look into a repository.
func origin(ctx context.Context, run engines.Run, p restoreParameters) (inplace.Origin, error) {
	sources, err := backupsTo(ctx, run, p)
	if err != nil {
		return inplace.Origin{}, err
	}
	sources = slices.DeleteFunc(sources, func(source replication) bool {
		asOf, err := time.Parse(time.RFC3339, p.RestoreAsOf)
		return err == nil && source.CreationTimestamp.After(asOf) || !savedLine.MatchString(source.Status.LatestMoverStatus.Logs)
	})
	if previous := int(ptr.Deref(p.Previous, 0)); previous < len(sources) {
		return inplace.OriginOf(claims.ReadRecord(&sources[previous]).Instance(run.Target.Name)), nil
	}
	return inplace.Origin{}, nil
}
