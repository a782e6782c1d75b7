package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/rebuild"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// planApplication decides on one instance, given its points with the newest first. It returns nil if that is left out.
func (p *planner) planApplication(ctx context.Context, s site, own []opsv1alpha1.RestorePoint) *Application {
	name := own[0].Status.Source.Instance
	subject := s.name + "/" + name
	if s.live != nil {
		live, err := p.Client.AppsV1alpha1().ApplicationInstances(s.name).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			return p.planExisting(ctx, s, own, live)
		} else if !apierrors.IsNotFound(err) {
			p.fail(subject, "%v", err)
			return nil
		}
	}
	point, newer := points.NewestWhole(own, p.now)
	var application *Application
	var err error
	if point != nil {
		application, err = p.read(ctx, point)
	}
	if why := p.whyDeletedOnPurpose(s, &own[0], application); why != "" {
		p.passOver(subject, "%s; to bring it back, name it or pass --include-deleted", why)
		return nil
	}
	switch {
	case point == nil:
		p.fail(subject, "no point can bring the application back; of the newest, %s: %s",
			own[0].Name, points.WhyNotWhole(&own[0], p.now))
		return nil
	case err == nil && application.Instance.Spec.Mode == appsv1alpha1.ModePlaceholder:
		p.fail(subject, "it is a placeholder, which can't start from a backup; create it, and restore %s", point.Name)
		return nil
	case err != nil:
		p.fail(subject, "%v; to take another point, name the instance and pass --from", err)
		return nil
	}
	for i := range newer[:min(len(newer), maxNewer)] {
		application.note("%s is newer, and passed over: %s", newer[i].Name, points.WhyNotWhole(&newer[i], p.now))
	}
	if len(newer) > maxNewer {
		application.note("%d more points are newer, and passed over", len(newer)-maxNewer)
	}
	err = cmp.Or(p.checkClasses(point), p.checkCatalog(application), p.checkKeptData(ctx, s, application), p.findSchedules(ctx, s, application))
	if err != nil {
		p.fail(subject, "%v", err)
		return nil
	}
	p.noteSurprises(s, application)
	return application
}

// maxNewer is how many of an instance's newer points a plan names.
const maxNewer = 3

// planExisting goes on with an instance that a recovery has created, and leaves any other alone.
func (p *planner) planExisting(
	ctx context.Context, s site, own []opsv1alpha1.RestorePoint, live *appsv1alpha1.ApplicationInstance,
) *Application {
	subject, from := s.name+"/"+live.Name, live.Spec.RestoreFrom
	started := slices.IndexFunc(own, func(point opsv1alpha1.RestorePoint) bool {
		return from != nil && cmp.Or(from.Namespace, s.name) == s.name && point.Name == from.Name && s.owns(&point)
	})
	switch state := view.InstanceState(live); {
	case live.DeletionTimestamp != nil:
		p.fail(subject, "the instance is still being deleted; run this again once it is gone")
		return nil
	case state.Reason == appsv1alpha1.ReasonRestoreFailed:
		p.fail(subject, "its restore has failed: %s; mend that and retry it, or delete the instance and run this again", state.Message)
		return nil
	case started < 0 && p.Instance == "" && s.took(&own[0]):
		p.plan.Present++
		return nil
	case started < 0:
		p.passOver(subject, "the instance exists, and is left as it is; the command restore puts a backup's data under it")
		return nil
	}
	application, err := p.read(ctx, &own[started])
	if err == nil {
		application.Exists = true
		err = p.findSchedules(ctx, s, application)
	}
	if err != nil {
		p.fail(subject, "%v", err)
		return nil
	}
	return application
}

func (p *planner) read(ctx context.Context, point *opsv1alpha1.RestorePoint) (*Application, error) {
	manifest, err := p.Client.OpsV1alpha1().RestorePoints(point.Namespace).GetManifest(ctx, point.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the manifest of %s: %w", point.Name, err)
	}
	instance, err := rebuild.Instance(point, manifest, p.Classes)
	if err != nil {
		return nil, err
	}
	return &Application{Point: point, Instance: instance, manifest: manifest}, nil
}

// findSchedules sorts the manifest's schedules, and leaves out those that the namespace has.
func (p *planner) findSchedules(ctx context.Context, s site, application *Application) error {
	application.Schedules, application.ToReview = rebuild.Schedules(application.manifest, s.name)
	if s.live == nil || len(application.manifest.Schedules) == 0 {
		return nil
	}
	existing, err := p.Client.OpsV1alpha1().OperationSchedules(s.name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	exists := func(schedule *opsv1alpha1.OperationSchedule) bool {
		return slices.ContainsFunc(existing.Items, func(other opsv1alpha1.OperationSchedule) bool { return other.Name == schedule.Name })
	}
	application.Schedules = slices.DeleteFunc(application.Schedules, exists)
	application.ToReview = slices.DeleteFunc(application.ToReview, exists)
	return nil
}

func (p *planner) checkClasses(point *opsv1alpha1.RestorePoint) error {
	for _, volume := range point.Status.Volumes {
		class := cmp.Or(p.Classes[volume.StorageClassName], volume.StorageClassName)
		if p.classes != nil && class != "" && !p.classes.Has(class) {
			return fmt.Errorf("claim %s needs StorageClass %s, which this cluster lacks; pass --storage-class-mapping %s=CLASS",
				volume.Name, class, volume.StorageClassName)
		}
	}
	return nil
}

// checkCatalog keeps an administrator's right to override the catalog from being used unnoticed.
func (p *planner) checkCatalog(application *Application) error {
	for _, violation := range p.catalog.Violations(application.Instance) {
		if violation.Field != "spec.chart.version" {
			continue
		}
		if !p.OverrideCatalog {
			return fmt.Errorf("%s; to use your right to override that, pass --override-catalog", violation.Message)
		}
		application.note("overrides the catalog: %s", violation.Message)
	}
	return nil
}

// checkKeptData keeps the backup's chart from running on data that deletionPolicy KeepData has left, if another version wrote that.
func (p *planner) checkKeptData(ctx context.Context, s site, application *Application) error {
	if s.live == nil {
		return nil
	}
	claims, err := p.Kube.CoreV1().PersistentVolumeClaims(s.name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("looking for kept data: %w", err)
	}
	spec, hasKeptData := &application.Instance.Spec, false
	for _, claim := range claims.Items {
		version := claim.Annotations[policy.KeptVersionAnnotation]
		isKept := claim.Annotations[appsv1alpha1.ClaimOfAnnotation] == spec.Release.Name && claim.Annotations[appsv1alpha1.LeftoverAnnotation] == ""
		if !isKept || version == "" {
			continue
		}
		if hasKeptData = true; !flux.SameVersion(version, spec.Chart.Version) {
			return fmt.Errorf("the kept claim %s was last used by version %s, and the backup is of %s; "+
				"to run on the kept data, create the instance from your own manifest, or delete the kept claims to go back to the backup",
				claim.Name, version, spec.Chart.Version)
		}
	}
	if hasKeptData {
		spec.DeletionPolicy = appsv1alpha1.DeletionPolicyKeepData
		application.note("it runs on the kept data with the backup's values, so set again any that you changed after the backup")
	}
	return nil
}

func (p *planner) noteSurprises(s site, application *Application) {
	if why := points.WhyUnconfirmed(application.Point); why != "" {
		application.note("only the restore will show that its point is whole: %s", why)
	}
	if application.manifest.Instance.Spec.Suspend {
		application.note("it was suspended, and comes back without that")
	}
	if application.Instance.Spec.Stopped {
		application.note("it was stopped, and comes back stopped")
	}
	if p.Instance == "" {
		if doubt := p.doubt(s, application.Point); doubt != "" {
			application.note("%s", doubt)
		}
	}
}

func (a *Application) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}
