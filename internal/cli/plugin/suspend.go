package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func (s *session) suspend() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:               "suspend NAME [flags]",
		Short:             "Stop deploying changes; the application keeps running",
		Example:           "  kubectl vworkspace suspend blog",
		ValidArgsFunction: s.completeInstances,
	}
	w.addFlags(cmd, "the controller has suspended the release")
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		instance, err := s.setSuspend(ctx, &w, name, true)
		if err != nil {
			return err
		}
		g := s.readiness(name, "")
		g.look = func(instance *appsv1alpha1.ApplicationInstance) (view.State, string, bool) {
			suspended := meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionSuspended)
			return view.InstanceState(instance), "", isObserved(instance) && suspended
		}
		g.judge = func(*terminal.Page, *appsv1alpha1.ApplicationInstance) error { return nil }
		return conclude(ctx, s, &w, "suspended", instance, g)
	})
}

func (s *session) resume() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:               "resume NAME [flags]",
		Short:             "Deploy changes to a suspended application again",
		Example:           "  kubectl vworkspace resume blog --wait",
		ValidArgsFunction: s.completeInstances,
	}
	w.addFlags(cmd, "the application is Ready")
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		instance, err := s.setSuspend(ctx, &w, name, false)
		if err != nil {
			return err
		}
		return conclude(ctx, s, &w, "resumed", instance, s.readiness(name, ""))
	})
}

func (s *session) setSuspend(ctx context.Context, w *writeFlags, name string, suspend bool) (*appsv1alpha1.ApplicationInstance, error) {
	return s.setSwitch(ctx, w, name, "suspend", suspend, func(spec *appsv1alpha1.ApplicationInstanceSpec) { spec.Suspend = suspend })
}

// setSwitch sets a boolean field of an instance's spec. For a dry run on the client, preview does the same to a copy.
func (s *session) setSwitch(ctx context.Context, w *writeFlags, name, field string, value bool,
	preview func(*appsv1alpha1.ApplicationInstanceSpec),
) (*appsv1alpha1.ApplicationInstance, error) {
	if w.dryRun != dryRunClient {
		return s.instances().Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{%q:%t}}`, field, value), w.patchOptions())
	}
	instance, err := s.instances().Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		preview(&instance.Spec)
	}
	return instance, err
}

func (s *session) retry() *cobra.Command {
	var w writeFlags
	cmd := &cobra.Command{
		Use:               "retry NAME [flags]",
		Short:             "Try a failed install, upgrade or chart fetch again",
		Example:           "  kubectl vworkspace retry blog --wait",
		ValidArgsFunction: s.completeInstances,
	}
	w.addFlags(cmd, "the application is Ready, or has failed again")
	return s.takes(cmd, anInstance(), func(ctx context.Context, name string) error {
		instance, err := s.instances().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if instance.Spec.Suspend {
			return withHint(fmt.Errorf("%s is suspended, so nothing would be tried", name), "First run: %s", s.command("resume", name))
		}
		if instance.Spec.Stopped {
			return withHint(fmt.Errorf("%s is stopped, so nothing would be tried", name), "First run: %s", s.command("start", name))
		}
		token := s.clock.Now().UTC().Format(time.RFC3339Nano)
		metav1.SetMetaDataAnnotation(&instance.ObjectMeta, appsv1alpha1.RetryAnnotation, token)
		if w.dryRun != dryRunClient {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, appsv1alpha1.RetryAnnotation, token)
			if instance, err = s.instances().Patch(ctx, name, types.MergePatchType, patch, w.patchOptions()); err != nil {
				return err
			}
		}
		// An annotation raises no generation, and an attempt that fails within a second leaves the same status.
		// So only a later write shows the new attempt.
		return conclude(ctx, s, &w, "asked to retry", instance, s.readiness(name, instance.ResourceVersion))
	})
}
