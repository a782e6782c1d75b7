package flux

import (
	"strings"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sourceFailures are read rather than Ready, which flaps with every retry.
var sourceFailures = []string{sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition, sourcev1.StorageOperationFailedCondition, fluxmeta.StalledCondition}

// fetch is how far a source has come with its present spec.
type fetch struct {
	// artifact is nil until it has been fetched. A later failure leaves it in place.
	artifact *fluxmeta.Artifact
	failure  string
	// attended tells that source-controller has seen the spec.
	attended bool
}

// Settled reports whether a source has fetched its present spec or has failed to.
func Settled(source client.Object) bool {
	state := fetchOf(source)
	return state.artifact != nil || state.failure != ""
}

// Fetched reports whether a source has fetched its present spec, or else why it has failed to, if it has.
func Fetched(source client.Object) (isFetched bool, failure string) {
	state := fetchOf(source)
	return state.artifact != nil, state.failure
}

func fetchOf(source client.Object) fetch {
	switch source := source.(type) {
	case *sourcev1.OCIRepository:
		return readFetch(source, source.Status.Conditions, source.Status.ObservedGeneration, source.Status.Artifact, source.Status.ReconcileRequestStatus)
	case *sourcev1.HelmRepository:
		if source.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
			// Flux keeps neither an index nor a status for it.
			return fetch{artifact: &fluxmeta.Artifact{}, attended: true}
		}
		return readFetch(source, source.Status.Conditions, source.Status.ObservedGeneration, source.Status.Artifact, source.Status.ReconcileRequestStatus)
	case *sourcev1.HelmChart:
		return readFetch(source, source.Status.Conditions, source.Status.ObservedGeneration, source.Status.Artifact, source.Status.ReconcileRequestStatus)
	default:
		return fetch{}
	}
}

func readFetch(source client.Object, conditions []metav1.Condition, observed int64, artifact *fluxmeta.Artifact, handled fluxmeta.ReconcileRequestStatus) fetch {
	var state fetch
	generation := source.GetGeneration()
	for _, condition := range conditions {
		state.attended = state.attended || condition.ObservedGeneration == generation
	}
	holds := func(conditionType string) *metav1.Condition {
		if condition := meta.FindStatusCondition(conditions, conditionType); is(condition, metav1.ConditionTrue) && condition.ObservedGeneration == generation {
			return condition
		}
		return nil
	}
	if observed == generation && (holds(sourcev1.ArtifactInStorageCondition) != nil || holds(fluxmeta.ReadyCondition) != nil) {
		state.artifact = artifact
	}
	if requested(source, handled) {
		return state
	}
	for _, conditionType := range sourceFailures {
		if condition := holds(conditionType); condition != nil {
			state.failure = condition.Reason + ": " + condition.Message
			break
		}
	}
	return state
}

// chartFetch returns the state of the chart itself, which a HelmRepository leaves to a HelmChart.
func (o Observation) chartFetch() fetch {
	state := fetchOf(o.Source)
	repository, classic := o.Source.(*sourcev1.HelmRepository)
	if !classic {
		if state.artifact != nil && !strings.HasPrefix(state.artifact.Revision, tag(o.Version)+"@") {
			state.artifact = nil
		}
		return state
	}
	if state.artifact == nil {
		return state
	}
	if o.Chart == nil || o.Chart.Spec.Version != o.Version || o.Chart.Spec.SourceRef.Name != repository.Name {
		return fetch{failure: state.failure}
	}
	chart := fetchOf(o.Chart)
	if o.chartIsBehind(repository, state.artifact) {
		chart.failure = ""
	}
	if state.failure != "" {
		chart.failure = state.failure
	}
	return chart
}

// chartIsBehind reports whether the HelmChart has yet to try the repository as it now is.
func (o Observation) chartIsBehind(repository *sourcev1.HelmRepository, index *fluxmeta.Artifact) bool {
	if repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI {
		asked := settingsOf(o.Release.Spec).ChartMetadata
		return asked != nil && asked.Annotations[revisionAnnotation] != o.Chart.Annotations[revisionAnnotation]
	}
	// A version that an older index lacked may be in the new one.
	return requested(repository, repository.Status.ReconcileRequestStatus) || o.Chart.Status.ObservedSourceArtifactRevision != index.Revision
}

func is(condition *metav1.Condition, status metav1.ConditionStatus) bool {
	return condition != nil && condition.Status == status
}
