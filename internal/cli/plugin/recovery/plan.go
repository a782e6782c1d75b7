package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/points"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/rebuild"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// planner makes one Plan.
type planner struct {
	Cluster
	Request
	now  time.Time
	plan Plan

	catalog policy.Instances
	// classes is nil if the recoverer may not list StorageClasses.
	classes sets.Set[string]
	// lastBackups has, by clusterId, the time of the newest backup that was taken before the loss.
	lastBackups map[string]time.Time
}

// site is one name of a namespace, with the points that were taken under that name.
type site struct {
	name string
	// live is nil if there is no such namespace now.
	live *corev1.Namespace
	// points has the newest first.
	points []opsv1alpha1.RestorePoint
}

// Plan reads the restore points, and decides what to write. It changes nothing.
func (c Cluster) Plan(ctx context.Context, request Request) (*Plan, error) {
	p := &planner{Cluster: c, Request: request, now: c.Clock.Now()}
	sites, err := p.readSites(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.readRules(ctx); err != nil {
		return nil, err
	}
	p.lastBackups = lastBackups(sites, p.now)
	for _, s := range sites {
		p.planSite(ctx, s)
	}
	return &p.plan, p.checkOneCluster()
}

func (p *planner) readSites(ctx context.Context) ([]site, error) {
	// The points of lost namespaces are in the controller's, wherever that is. A tenant can recover only from its own.
	list, err := p.Client.OpsV1alpha1().RestorePoints(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) && p.Namespace != "" {
		list, err = p.Client.OpsV1alpha1().RestorePoints(p.Namespace).List(ctx, metav1.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	points.Sort(list.Items)
	byName := map[string][]opsv1alpha1.RestorePoint{}
	for _, point := range list.Items {
		source := point.Status.Source
		name := cmp.Or(source.Namespace, point.Namespace)
		isOfSource := fits(p.Namespace, name) && fits(p.FormerUID, source.NamespaceUID) && fits(p.ClusterID, source.ClusterID)
		if isOfSource && fits(p.Point, point.Name) {
			byName[name] = append(byName[name], point)
		}
	}
	var sites []site
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		live, err := p.Kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		switch first := byName[name][0]; {
		case apierrors.IsNotFound(err):
			live = nil
		case apierrors.IsForbidden(err) && first.Namespace == name:
			live = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: first.Status.NamespaceUID}}
		case err != nil:
			p.fail(name, "%v", err)
			continue
		}
		sites = append(sites, site{name, live, byName[name]})
	}
	return sites, nil
}

func fits[T ~string](wanted, got T) bool { return wanted == "" || wanted == got }

func (p *planner) readRules(ctx context.Context) error {
	entries, err := p.Client.AppsV1alpha1().CatalogEntries().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("reading the catalog: %w", err)
	}
	for i := range entries.Items {
		p.catalog.Entries = append(p.catalog.Entries, &entries.Items[i])
	}
	// Without this list, the Restore names a missing class.
	if classes, err := p.Kube.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{}); err == nil {
		p.classes = sets.New[string]()
		for _, class := range classes.Items {
			p.classes.Insert(class.Name)
		}
	}
	return nil
}

// recovered returns the UIDs of the former namespaces whose points the present one gets.
func (s site) recovered() []string {
	if s.live == nil {
		return nil
	}
	return strings.FieldsFunc(s.live.Annotations[opsv1alpha1.RecoversAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

// owns reports whether a point is in the namespace, or on its way there.
func (s site) owns(point *opsv1alpha1.RestorePoint) bool {
	return s.live != nil && point.Namespace == s.name || slices.Contains(s.recovered(), string(point.Status.Source.NamespaceUID))
}

// took reports whether a point was taken in the namespace that has the name now.
func (s site) took(point *opsv1alpha1.RestorePoint) bool {
	return s.live != nil && point.Status.Source.NamespaceUID == s.live.UID
}

func (p *planner) planSite(ctx context.Context, s site) {
	asked := points.Filter(s.points, func(point *opsv1alpha1.RestorePoint) bool { return fits(p.Instance, point.Status.Source.Instance) })
	if len(asked) == 0 {
		return
	}
	if s.live != nil && s.live.DeletionTimestamp != nil {
		p.fail(s.name, "the namespace is still being deleted; run this again once it is gone")
		return
	}
	former := p.chooseFormer(s)
	usable := points.Filter(asked, func(point *opsv1alpha1.RestorePoint) bool {
		return s.owns(point) || former != "" && point.Status.Source.NamespaceUID == former
	})
	p.omitFormer(s, asked, former, len(usable) > 0)

	names := sets.New[string]()
	for _, point := range usable {
		names.Insert(point.Status.Source.Instance)
	}
	// The newest manifest says how the namespace was labelled.
	var newest *Application
	for _, name := range sets.List(names) {
		own := points.Filter(usable, func(point *opsv1alpha1.RestorePoint) bool { return point.Status.Source.Instance == name })
		application := p.planApplication(ctx, s, own)
		if application == nil {
			continue
		}
		p.plan.Applications = append(p.plan.Applications, *application)
		if !s.owns(application.Point) && (newest == nil || points.TakenAt(newest.Point).Before(points.TakenAt(application.Point))) {
			newest = application
		}
	}
	if newest == nil {
		return
	}
	namespace := rebuild.Namespace(newest.Point, newest.manifest)
	if s.live != nil {
		namespace = s.live.DeepCopy()
		uids := append(s.recovered(), string(former))
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, opsv1alpha1.RecoversAnnotation, strings.Join(uids, ","))
	}
	p.plan.Namespaces = append(p.plan.Namespaces, Namespace{Object: namespace, Former: newest.Point.Status.Source})
}

// chooseFormer returns the UID of the one former namespace whose points this recovery may hand over, or "".
// A name can pass from one tenant to another, so it is the last that had the name, unless the request says which.
func (p *planner) chooseFormer(s site) types.UID {
	isChosen := p.FormerUID != "" || p.Point != ""
	if s.live != nil && (!p.AnnotateExisting || len(s.recovered()) > 0 && !isChosen) {
		return ""
	}
	if strangers := points.Filter(s.points, func(point *opsv1alpha1.RestorePoint) bool { return !s.owns(point) }); len(strangers) > 0 {
		return strangers[0].Status.Source.NamespaceUID
	}
	return ""
}

// omitFormer says which former namespaces are passed over.
func (p *planner) omitFormer(s site, asked []opsv1alpha1.RestorePoint, chosen types.UID, hasOthers bool) {
	seen := sets.New[types.UID]()
	for i := range asked {
		point, uid := &asked[i], asked[i].Status.Source.NamespaceUID
		if s.owns(point) || uid == chosen && uid != "" || seen.Has(uid) {
			continue
		}
		seen.Insert(uid)
		age := view.PointAge(point, p.now)
		var why string
		switch {
		case uid == "":
			why = fmt.Sprintf("%s doesn't say which namespace of this name it is from; restore it by hand", point.Name)
		case s.live == nil:
			why = fmt.Sprintf("an earlier namespace had this name too, and was last backed up %s ago; for that one, pass --former-uid %s",
				age, uid)
		default:
			why = fmt.Sprintf("the namespace exists, and may be another tenant's than the one that was last backed up %s ago; "+
				"to give it those backups, pass --annotate-existing --former-uid %s", age, uid)
		}
		isWanted := p.Instance != "" || seen.Len() == 1 && !p.isLongBeforeLoss(point)
		p.plan.Omissions = append(p.plan.Omissions, Omission{Subject: s.name, Why: why, IsFailure: isWanted && !hasOthers})
	}
}

// checkOneCluster refuses to start the applications of all the clusters that share a bucket.
func (p *planner) checkOneCluster() error {
	ids := sets.New[string]()
	for _, namespace := range p.plan.Namespaces {
		ids.Insert(namespace.Former.ClusterID)
	}
	if ids.Delete("").Len() > 1 {
		return fmt.Errorf("the backups are of several clusters, %s; choose one with --from-cluster", strings.Join(sets.List(ids), " and "))
	}
	return nil
}

// fail records that something which was asked for can't be recovered.
func (p *planner) fail(subject, format string, args ...any) {
	p.plan.Omissions = append(p.plan.Omissions, Omission{Subject: subject, Why: fmt.Sprintf(format, args...), IsFailure: true})
}

// passOver records that something is left as it is. That is a failure only if it was asked for by name.
func (p *planner) passOver(subject, format string, args ...any) {
	p.plan.Omissions = append(p.plan.Omissions, Omission{Subject: subject, Why: fmt.Sprintf(format, args...), IsFailure: p.Instance != ""})
}
