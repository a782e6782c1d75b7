package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// pointNamedBy returns the restore point that --from names, or nil if it names an Operation.
// Where both have that name the Operation wins, even one that is called latest.
func (s *session) pointNamedBy(ctx context.Context, r *request, target, from string) (*opsv1alpha1.RestorePoint, error) {
	if strings.Contains(from, "/") {
		name, err := aRestorePoint().name(from)
		if err != nil {
			return nil, nil
		}
		return s.restorePoints().Get(ctx, name, metav1.GetOptions{})
	}
	_, err := s.operations().Get(ctx, from, metav1.GetOptions{})
	switch {
	case err == nil:
		return nil, nil
	case from == latest:
		return s.latestPoint(ctx, target, r.engine)
	}
	point, pointErr := s.restorePoints().Get(ctx, from, metav1.GetOptions{})
	switch {
	case pointErr == nil:
		return point, nil
	case follow.IsGone(err) && follow.IsGone(pointErr) && !r.choosesEngine():
		return nil, withHint(fmt.Errorf("namespace %s has no restore point and no Operation %q", s.namespace, from),
			"To list the backups: %s", s.command("backups", target))
	}
	return nil, nil
}

// latestPoint returns an instance's newest restorable point, of one engine if that is given.
func (s *session) latestPoint(ctx context.Context, target, engine string) (*opsv1alpha1.RestorePoint, error) {
	stored, err := s.pointsOf(ctx, target)
	if err != nil {
		return nil, err
	}
	ofEngine := points.Filter(stored, func(p *opsv1alpha1.RestorePoint) bool { return engine == "" || string(p.Status.Engine) == engine })
	if newest := points.Newest(ofEngine, s.clock.Now()); newest != nil {
		return newest, nil
	}
	missing := fmt.Errorf("%s has no %s that can be restored", target, strings.TrimSpace(engine+" backup"))
	if len(stored) > 0 {
		return nil, withHint(missing, "To see what it has: %s", s.command("backups", target, "--all"))
	}
	return nil, withHint(missing, "%s", s.howToBackUp(target))
}

// fromPoint makes a request restore a point.
func (s *session) fromPoint(ctx context.Context, r *request, target string, point *opsv1alpha1.RestorePoint) error {
	if _, err := s.instances().Get(ctx, target, metav1.GetOptions{}); follow.IsGone(err) {
		return withHint(err, "To bring a deleted instance back: %s", s.command("recover", target, "--from", point.Name))
	}
	s.errOut.Say(terminal.Plain, "From restore point %s, %s.", point.Name, view.DescribePoint(point, s.clock.Now()))
	r.set("restorePoint", point.Name)
	r.suggest(point.Status.Engine)
	return nil
}

// whichBackup never chooses for the user: the newest backup may hold the very damage to be undone.
func (s *session) whichBackup(ctx context.Context, target, engine string, flags []string) error {
	missing := errors.New("name the backup with --from, or with --param")
	if newest, err := s.latestPoint(ctx, target, engine); err == nil {
		words := append([]string{"restore", target, "--from", newest.Name}, flags...)
		return withHint(missing, "For the newest one: %s", s.command(words...))
	}
	return withHint(missing, "To list the backups: %s", s.command("backups", target))
}

// completeBackups offers what --from of a restore takes.
func (s *session) completeBackups(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	stored, directive := s.completePoints(cmd, args, prefix)
	operations, _ := s.completeSucceeded(opsv1alpha1.TypeBackup)(cmd, args, prefix)
	return append(stored, operations...), directive
}

func (s *session) completeSucceeded(kind opsv1alpha1.OperationType) cobra.CompletionFunc {
	return s.completeOperations(func(op *opsv1alpha1.Operation) bool {
		return op.Spec.Type == kind && op.Status.Phase == opsv1alpha1.PhaseSucceeded
	})
}
