package health

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// fleetOperations finds the runs that wait for a person: those that are halted, and those that a restored store has ended.
func (c Checker) fleetOperations(ctx context.Context) []Finding {
	var list opsv1alpha1.FleetOperationList
	switch err := c.get(ctx, "/apis/"+opsv1alpha1.SchemeGroupVersion.String()+"/fleetoperations", &list); {
	case apierrors.IsForbidden(err):
		return []Finding{unread("FleetOperations", "FleetOperations", err)}
	case err != nil || len(list.Items) == 0:
		// An earlier server has no such kind. Of any other error, the findings of the API say why.
		return nil
	}
	var findings []Finding
	for _, fleet := range list.Items {
		subject, show := "FleetOperation "+fleet.Name, c.Place.Kubectl("describe fleetoperation "+fleet.Name)
		failed := meta.FindStatusCondition(fleet.Status.Conditions, opsv1alpha1.ConditionFailed)
		switch phase := fleet.Status.Phase; {
		case phase == opsv1alpha1.FleetHalted:
			findings = append(findings, Finding{subject, Warning, fmt.Sprintf("is halted; failed instances: %d", fleet.Status.Counts.Failed),
				"See which have failed, then raise spec.maxFailures or set spec.cancel: " + show})
		case phase == opsv1alpha1.FleetFailed && failed != nil && failed.Reason == policy.ReasonStoreRestored:
			findings = append(findings, Finding{subject, Warning,
				"had its run ended by a restored store, so some instances may lack its work",
				"Check the instances. Unless it has a schedule, delete it, and create it again for those that are left: " + show})
		}
	}
	if len(findings) == 0 {
		return []Finding{{Subject: "FleetOperations", Detail: "none is halted, or was ended by a restored store"}}
	}
	return findings
}
