package applicationinstance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// gracePeriod is how long a workload may lack replicas before health says so.
	gracePeriod = 30 * time.Second
	// settlingInterval is how often a Pod that has just been restarted is looked at.
	settlingInterval = 5 * time.Second
	// longestCauseInterval bounds the wait for a cause that only an Event gives, since Events aren't watched.
	longestCauseInterval = 10 * time.Minute
	maxNamedWorkloads    = 5
)

// shortage is a time in which one workload lacks replicas.
type shortage struct {
	since time.Time
	// noneSince is zero while some replica is available.
	noneSince time.Time
	// health is Degraded or Down once the grace period is over, and message then says why.
	health  appsv1alpha1.Health
	message string
}

// setHealth sets status.health, and the Degraded condition where that follows from it.
// It comes last in a pass, since it reads the conditions that the other steps have set.
func (p *pass) setHealth(ctx context.Context) error {
	if degraded := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionDegraded); degraded != nil &&
		(degraded.Reason == appsv1alpha1.ReasonWorkloadUnavailable || degraded.Reason == appsv1alpha1.ReasonVolumeAtRisk) {
		p.setHealthy()
	}
	if !p.ownsRelease() {
		p.status.Health, p.note.shortages = appsv1alpha1.HealthUnknown, nil
		if p.status.Restore != nil && meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionReconciling) {
			p.status.Health = appsv1alpha1.HealthProgressing
		}
		return nil
	}
	worst, unavailable, err := p.judgeWorkloads(ctx)
	if err != nil {
		return err
	}
	stored := meta.FindStatusCondition(p.instance.Status.Conditions, appsv1alpha1.ConditionDegraded)
	risk := p.volumeRisk
	if risk == "" && worst == "" && stored != nil && stored.Reason == appsv1alpha1.ReasonVolumeAtRisk && flux.HeldBy(p.release) == "" {
		// That the claim has gone is no recovery.
		risk = p.lostClaims()
	}
	isPaused, err := p.isPausedByBackup(ctx)
	if err != nil {
		return err
	}
	switch {
	case risk != "":
		p.status.Health = appsv1alpha1.HealthDegraded
		if worst == appsv1alpha1.HealthDown {
			p.status.Health = worst
		}
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonVolumeAtRisk, risk+" "+unavailable)
	case p.stopped:
		p.status.Health = appsv1alpha1.HealthStopped
	case p.beingChanged(), worst != "" && isPaused:
		p.status.Health = appsv1alpha1.HealthProgressing
	case worst != "":
		p.status.Health = worst
		p.set(appsv1alpha1.ConditionDegraded, metav1.ConditionTrue, appsv1alpha1.ReasonWorkloadUnavailable, unavailable+p.lostClaims())
	default:
		p.status.Health = p.healthWithoutFault()
	}
	// At other times, the replicas may be those of a stop or a restore.
	if p.status.Health == appsv1alpha1.HealthHealthy {
		p.setScaledToZero()
	}
	return nil
}

func (p *pass) setScaledToZero() {
	index := slices.IndexFunc(p.application.workloads, func(w workloads.Workload) bool { return w.Wanted == 0 })
	if index < 0 {
		meta.RemoveStatusCondition(&p.status.Conditions, policy.ConditionScaledToZero)
		return
	}
	message := p.application.workloads[index].String() + " wants no replicas."
	p.set(policy.ConditionScaledToZero, metav1.ConditionTrue, policy.ReasonNoReplicasWanted, message)
}

// beingChanged reports whether Helm, an Operation or spec.stopped is at work on the workloads.
// Fetching a chart doesn't count, since it can go on for long and changes nothing that runs.
func (p *pass) beingChanged() bool {
	reconciling := meta.FindStatusCondition(p.status.Conditions, appsv1alpha1.ConditionReconciling)
	helmAtWork := reconciling != nil && reconciling.Status == metav1.ConditionTrue && reconciling.Reason != appsv1alpha1.ReasonChartSourceSyncing
	return helmAtWork || flux.HeldBy(p.release) != "" || p.stopping
}

// isPausedByBackup reports whether a Backup's hooks may be why probes fail. A fault from before the Backup is not excused.
func (p *pass) isPausedByBackup(ctx context.Context) (bool, error) {
	stored := p.instance.Status.Health
	if len(p.note.shortages) == 0 || stored == appsv1alpha1.HealthDegraded || stored == appsv1alpha1.HealthDown {
		return false, nil
	}
	operations, err := p.unfinished(ctx)
	return slices.ContainsFunc(operations, func(operation opsv1alpha1.Operation) bool { return policy.HasPaused(&operation) }), err
}

// healthWithoutFault is the health of an application whose workloads lack nothing, or have not for long.
func (p *pass) healthWithoutFault() appsv1alpha1.Health {
	rollingOut := slices.ContainsFunc(p.application.workloads, func(w workloads.Workload) bool { return w.RollingOut })
	comingUp := len(p.note.shortages) > 0 && p.instance.Status.Health != appsv1alpha1.HealthHealthy
	switch {
	case rollingOut, comingUp, p.starting, meta.IsStatusConditionTrue(p.status.Conditions, appsv1alpha1.ConditionReconciling):
		return appsv1alpha1.HealthProgressing
	case len(p.application.workloads) == 0 && p.status.DeployedVersion == "":
		return appsv1alpha1.HealthUnknown
	default:
		return appsv1alpha1.HealthHealthy
	}
}

// judgeWorkloads keeps track of shortages. It returns Down, Degraded or nothing, and what to say about it.
func (p *pass) judgeWorkloads(ctx context.Context) (worst appsv1alpha1.Health, message string, err error) {
	earlier, firstLook := p.note.shortages, p.note.shortages == nil
	present := map[string]shortage{}
	var down, degraded []string
	for _, workload := range slices.Concat(p.application.workloads, p.missingWorkloads()) {
		short, known := earlier[workload.String()]
		if !known && !workload.LacksReplicas() {
			continue
		}
		if !known {
			short = p.newShortage(firstLook)
		}
		lasts, err := p.follow(ctx, workload, &short)
		if err != nil {
			return "", "", err
		}
		if !lasts {
			continue
		}
		present[workload.String()] = short
		switch short.health {
		case appsv1alpha1.HealthDown:
			down, worst = append(down, short.message), short.health
		case appsv1alpha1.HealthDegraded:
			degraded, worst = append(degraded, short.message), cmp.Or(worst, short.health)
		}
	}
	p.note.shortages = present
	messages := slices.Concat(down, degraded)
	if more := len(messages) - maxNamedWorkloads; more > 0 {
		messages = append(messages[:maxNamedWorkloads], fmt.Sprintf("Replicas are lacking in %d more.", more))
	}
	return worst, strings.Join(messages, " "), nil
}

// newShortage begins now, unless the controller has just started and the status shows that it began before.
func (p *pass) newShortage(firstLook bool) shortage {
	now := p.clock.Now()
	switch stored := p.instance.Status.Health; {
	case firstLook && stored == appsv1alpha1.HealthDown:
		return shortage{since: now.Add(-gracePeriod), noneSince: now.Add(-gracePeriod)}
	case firstLook && stored == appsv1alpha1.HealthDegraded:
		return shortage{since: now.Add(-gracePeriod)}
	default:
		return shortage{since: now}
	}
}

// follow brings a shortage up to date, and reports whether it lasts.
func (p *pass) follow(ctx context.Context, workload workloads.Workload, short *shortage) (bool, error) {
	pods, err := p.pods(ctx)
	if err != nil {
		return false, err
	}
	now, examiner := p.clock.Now(), p.examiner()
	justRestarted := func(pod corev1.Pod) bool { return workload.Runs(&pod) && examiner.Unsettled(&pod) }
	unsettled := workload.Wanted > 0 && slices.ContainsFunc(pods, justRestarted)
	if unsettled {
		p.wakeAfter(settlingInterval)
	}
	if !workload.LacksReplicas() {
		// The moments between two crashes are no recovery. But many a Pod crashes until its database is up.
		return unsettled && p.instance.Status.Health != appsv1alpha1.HealthProgressing, nil
	}
	if workload.Available > 0 {
		short.noneSince = time.Time{}
	} else if short.noneSince.IsZero() {
		short.noneSince = now
	}
	switch {
	case !short.noneSince.IsZero() && p.outlasts(short.noneSince):
		short.health = appsv1alpha1.HealthDown
	case p.outlasts(short.since):
		short.health = appsv1alpha1.HealthDegraded
	default:
		return true, nil
	}
	p.wakeAfter(min(now.Sub(short.since), longestCauseInterval))
	short.message = p.describeShortage(ctx, workload, pods)
	return true, nil
}

// outlasts reports whether the grace period has passed since a time. If not, it asks for a pass when it has.
func (p *pass) outlasts(since time.Time) bool {
	left := gracePeriod - p.clock.Now().Sub(since)
	if left > 0 {
		p.wakeAfter(left)
	}
	return left <= 0
}

func (p *pass) describeShortage(ctx context.Context, workload workloads.Workload, pods []corev1.Pod) string {
	if workload.UID == "" {
		return fmt.Sprintf("%s has been deleted. The next upgrade creates it again, as does spec.release.driftDetection Correct.", workload)
	}
	message := fmt.Sprintf("%s has %d of %d replicas available", workload, workload.Available, workload.Wanted)
	if !workload.LacksReplicas() {
		message = workload.String() + " has not finished its roll-out"
	}
	if cause := p.examiner().Cause(ctx, p.live, workload, pods); cause != "" {
		message += ": " + cause
	}
	return strings.TrimSuffix(message, ".") + "."
}

// missingWorkloads returns those that the deployed revision holds and the cluster doesn't. They have no UID.
func (p *pass) missingWorkloads() []workloads.Workload {
	newest := p.application.newest()
	if newest.Status != helmstore.Deployed {
		return nil
	}
	var missing []workloads.Workload
	for _, object := range newest.objects.Beside(p.instance.Namespace) {
		isWorkload := object.Group == appsv1.GroupName &&
			slices.Contains([]string{workloads.KindDeployment, workloads.KindStatefulSet, workloads.KindDaemonSet}, object.Kind)
		exists := func(w workloads.Workload) bool { return w.Kind == object.Kind && w.Name == object.Name }
		if isWorkload && !slices.ContainsFunc(p.application.workloads, exists) {
			missing = append(missing, workloads.Workload{Kind: object.Kind, Name: object.Name, Wanted: 1})
		}
	}
	return missing
}
