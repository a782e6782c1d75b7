package general

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// OneCluster returns the plugin that refuses a second Cluster.
// Two requests at once can both pass; the oldest Cluster then counts.
func OneCluster(reader lookup.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[*opsv1alpha1.Cluster]) error {
		return lookup.Confirmed(reader, func(reader lookup.Reader) error {
			existing, err := reader.Cluster(ctx)
			// Under the same name, the store answers AlreadyExists.
			if err != nil || existing == nil || existing.Name == r.Object.Name {
				return err
			}
			return refusal.Forbidden(opsv1alpha1.CauseClusterExists, "there can be only one Cluster, and %q exists; edit that one", existing.Name)
		})
	}, admission.Create)
}

// ClusterID returns the plugin that refuses an object which is labelled for another cluster. Imported history may be.
func ClusterID(reader lookup.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[client.Object]) error {
		id := r.Object.GetLabels()[appsv1alpha1.ClusterIDLabel]
		unchanged := r.Old != nil && r.Old.GetLabels()[appsv1alpha1.ClusterIDLabel] == id
		if id == "" || unchanged || operation.IsImport(r) {
			return nil
		}
		if cluster, isCluster := r.Object.(*opsv1alpha1.Cluster); isCluster {
			return checkClusterID(id, cluster)
		}
		return lookup.Confirmed(reader, func(reader lookup.Reader) error {
			cluster, err := reader.Cluster(ctx)
			if err != nil {
				return err
			}
			return checkClusterID(id, cluster)
		})
	}, admission.Create, admission.Update)
}

func checkClusterID(id string, cluster *opsv1alpha1.Cluster) error {
	if cluster == nil || cluster.Spec.ClusterID == "" || cluster.Spec.ClusterID == id {
		return nil
	}
	return refusal.Forbidden(opsv1alpha1.CauseWrongCluster, "its label %s names cluster %q, but the Cluster's spec.clusterId is %q; "+
		"check which cluster you are using, or correct or remove the label", appsv1alpha1.ClusterIDLabel, id, cluster.Spec.ClusterID)
}
