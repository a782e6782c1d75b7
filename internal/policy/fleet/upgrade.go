package fleet

import (
	"cmp"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// The keys of an Upgrade's status.admitted.facts that a run reads.
const (
	FactToVersion = "toVersion"
	FactCatalogID = "catalogId"
)

// VersionOf returns the version that an Upgrade was admitted for. It is empty if the version stays.
func VersionOf(op *opsv1alpha1.Operation) opsv1alpha1.FleetVersion {
	if op.Status.Admitted == nil {
		return opsv1alpha1.FleetVersion{}
	}
	return opsv1alpha1.FleetVersion{CatalogID: op.Status.Admitted.Facts[FactCatalogID], Version: op.Status.Admitted.Facts[FactToVersion]}
}

// upgrade is what a run of Upgrades asks of each instance.
type upgrade struct {
	parameters struct {
		TargetVersion string                     `json:"targetVersion"`
		ToLatest      bool                       `json:"toLatest"`
		ValuesPatch   map[string]json.RawMessage `json:"valuesPatch"`
	}
	rules policy.Instances
	// tried holds, by catalogId, the newest version that the run's earlier stages have had.
	tried map[string]string
}

// readUpgrade returns nil for other types.
func readUpgrade(work *opsv1alpha1.FleetWork, world World) *upgrade {
	if work.Type != opsv1alpha1.TypeUpgrade {
		return nil
	}
	u := &upgrade{rules: policy.Instances{Cluster: world.Cluster, Entries: world.Entries}, tried: map[string]string{}}
	layers := []*runtime.RawExtension{work.Parameters}
	for _, template := range world.Templates {
		if template.Name == work.Template {
			layers = append(layers, template.Spec.Parameters)
		}
	}
	for _, layer := range layers {
		if layer != nil {
			// Admission refuses parameters that can't be read, and says why.
			_ = json.Unmarshal(layer.Raw, &u.parameters)
		}
	}
	return u
}

func (u *upgrade) noteTried(op *opsv1alpha1.Operation) {
	version := VersionOf(op)
	if known := u.tried[version.CatalogID]; known == "" || isAtLeast(version.Version, known) {
		u.tried[version.CatalogID] = version.Version
	}
}

func (u *upgrade) versions(item *Item) (from, to string) {
	if released := policy.Released(item.Instance); released != nil && released.Spec.Chart != nil {
		from = released.Spec.Chart.Version
	}
	switch {
	case item.Operation != nil:
		return from, cmp.Or(VersionOf(item.Operation).Version, u.parameters.TargetVersion)
	case u.parameters.ToLatest:
		return from, u.rules.AvailableVersion(item.Instance)
	}
	return from, u.parameters.TargetVersion
}

// skip returns why an instance is not upgraded, or nil.
func (u *upgrade) skip(item *Item, failed []opsv1alpha1.FleetVersion) *policy.Refusal {
	switch instance := item.Instance; {
	case instance.Spec.Chart == nil:
		return skip(SkipPlaceholder, "it is a placeholder, which has no release to upgrade")
	case u.parameters.ToLatest && u.rules.Entry(instance) == nil:
		return skip(SkipNoCatalogEntry, "there is no CatalogEntry %q to say which version is the latest", instance.Spec.AppRef.CatalogID)
	case u.parameters.ToLatest && item.To == "":
		return skip(SkipUpToDate, "the catalog allows no version that is newer than %s", item.From)
	case hasReached(instance, item.To) && !policy.HasFailed(instance, item.From):
		return skip(SkipUpToDate, "its version %s is not older than %s", item.From, item.To)
	case hasReached(instance, item.To):
		return skip(SkipVersionHasFailed, "its spec asks for version %s, which has failed on it", item.From)
	}
	return cmp.Or(u.skipForGitOps(item), u.skipForVersion(item, failed), skipForState(item.Instance))
}

func (u *upgrade) skipForGitOps(item *Item) *policy.Refusal {
	for _, entry := range item.Instance.ManagedFields {
		owned := policy.GitOpsFields(entry)
		if item.To != "" && policy.OwnsField(owned, []string{"spec", "chart", "version"}) {
			return skip(SkipGitOpsOwned, "%s manages its spec.chart.version, and would set it back; make the change in Git", entry.Manager)
		}
		for key := range u.parameters.ValuesPatch {
			if policy.OwnsField(owned, []string{"spec", "values", "inline", key}) {
				return skip(SkipGitOpsOwned, "%s manages the values, and would set them back; make the change in Git", entry.Manager)
			}
		}
	}
	return nil
}

func (u *upgrade) skipForVersion(item *Item, failed []opsv1alpha1.FleetVersion) *policy.Refusal {
	if item.To == "" {
		return nil
	}
	instance, catalogID := item.Instance, item.Instance.Spec.AppRef.CatalogID
	for _, version := range append(u.rules.Stops(instance, policy.DataVersion(instance), item.To), item.To) {
		isIt := func(other opsv1alpha1.FleetVersion) bool {
			return other.CatalogID == catalogID && isAtLeast(other.Version, version) && isAtLeast(version, other.Version)
		}
		switch {
		case policy.HasEverFailed(instance, version):
			return skip(SkipVersionHasFailed, "version %s has already failed on it; create an Upgrade to try again", version)
		case slices.ContainsFunc(failed, isIt):
			return skip(SkipVersionHasFailed, "version %s has halted an earlier run, as status.failedVersions says", version)
		}
	}
	if tried := u.tried[catalogID]; u.parameters.ToLatest && tried != "" && !isAtLeast(tried, item.To) {
		return skip(SkipVersionUntried, "its latest version is %s, but the earlier stages have tried only %s; a new run takes it", item.To, tried)
	}
	return nil
}

// skipForState finds what would make an Upgrade fail, or wait until someone acts, through no fault of the version.
func skipForState(instance *appsv1alpha1.ApplicationInstance) *policy.Refusal {
	degraded := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionDegraded)
	switch {
	case instance.Spec.Suspend:
		return skip(SkipSuspended, "its spec.suspend is true")
	case instance.Spec.Stopped:
		return skip(SkipStopped, "its spec.stopped is true")
	case instance.Status.HeldEdit != nil:
		return skip(SkipEditHeld, "its spec holds a guarded edit that is not deployed")
	case policy.AwaitsRestore(&instance.Status):
		return skip(SkipNotReady, "it is not installed until its spec.restoreFrom has been restored")
	case policy.IsMarkedRestored(instance):
		return skip(SkipNotReady, "it is from a restored store, and must be applied or accepted first")
	case degraded != nil && degraded.Reason == appsv1alpha1.ReasonVolumeAtRisk:
		return skip(SkipNotReady, "it has a claim that is being deleted or has gone")
	}
	return policy.CheckCapability(instance, opsv1alpha1.TypeUpgrade, opsv1alpha1.EngineHelm, "")
}

// hasReached reports whether an instance asks for a version or a newer one, or runs it.
func hasReached(instance *appsv1alpha1.ApplicationInstance, version string) bool {
	chart := policy.Released(instance).Spec.Chart
	return chart != nil && (isAtLeast(chart.Version, version) || isAtLeast(instance.Status.DeployedVersion, version))
}

// isAtLeast is false if either is no version.
func isAtLeast(version, other string) bool {
	first, firstErr := chartref.ParseVersion(version)
	second, secondErr := chartref.ParseVersion(other)
	return firstErr == nil && secondErr == nil && !first.LessThan(second)
}
