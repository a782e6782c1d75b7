package applicationinstance

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// pickUpPatience is how long Flux may be silent while a change waits for it.
const pickUpPatience = time.Minute

// actionPatience is how long Flux may take over one release.
// The timeout applies anew to the hooks before, the action, the hooks after, and a rollback.
func actionPatience(timeout time.Duration) time.Duration {
	return 4*timeout + 5*pickUpPatience
}

// await reports work in progress, until Flux has taken so long that it can't be at work. A backlog in Flux may take any time.
func (p *pass) await(state flux.State, readyReason, reconcilingReason, message string) {
	program := fluxProgram{helmController, p.release.Labels[flux.ShardLabel]}
	if state.Phase == flux.Fetching {
		program.name = sourceController
	}
	patience := actionPatience(flux.Timeout(p.instance))
	silence := patience
	stuck := fmt.Sprintf("Flux has not finished with the release within %s. Check that %s is running, and read its log.",
		patience, program.name)
	if state.Unattended {
		silence = pickUpPatience
		stuck = fmt.Sprintf("Flux has not picked the release up within a minute. Check that %s is running and watches this namespace.",
			program.name)
	}
	now, isFirstLook := p.clock.Now(), p.note.waitingSince.IsZero()
	step := fmt.Sprint(p.instance.Generation, p.release.Generation, state.Phase, state.Unattended, state.InHand, state.UpgradeFailed)
	if step != p.note.waiting {
		p.note.waiting, p.note.waitingSince, p.note.isOverdue = step, now, false
	}
	due := p.note.waitingSince.Add(patience)
	if !state.InHand {
		due = p.fluxActivity.turnDue(program, p.note.waitingSince, silence, patience)
	}
	ready := p.previousReady()
	wasOverdueBeforeRestart := isFirstLook && ready != nil && ready.Message == stuck
	// It stays overdue until Flux turns to this very release. Each change of mind would be a write.
	p.note.isOverdue = p.note.isOverdue || wasOverdueBeforeRestart || !now.Before(due)
	if p.note.isOverdue {
		p.set(appsv1alpha1.ConditionReady, metav1.ConditionUnknown, readyReason, stuck)
		p.setStable()
		return
	}
	p.setProgress(readyReason, reconcilingReason, message)
	// The time comes nearer when Flux ends the work that it has in hand, and no event of this instance's tells of that.
	p.wakeAfter(min(due.Sub(now), silence))
}
