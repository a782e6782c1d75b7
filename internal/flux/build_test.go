package flux

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func sampleInput() Input {
	return Input{
		Labels: map[string]string{appsv1alpha1.InstanceLabel: "blog"},
		Inline: []byte(`{"a":1,"b":"<"}`),
		Instance: &appsv1alpha1.ApplicationInstance{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "blog"},
			Spec: appsv1alpha1.ApplicationInstanceSpec{
				Chart:   &appsv1alpha1.ChartSpec{SourceType: appsv1alpha1.ChartSourceOCI, URL: "oci://registry.example/charts/", Name: "demo", Version: "1.2.3+up4"},
				Release: &appsv1alpha1.ReleaseSpec{Name: "web", Namespace: "team"},
			},
		},
	}
}

// stored returns a release as the cache would hold it.
func stored(release *helmv2.HelmRelease, generation int64) *helmv2.HelmRelease {
	release = release.DeepCopy()
	release.Generation = generation
	Trim(release)
	return release
}

func TestSourceOfOCIChart(t *testing.T) {
	source, _ := Source(sampleInput(), nil).(*sourcev1.OCIRepository)
	if source.Name != "web-source" || source.Spec.URL != "oci://registry.example/charts/demo" || source.Spec.Reference.Tag != "1.2.3_up4" || source.Spec.Insecure {
		t.Errorf("source %s: %+v", source.Name, source.Spec)
	}
}

func TestReleaseChanges(t *testing.T) {
	for _, tc := range []struct {
		name                     string
		change                   func(*Input)
		write, inputs, requested bool
		since                    string
	}{
		{"nothing", func(*Input) {}, false, false, false, "1"},
		{"another spelling of the values", func(in *Input) { in.Inline = []byte(`{"b":"\u003c", "a":1.0}`) }, false, false, false, "1"},
		{"values", func(in *Input) { in.Inline = []byte(`{"a":2}`) }, true, true, false, "4"},
		{"suspension", func(in *Input) { in.Instance.Spec.Suspend = true }, true, false, false, "1"},
		{"referenced values", func(in *Input) { in.ValuesRevision = "new" }, true, true, true, "3"},
		{"referenced values while suspended", func(in *Input) { in.ValuesRevision, in.Instance.Spec.Suspend = "new", true }, true, true, true, "4"},
		{"retry", func(in *Input) { in.Instance.Annotations = map[string]string{appsv1alpha1.RetryAnnotation: "1"} }, true, true, true, "3"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			in := sampleInput()
			existing := stored(Release(in, nil), 3)
			tc.change(&in)
			wanted := Release(in, existing)
			got := []any{
				!SameSpec(wanted, existing) || !SameMetadata(wanted, existing), changesInputs(wanted, existing),
				requested(wanted, fluxmeta.ReconcileRequestStatus{}), wanted.Annotations[sinceAnnotation],
			}
			if diff := cmp.Diff([]any{tc.write, tc.inputs, tc.requested, tc.since}, got); diff != "" {
				t.Errorf("write, new inputs, requested, since (-want +got):\n%s", diff)
			}
			after := stored(wanted, 4)
			if again := Release(in, after); !SameSpec(again, after) || !SameMetadata(again, after) {
				t.Errorf("a second pass would write again: %v, then %v", after.Annotations, again.Annotations)
			}
		})
	}
}

func TestStaleStatusIsNotBelieved(t *testing.T) {
	// Each case takes the last state of a recording, and changes what Flux has yet to react to.
	ask := func(o *Observation) {
		o.Release.Annotations = map[string]string{revisionAnnotation: "new", fluxmeta.ReconcileRequestAnnotation: "new"}
	}
	repush := func(o *Observation) {
		source, _ := o.Source.(*sourcev1.OCIRepository)
		source.Status.Artifact.Revision = o.Version + "@sha256:other"
	}
	for _, tc := range []struct {
		name, recording string
		change          func(*Observation)
		want            Phase
	}{
		{"edited Secret", "install", ask, Upgrading},
		{"retry", "failed-install", ask, Installing},
		{"retry after a rollback", "failed-upgrade-rollback-no-retries", ask, Upgrading},
		{"new chart", "install", repush, Upgrading},
		{"new chart after a rollback", "failed-upgrade-rollback-no-retries", repush, Upgrading},
		{"new chart after a render error", "failed-upgrade-render", repush, Upgrading},
		{"Helm at work on that chart", "failed-upgrade-render", func(o *Observation) { o.Release.Status.ClearFailures() }, Upgrading},
		{"history behind the values", "install", func(o *Observation) { o.Release.Status.LastAttemptedConfigDigest = "sha256:other" }, Upgrading},
		{"history behind the version", "install", func(o *Observation) {
			o.Release.Status.History[0].ChartVersion, o.Release.Status.History[0].OCIDigest = "0.0.9", ""
		}, Upgrading},
		{"new address", "unreachable-registry", func(o *Observation) { o.Source.SetGeneration(2) }, Fetching},
		{"newer index", "helmrepository-http", func(o *Observation) { o.Chart.Status.ObservedSourceArtifactRevision = "older" }, Fetching},
		{"restarted source-controller", "install", func(o *Observation) {
			source, _ := o.Source.(*sourcev1.OCIRepository)
			source.Status.Artifact, o.WasDeployed = nil, true
		}, Deployed},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var last Observation
			replay(t, tc.recording, func(o Observation, _ State) { last = o })
			last.WasDeployed = false
			tc.change(&last)
			if got := Classify(last).Phase; got != tc.want {
				t.Errorf("phase %s, want %s", got, tc.want)
			}
		})
	}
}
