// Package clusterid refuses an object that is labelled for another cluster.
package clusterid

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// New returns the plugin.
func New(reader lookup.Reader) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[client.Object]) error {
		id := r.Object.GetLabels()[appsv1alpha1.ClusterIDLabel]
		if id == "" || r.Old != nil && r.Old.GetLabels()[appsv1alpha1.ClusterIDLabel] == id {
			return nil
		}
		cluster, isCluster := r.Object.(*opsv1alpha1.Cluster)
		if !isCluster {
			var err error
			if cluster, err = reader.Cluster(ctx); err != nil {
				return err
			}
		}
		if cluster == nil || cluster.Spec.ClusterID == "" || cluster.Spec.ClusterID == id {
			return nil
		}
		return r.Forbid("its label %s names cluster %q, but the Cluster's spec.clusterId is %q; check which cluster you are using, or correct or remove the label",
			appsv1alpha1.ClusterIDLabel, id, cluster.Spec.ClusterID)
	}, admission.Create, admission.Update)
}
