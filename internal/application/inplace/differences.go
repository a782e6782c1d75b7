package inplace

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// remarkOnDifferences names the Secrets and images that the restore leaves different from the backup's.
func (r *restore) remarkOnDifferences(ctx context.Context) error {
	description, err := r.describeSource(ctx)
	if err != nil {
		return err
	}
	var changed []string
	if description != nil && !r.restoresSecrets() {
		if changed, err = description.ChangedSecrets(ctx, r.run.Client, r.run.Operation.Namespace); err != nil {
			return err
		}
	}
	r.Remarks = append(r.Remarks, r.differences(description, changed)...)
	return nil
}

// previewDifferences is remarkOnDifferences for the server, which can't read Secrets, and goes by the RestorePoint.
func (r *restore) previewDifferences(ctx context.Context, description *bundle.Description) ([]string, error) {
	if description == nil || r.restoresSecrets() {
		return r.differences(description, nil), nil
	}
	backup := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Name: description.Source.Operation, UID: description.Source.OperationUID}}
	var point opsv1alpha1.RestorePoint
	key := client.ObjectKey{Namespace: r.run.Operation.Namespace, Name: engines.Run{Operation: backup}.ObjectName()}
	err := r.run.Client.Get(ctx, key, &point)
	remarks := r.differences(description, point.Status.ChangedSecrets)
	if apierrors.IsNotFound(err) && len(description.Secrets) > 0 {
		remarks = append(remarks, "the Secrets stay as they are, and may differ from the backup's; restoreSecrets puts them back")
	}
	return remarks, client.IgnoreNotFound(err)
}

func (r *restore) differences(description *bundle.Description, changedSecrets []string) (remarks []string) {
	if r.startsInstance() && !description.HoldsApplication() {
		remarks = append(remarks, "the backup holds only volumes, so a password that the chart generates won't be the one that the data has")
	}
	if len(changedSecrets) > 0 {
		remarks = append(remarks, fmt.Sprintf("%s %s %s from the backup's, and the data may need the former; restoreSecrets puts %s back",
			engines.Plural(len(changedSecrets), "Secret", "Secrets"), claims.Join(changedSecrets),
			engines.Plural(len(changedSecrets), "differs", "differ"), engines.Plural(len(changedSecrets), "it", "them")))
	}
	if description == nil || r.reverts() || r.startsInstance() {
		return remarks
	}
	running := sets.New(bundle.ImagesOf(r.namespace.Application(r.run.Target))...)
	if gone := sets.New(description.Images...).Difference(running); gone.Len() > 0 {
		instead := claims.Join(sets.List(running.Delete(description.Images...)))
		remarks = append(remarks, fmt.Sprintf("the data was written by %s, and the application now runs %s; release Revert puts the values back",
			oneline.Of(claims.Join(sets.List(gone)), 300), oneline.Of(cmp.Or(instead, "without"), 300)))
	}
	return remarks
}
