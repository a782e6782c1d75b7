package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// halt has no time limit: an engine that is still at work writes to whichever claim has the name.
func (m *machine) halt(ctx context.Context) (engines.Result, error) {
	if m.Begun {
		// The engine would delete a new claim that the application has written to.
		if result, err := m.retainWrittenVolumes(ctx); result != nil || err != nil {
			return ptr.Deref(result, engines.Result{}), err
		}
		result, err := m.delegate(ctx, m.restore.Stop)
		if err != nil && !meta.IsNoMatchError(err) {
			return engines.Result{}, err
		}
		if result.Outcome == engines.Running {
			waiting := m.wait("%s", result.Message)
			waiting.WakeOn = append(waiting.WakeOn, result.WakeOn...)
			return waiting, nil
		}
	}
	return m.enter(stepDiscard), nil
}

// inTheWay reports whether a claim must go before things are as they were.
func (m *machine) inTheWay(c replacedClaim, live *corev1.PersistentVolumeClaim) bool {
	switch {
	case live == nil:
		return false
	case c.Old == nil:
		return m.restore.Made(m.run, live)
	}
	return live.DeletionTimestamp != nil || live.Spec.VolumeName != c.Old.Volume || m.restore.Made(m.run, live)
}

// retainWrittenVolumes retains each volume in the way that may hold more than the backup does.
// It returns a Result while there is one whose name has yet to be stored.
func (m *machine) retainWrittenVolumes(ctx context.Context) (*engines.Result, error) {
	if m.Begun && slices.ContainsFunc(m.namespace.Pods, func(pod corev1.Pod) bool {
		return m.mounts(&pod) && pod.Spec.NodeName != "" && !m.restore.Made(m.run, &pod)
	}) {
		m.Exposed = true
	}
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if !m.inTheWay(c, live) || m.restore.Made(m.run, live) && !m.Exposed {
			continue
		}
		volume, err := m.volumeOf(ctx, live)
		switch {
		case err != nil:
			return nil, err
		case volume == nil:
		case !slices.Contains(m.Retained, volume.Name):
			m.Retained = append(m.Retained, volume.Name)
			return new(m.wait("retaining volume %s, which may have been written to", volume.Name)), nil
		default:
			if err := m.retainVolume(ctx, volume); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// discard frees the claims' names. An application whose claims are untouched is left running.
func (m *machine) discard(ctx context.Context) (engines.Result, error) {
	var doomed []*corev1.PersistentVolumeClaim
	touched := m.Begun
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if m.inTheWay(c, live) {
			doomed = append(doomed, live)
		}
		touched = touched || len(doomed) > 0 || live == nil && c.Old != nil
	}
	if !touched {
		return m.enter(stepRebind), nil
	}
	if result, err := m.retainWrittenVolumes(ctx); result != nil || err != nil {
		return ptr.Deref(result, engines.Result{}), err
	}
	if awaited, err := m.vacate(ctx); err != nil || len(awaited) > 0 {
		return m.wait("waiting for %s to end", claims.Join(awaited)), err
	}
	for _, live := range doomed {
		if live.DeletionTimestamp == nil {
			if err := engines.Delete(ctx, m.run.Client, live); err != nil {
				return engines.Result{}, err
			}
		}
	}
	if len(doomed) > 0 {
		return m.wait("waiting for claim %s to be deleted", doomed[0].Name), nil
	}
	return m.enter(stepRebind), nil
}

// rebind puts each claim back on its old volume. The volume is promised to the new
// claim's UID, and so is at no time free for another to take.
func (m *machine) rebind(ctx context.Context) (engines.Result, error) {
	var awaited []string
	m.Lost = nil
	for _, c := range m.Claims {
		live := m.namespace.Claim(c.Name)
		if m.inTheWay(c, live) {
			return m.enter(stepDiscard), nil
		}
		volume, err := m.oldVolume(ctx, c)
		if err != nil {
			return engines.Result{}, err
		}
		if volume == nil {
			if c.Old != nil {
				m.Lost = append(m.Lost, c.Name)
			}
			continue
		}
		if live == nil {
			if live, err = m.recreate(ctx, c, volume); err != nil {
				return engines.Result{}, err
			}
		}
		if volume.Spec.ClaimRef.UID != live.UID || live.Status.Phase != corev1.ClaimBound || volume.Status.Phase != corev1.VolumeBound {
			awaited = append(awaited, c.Name)
		}
		if err := m.edit(ctx, volume, func() { volume.Spec.ClaimRef.UID = live.UID }); err != nil {
			return engines.Result{}, err
		}
	}
	if len(awaited) > 0 {
		return m.wait("waiting for %s to be bound to the old %s", claims.Join(awaited), engines.Plural(len(awaited), "volume", "volumes")), nil
	}
	return m.enter(stepRestart), nil
}

func (m *machine) restart(ctx context.Context) (engines.Result, error) {
	if err := m.resetReclaimPolicies(ctx); err != nil {
		return engines.Result{}, err
	}
	awaited, err := m.startWorkloads(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if err := m.resumeRelease(ctx); err != nil {
		return engines.Result{}, err
	}
	message := "The application is on the data that it had"
	if len(m.Lost) > 0 {
		message = fmt.Sprintf("Someone deleted or took the old %s of %s; any other claim is on the data that it had",
			engines.Plural(len(m.Lost), "volume", "volumes"), claims.Join(m.Lost))
	}
	if len(awaited) > 0 {
		if m.mayWaitForReadiness() && m.run.Target != nil && m.run.Target.DeletionTimestamp == nil {
			return m.wait("the old volumes are back; waiting for %s to be ready", claims.Join(awaited)), nil
		}
		message += "; not ready yet: " + claims.Join(awaited)
	}
	if len(m.Retained) > 0 {
		message += "; what was written during the restore is on " + claims.Join(m.Retained)
	}
	if m.Failure != nil {
		return m.report(engines.Failed, m.Failure.Reason, "%s. %s", m.Failure.Message, message), nil
	}
	return m.report(engines.Stopped, reasonUndone, "%s", message), nil
}

// resetReclaimPolicies returns their own reclaim policies to the old volumes that have their claims again.
func (m *machine) resetReclaimPolicies(ctx context.Context) error {
	for _, c := range m.Claims {
		volume, err := m.oldVolume(ctx, c)
		if err != nil {
			return err
		}
		if volume != nil {
			live := m.namespace.Claim(c.Name)
			if live == nil || live.DeletionTimestamp != nil || live.UID != volume.Spec.ClaimRef.UID {
				continue
			}
			if err := m.resetReclaimPolicy(ctx, volume, c.Old); err != nil {
				return err
			}
		}
		m.Retained = slices.DeleteFunc(m.Retained, func(name string) bool { return c.Old != nil && name == c.Old.Volume })
	}
	return nil
}
