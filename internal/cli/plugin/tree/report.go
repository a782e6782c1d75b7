package tree

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// FromReport returns the tree that Read does, from the server's report. That needs no right on the objects.
func FromReport(instance *appsv1alpha1.ApplicationInstance, report *appsv1alpha1.ApplicationInstanceReport) []view.Node {
	if instance.Spec.Chart == nil || instance.Spec.Release == nil {
		return nil
	}
	// node returns the row of a Flux object, and whether it is reported.
	node := func(kind, name string) (view.Node, bool) {
		i := slices.IndexFunc(report.FluxObjects, func(object appsv1alpha1.FluxObjectReport) bool { return object.Kind == kind })
		if i >= 0 {
			return view.Node{Name: kind + "/" + report.FluxObjects[i].Name, State: reportedState(report.FluxObjects[i])}, true
		}
		state := view.State{Style: terminal.Faint, Word: "Not created"}
		if view.InstanceState(instance).Reason == appsv1alpha1.ReasonReleaseConflict {
			state.Word = "Not created, or not this instance's"
		}
		return view.Node{Name: kind + "/" + name, State: state}, false
	}

	release, _ := node("HelmRelease", instance.Spec.Release.Name)
	for _, workload := range report.Workloads {
		state := view.State{Style: terminal.Good, Word: fmt.Sprintf("%d/%d ready", workload.AvailableReplicas, workload.Replicas), Message: workload.Cause}
		if workload.AvailableReplicas < workload.Replicas || workload.Cause != "" {
			state.Style = terminal.Warn
		}
		release.Children = append(release.Children, view.Node{Name: workload.Kind + "/" + workload.Name, State: state})
	}
	below := release
	if chart, reported := node("HelmChart", ""); reported {
		chart.Children = []view.Node{release}
		below = chart
	}
	kind, _ := sourceKind(instance)
	source, _ := node(kind, instance.Spec.Release.Name+"-source")
	// Flux gives a HelmRepository that stands for a registry no status.
	if kind == "HelmRepository" && instance.Spec.Chart.SourceType == appsv1alpha1.ChartSourceOCI && source.State.Word == waitingForFlux {
		source.State = view.State{Style: terminal.Good, Word: "Ready"}
	}
	source.Children = []view.Node{below}
	return []view.Node{source}
}

// reportedState has Flux's message too, since the server has left out what the caller may not read.
func reportedState(object appsv1alpha1.FluxObjectReport) view.State {
	state := fluxState(object.Suspended, object.Conditions)
	if state.Style != terminal.Bad {
		return state
	}
	state.Message = meta.FindStatusCondition(object.Conditions, "Ready").Message
	// After a rollback Ready says only that, and Released has the failure.
	if released := meta.FindStatusCondition(object.Conditions, "Released"); released != nil && released.Status == metav1.ConditionFalse {
		state.Message = cmp.Or(released.Message, state.Message)
	}
	return state
}
