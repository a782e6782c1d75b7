// Package limits holds each namespace to its share of the server: so many unfinished Operations, and so many bytes.
package limits

import (
	"context"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/lookup"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// childrenFactor times the limit is how many unfinished Operations a namespace may reach by its workflows' children.
// Those must not fail for the limit, but a tenant writes the workflow, so they can't be without one.
const childrenFactor = 2

// plugin is no rule.Func, because it sees every kind, and statuses too.
type plugin struct {
	*admission.Handler
	ledger  *Ledger
	reader  lookup.Reader
	checker *access.Checker
	// isLoaded is set once the Ledger has heard from all its Feeds.
	isLoaded atomic.Bool
}

// Plugin returns the plugin that refuses writes past a namespace's limits.
func Plugin(ledger *Ledger, reader lookup.Reader, checker *access.Checker) admission.ValidationInterface {
	return &plugin{Handler: admission.NewHandler(admission.Create, admission.Update), ledger: ledger, reader: reader, checker: checker}
}

// demand is what a write asks of its namespace.
type demand struct {
	write
	weight, added weight
	// isPaced is set for a write that must wait while old versions fill the namespace's room. It leaves replaced bytes of them.
	isPaced  bool
	replaced int64
}

func demandOf(w write) demand {
	before := weigh(w.old)
	d := demand{write: w, weight: weigh(w.object)}
	d.added = d.weight.beyond(before)
	if w.old == nil {
		d.isPaced = d.weight.bytes > 0 && !w.savesData()
	} else if d.weight.bytes > 0 && !w.isOfStatus() && !w.isOneOff() {
		d.isPaced, d.replaced = true, before.bytes
	}
	return d
}

// Validate implements admission.ValidationInterface.
func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w := writeOf(a)
	if w.object == nil || a.GetNamespace() == "" {
		return nil
	}
	d := demandOf(w)
	if d.added == (weight{}) && !d.isPaced {
		return nil
	}
	err := lookup.Confirmed(p.reader, func(reader lookup.Reader) error {
		refused := p.admit(ctx, reader, d)
		if refused == nil {
			return nil
		}
		if isExcused, err := p.isControllersWork(ctx, w); isExcused || err != nil {
			return err
		}
		return refused
	})
	if own := refusal.Own(err); own != nil {
		return own.About(a.GetKind().GroupKind(), a.GetResource().GroupResource(), w.object.GetName())
	}
	return err
}

// isControllersWork reports whether the controller is going on with work that has been admitted. That counts, and is never refused.
func (p *plugin) isControllersWork(ctx context.Context, w write) (bool, error) {
	_, isPoint := w.object.(*opsv1alpha1.RestorePoint)
	if !w.isOfStatus() && !w.createsChild() && !w.namesControllersManager() && (!isPoint || w.old != nil) {
		return false, nil
	}
	return p.checker.NewSession().IsDelegate(ctx, w.GetUserInfo(), metav1.NamespaceAll)
}

func (p *plugin) admit(ctx context.Context, reader lookup.Reader, d demand) error {
	namespace, err := lookup.OperationPolicy(ctx, reader, d.GetNamespace())
	// An object can outlast its namespace, and the defaults hold then.
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// Until it is settled, an account may overstate what this process has written, but never understates it.
	if p.isLoaded.Load() && p.reserve(ctx, d, namespace.Limits()) == nil {
		return nil
	}
	if err := p.ledger.settle(ctx, d.GetNamespace()); err != nil {
		return refusal.Unavailable("the namespace's use of its limits can't be read", err)
	}
	p.isLoaded.Store(true)
	return p.reserve(ctx, d, namespace.Limits())
}

// reserve holds room for a write until its request has ended, or says why there is none.
func (p *plugin) reserve(ctx context.Context, d demand, limits policy.Limits) (err error) {
	p.ledger.edit(d.GetNamespace(), func(a *account) {
		if err = a.check(d, limits); err != nil || d.IsDryRun() {
			return
		}
		a.reservations = append(a.reservations, &reservation{uid: d.object.GetUID(), weight: d.weight, replaced: d.replaced, ended: ctx.Done()})
		// If this fails, the next request's settling drops the reservation.
		context.AfterFunc(ctx, func() { _ = p.ledger.settle(context.WithoutCancel(ctx), d.GetNamespace()) })
	})
	return err
}

func (a *account) check(d demand, limits policy.Limits) error {
	used := a.use(d.object.GetUID())
	mostOperations := limits.UnfinishedOperations
	if d.createsChild() {
		mostOperations *= childrenFactor
	}
	if d.added.operations > 0 && used.operations >= mostOperations {
		return refusal.Forbidden(opsv1alpha1.CauseLimitExceeded,
			"namespace %q has %d unfinished Operations, and its limit unfinishedOperations is %d; wait for some to finish or cancel them, %s",
			d.GetNamespace(), used.operations, limits.UnfinishedOperations, askToRaise("unfinishedOperations"))
	}
	isOver := d.added.bytes > 0 && used.bytes+d.added.bytes > limits.StoredBytes
	if isOver && !d.savesData() && !a.maySteer(d) {
		return refusal.Forbidden(opsv1alpha1.CauseLimitExceeded,
			"the objects of namespace %q hold %s beyond the first %s of each, this write adds %s, and its limit storedBytes is %s; "+
				"delete or shrink large objects, %s", d.GetNamespace(), describeBytes(used.bytes), describeBytes(freeBytes),
			describeBytes(d.added.bytes), describeBytes(limits.StoredBytes), askToRaise("storedBytes"))
	}
	if seconds := a.secondsToWait(used.bytes, limits.StoredBytes); seconds > 0 && d.isPaced && !d.IsDryRun() {
		return apierrors.NewTooManyRequests(fmt.Sprintf(
			"namespace %q has rewritten or deleted large objects faster than its limit storedBytes of %s allows; try again in %d seconds, %s",
			d.GetNamespace(), describeBytes(limits.StoredBytes), seconds, askToRaise("storedBytes")), seconds)
	}
	if known, isKnown := a.entries[d.object.GetUID()]; isOver && isKnown && !d.IsDryRun() {
		known.steered += d.added.bytes
		a.entries[d.object.GetUID()] = known
	}
	return nil
}

// maySteer lets a cancellation or the like add the few bytes that it takes, but not be a way to add more and more.
func (a *account) maySteer(d demand) bool {
	return d.steers() && a.entries[d.object.GetUID()].steered+d.added.bytes <= steeringBytes
}

func askToRaise(limit string) string {
	return "or ask an administrator to raise limits." + limit + " in the Cluster's spec.namespacePolicies"
}

func describeBytes(bytes int64) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.5g MiB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.4g KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%d bytes", bytes)
}
