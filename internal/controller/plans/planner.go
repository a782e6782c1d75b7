package plans

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// nextTurn sends a namespace to the end of the queue. Zero would mean never.
const nextTurn = time.Nanosecond

// planner computes the plans that are wanted and not kept.
type planner struct {
	*cluster
	// kept is a cache of the kept plans' metadata.
	kept    client.Reader
	config  *rest.Config
	compute func(context.Context, chartplan.Request) (chartplan.Result, error)
}

// Reconcile takes the name of a namespace, and computes one of its plans.
func (p *planner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	wanting, err := p.wanting(ctx, request.Name)
	if err != nil || request.Name == "" {
		return reconcile.Result{}, err
	}
	slices.SortFunc(wanting, func(a, b *opsv1alpha1.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	var errs []error
	for _, op := range wanting {
		s, err := p.subjectIfDue(ctx, op, wanting)
		if s != nil && err == nil {
			if err = p.plan(ctx, s); err == nil {
				return reconcile.Result{RequeueAfter: nextTurn}, nil
			}
		}
		// An Operation whose objects can't be read must not hold up the others.
		if err != nil {
			errs = append(errs, fmt.Errorf("planning Operation %s: %w", op.Name, err))
		}
		if errors.Is(err, errNotKept) {
			break
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// subjectIfDue returns nil for an Operation that has its plan, or whose time hasn't come.
func (p *planner) subjectIfDue(ctx context.Context, op *opsv1alpha1.Operation, wanting []*opsv1alpha1.Operation) (*subject, error) {
	// A planOnly Upgrade may yet wait for its namespace's gate.
	hasYetToStart := policy.IsPlanOnly(op) && op.Status.Phase != opsv1alpha1.PhaseRunning
	if hasYetToStart || !policy.HasTurnForPlan(op, wanting) {
		return nil, nil
	}
	// The cache may lack the plan that was kept a moment ago.
	for _, reader := range []client.Reader{p.kept, p.live} {
		if kept, err := p.keptFor(ctx, reader, op); kept != nil || err != nil {
			return nil, err
		}
	}
	return p.readSubject(ctx, op)
}

// errNotKept marks an error that came once a chart may have been rendered, which uses up the namespace's turn.
var errNotKept = errors.New("the plan is not kept")

// plan computes a plan and keeps it, unless it is out of date by then.
func (p *planner) plan(ctx context.Context, s *subject) error {
	plan, err := p.compose(ctx, s)
	if err != nil {
		return err
	}
	now, err := p.readSubject(ctx, s.op)
	if err == nil && now != nil && (now.basis == s.basis || policy.IsPlanOnly(s.op)) {
		err = p.keep(ctx, s.op, plan)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotKept, err)
	}
	return nil
}

// keep stores as much of a plan as has room.
func (p *planner) keep(ctx context.Context, op *opsv1alpha1.Operation, plan *keptplan.Plan) error {
	secret, err := keptplan.NewSecret(p.Namespace, op, plan)
	for _, shorten := range shortenings {
		if !errors.Is(err, keptplan.ErrTooLarge) {
			break
		}
		shorten(plan)
		secret, err = keptplan.NewSecret(p.Namespace, op, plan)
	}
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(p.live.Create(ctx, secret))
}
