package plans

import (
	"fmt"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const maxSummary = 1024

// summarize puts a plan into one line. It quotes the plan's failure, so it takes the view that everyone may see.
func summarize(plan *opsv1alpha1.OperationPlan) string {
	if plan.Failure != "" {
		return oneline.Of("No plan can be made: "+plan.Failure, maxSummary)
	}
	actions := map[opsv1alpha1.PlanAction]int{}
	for _, object := range plan.Objects {
		actions[object.Action]++
	}
	summary := fmt.Sprintf("Version %s would add %d, change %d and remove %d objects",
		plan.ToVersion, actions[opsv1alpha1.PlanAdd], actions[opsv1alpha1.PlanChange], actions[opsv1alpha1.PlanRemove])
	if len(plan.Stops) > 0 {
		summary += ", by way of " + strings.Join(plan.Stops, ", ")
	}
	for _, finding := range []struct {
		what  string
		count int
	}{
		{"claims that leave the release", len(plan.DroppedClaims)},
		{"changes that the cluster would refuse", len(plan.Refusals)},
		{"errors against the chart's schema", len(plan.SchemaErrors)},
		{"keys that look mistyped", len(plan.UnknownValues)},
	} {
		if finding.count > 0 {
			summary += fmt.Sprintf("; %s: %d", finding.what, finding.count)
		}
	}
	return oneline.Of(summary, maxSummary)
}
