package plugin

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func (s *session) stop() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:               "stop NAME [flags]",
		Short:             "Stop an application's workloads and CronJobs, and keep its data",
		Example:           "  kubectl vworkspace stop blog --wait",
		ValidArgsFunction: s.completeInstances,
	}
	w.addFlags(cmd, "the application's Pods are gone")
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		instance, err := s.setStopped(ctx, &w, name, true)
		if err != nil {
			return err
		}
		return conclude(ctx, s, &w, "asked to stop", instance, s.stopping(name))
	})
}

func (s *session) start() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:               "start NAME [flags]",
		Short:             "Start a stopped application again",
		Example:           "  kubectl vworkspace start blog --wait --timeout 10m",
		ValidArgsFunction: s.completeInstances,
	}
	w.addFlags(cmd, "the application is Healthy")
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		instance, err := s.setStopped(ctx, &w, name, false)
		if err != nil {
			return err
		}
		return conclude(ctx, s, &w, "asked to start", instance, s.starting(name))
	})
}

func (s *session) setStopped(ctx context.Context, w *writeFlags, name string, stopped bool) (*appsv1alpha1.ApplicationInstance, error) {
	return s.setSwitch(ctx, w, name, "stopped", stopped, func(spec *appsv1alpha1.ApplicationInstanceSpec) { spec.Stopped = stopped })
}

// stopping waits until an instance's health is Stopped, or can't become that.
func (s *session) stopping(name string) goal[*appsv1alpha1.ApplicationInstance] {
	g := s.readiness(name, "")
	g.look = func(instance *appsv1alpha1.ApplicationInstance) (view.State, string, bool) {
		state := view.InstanceState(instance)
		return state, "", view.IsStopped(instance) || !instance.Spec.Stopped || hasFailed(state) || state.Reason == appsv1alpha1.ReasonVolumeAtRisk
	}
	g.judge = func(page *terminal.Page, instance *appsv1alpha1.ApplicationInstance) error {
		switch {
		case !instance.Spec.Stopped:
			return fmt.Errorf("%s was started again before it had stopped", name)
		case !view.IsStopped(instance):
			return s.troubleWith(instance, "is not known to have stopped")
		}
		// It names what is left running.
		if warning := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionWarning); warning != nil {
			page.Line(terminal.Warn, "Warning: "+warning.Message)
		}
		return nil
	}
	return g
}

// starting waits until an instance is Healthy. An application that is slow to start is Down meanwhile, so that ends no wait.
func (s *session) starting(name string) goal[*appsv1alpha1.ApplicationInstance] {
	g := s.readiness(name, "")
	judgeReadiness := g.judge
	g.look = func(instance *appsv1alpha1.ApplicationInstance) (view.State, string, bool) {
		state, health := view.InstanceState(instance), instance.Status.Health
		runs := health == appsv1alpha1.HealthHealthy || instance.Spec.Mode == appsv1alpha1.ModePlaceholder
		deploysNothing := instance.Spec.Suspend && isObserved(instance)
		failed := hasFailed(state) && state.Reason != appsv1alpha1.ReasonWorkloadUnavailable && health != appsv1alpha1.HealthProgressing
		return state, "", runs && (isReady(instance) || deploysNothing) || failed || instance.Spec.Stopped
	}
	g.judge = func(page *terminal.Page, instance *appsv1alpha1.ApplicationInstance) error {
		switch {
		case instance.Spec.Stopped:
			return fmt.Errorf("%s was stopped again before it had started", name)
		case instance.Spec.Suspend && instance.Status.Health == appsv1alpha1.HealthHealthy:
			return nil
		}
		return judgeReadiness(page, instance)
	}
	return g
}
