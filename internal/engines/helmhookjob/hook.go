package helmhookjob

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/batchjob"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/pods/podrun"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	maxManifestBytes = 256 << 10
	maxListedHooks   = 20
)

var jobKind = batchv1.SchemeGroupVersion.WithKind("Job")

type hook helmstore.Hook

// hook returns the Job hook of a name. A hook's ServiceAccount or ConfigMap often shares it.
func (r release) hook(name string) (hook, error) {
	named := slices.DeleteFunc(slices.Clone(r.hooks), func(h hook) bool { return h.Name != name || h.Kind != jobKind.Kind })
	switch named = slices.Compact(named); len(named) {
	case 0:
		return hook{}, podrun.Fail(reasonHookNotFound, "Revision %d of release %s has no Job hook named %q; %s", r.revision, r.name, name, r.listing())
	case 1:
		return named[0], nil
	default:
		return hook{}, podrun.Fail(reasonHookRefused, "Release %s has %d different Job hooks named %q; the chart must give each its own name", r.name, len(named), name)
	}
}

// listing names the hooks that exist. It shows only what could be an object's name and kind.
func (r release) listing() string {
	jobs, others := sets.New[string](), sets.New[string]()
	for _, h := range r.hooks {
		switch {
		case len(validation.IsDNS1123Subdomain(h.Name)) > 0 || len(validation.IsDNS1035Label(strings.ToLower(h.Kind))) > 0:
		case h.Kind == jobKind.Kind:
			jobs.Insert(h.Name)
		default:
			others.Insert(h.Kind + "/" + h.Name)
		}
	}
	text := "it has no Job hooks"
	if jobs.Len() > 0 {
		text = "its Job hooks are " + engines.Abridge(sets.List(jobs), maxListedHooks)
	}
	if others.Len() > 0 {
		text += "; hooks of other kinds can't be run: " + engines.Abridge(sets.List(others), maxListedHooks)
	}
	return text
}

// job decodes the hook's manifest, and refuses a Pod that reaches beyond the namespace.
func (h hook) job() (*batchv1.Job, error) {
	if len(h.Manifest) > maxManifestBytes {
		return nil, podrun.Fail(reasonHookRefused, "Hook %q is larger than the limit of %d KiB", h.Name, maxManifestBytes>>10)
	}
	sizeErr := yamlsize.Check([]byte(h.Manifest), yamlsize.Max)
	if errors.Is(sizeErr, yamlsize.ErrTooLarge) {
		return nil, podrun.Fail(reasonHookRefused, "Hook %q %v", h.Name, sizeErr)
	}
	var job *batchv1.Job
	if sizeErr == nil {
		job = decodeOneJob(h.Manifest)
	}
	if job == nil {
		return nil, podrun.Fail(reasonHookRefused, "Hook %q is not exactly one well-formed batch/v1 Job", h.Name)
	}
	pod := job.Spec.Template
	if slices.Contains([]string{pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount}, appsv1alpha1.DeployerServiceAccount) {
		return nil, podrun.Fail(reasonHookRefused, "Hook %q runs as %s, which is for Helm alone", h.Name, appsv1alpha1.DeployerServiceAccount)
	}
	verdict, err := checkBaseline(pod)
	if err != nil {
		return nil, err
	}
	if !verdict.Allowed {
		return nil, podrun.Fail(reasonHookRefused, "Hook %q does not meet the baseline Pod Security level: %s", h.Name, verdict.ForbiddenReason())
	}
	return job, nil
}

// decodeOneJob returns nil for anything else.
func decodeOneJob(manifest string) *batchv1.Job {
	var jobs []*batchv1.Job
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for len(jobs) < 2 {
		var job *batchv1.Job
		if err := decoder.Decode(&job); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil
		}
		if job != nil {
			jobs = append(jobs, job)
		}
	}
	if len(jobs) != 1 || jobs[0].GroupVersionKind() != jobKind {
		return nil
	}
	return jobs[0]
}

func checkBaseline(pod corev1.PodTemplateSpec) (policy.AggregateCheckResult, error) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return policy.AggregateCheckResult{}, fmt.Errorf("loading the Pod Security checks: %w", err)
	}
	level := podsecurity.LevelVersion{Level: podsecurity.LevelBaseline, Version: podsecurity.LatestVersion()}
	return policy.AggregateCheckResults(evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec)), nil
}

// detach returns the hook as the Operation's own Job. It copies from a list, so that
// nothing can hide the Job from its controller, delete it early or hold up its deletion.
func detach(run engines.Run, original *batchv1.Job, limits batchjob.Limits) *batchv1.Job {
	spec := original.Spec
	job := batchjob.New(run, batchv1.JobSpec{
		Parallelism:           spec.Parallelism,
		Completions:           spec.Completions,
		CompletionMode:        spec.CompletionMode,
		BackoffLimit:          spec.BackoffLimit,
		ActiveDeadlineSeconds: spec.ActiveDeadlineSeconds,
		PodFailurePolicy:      spec.PodFailurePolicy,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: spec.Template.Labels, Annotations: withoutHookKeys(spec.Template.Annotations)},
			Spec:       spec.Template.Spec,
		},
	}, limits)
	job.Labels = labels.Merge(original.Labels, job.Labels)
	job.Annotations = withoutHookKeys(original.Annotations)
	return job
}

func withoutHookKeys(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, "helm.sh/hook") })
	return kept
}
