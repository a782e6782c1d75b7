package inplace

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
)

// factRetainFor pins what the namespace's policy says, for a Restore without retainFor.
const factRetainFor = "retainFor"

// Admit adds to the engine's answer what the restore would do if it started now.
func (w work) Admit(ctx context.Context, request engines.Request) (admission engines.Admission, err error) {
	r := &restore{work: w}
	if err := request.Parameters(&r.parameters); err != nil {
		return engines.Admission{}, err
	}
	if name := r.parameters.UndoOperation; name != "" {
		admission, err = admitUndo(ctx, request, name)
	} else {
		admission, err = w.plain.Admit(ctx, request)
	}
	if err != nil || !r.parameters.replacesVolumes() || len(admission.Errors) > 0 {
		return admission, err
	}
	if r.parameters.RetainFor == "" && request.RetainVolumesFor > 0 {
		admission.Facts = labels.Merge(admission.Facts, labels.Set{factRetainFor: request.RetainVolumesFor.String()})
	}
	r.run = engines.Run{
		Operation: request.Operation.DeepCopy(), Target: request.Target, ControllerNamespace: request.ControllerNamespace,
		Client: readOnly{reader: request.Reader},
	}
	r.run.Operation.Status.Admitted.Facts = admission.Facts
	warnings, err := r.preview(ctx)
	if err := r.admitChanges(ctx, request, &admission); err != nil {
		return engines.Admission{}, err
	}
	if err != nil {
		// The engine may be installed later, and the controller looks again before it acts.
		warnings = []string{fmt.Sprintf("can't tell what would be replaced: %v", err)}
	}
	for _, warning := range warnings {
		admission.Warnings = append(admission.Warnings, "inPlace: "+oneline.Of(warning, 512))
	}
	return admission, nil
}

func (r *restore) preview(ctx context.Context) (warnings []string, err error) {
	result, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	if result.Outcome != engines.Running {
		return []string{"as things stand, the Restore would fail: " + result.Message}, nil
	}
	description, err := r.describeSource(ctx)
	if err != nil {
		return nil, err
	}
	if r.reverts() {
		warnings = append(warnings, fmt.Sprintf("instance %s will be set to chart version %s, with the values of that time",
			r.run.Target.Name, description.Manifest.Instance.Spec.Chart.Version))
	}
	if r.reverts() && r.run.Target.Status.HeldEdit != nil {
		warnings = append(warnings, "only the release goes back; the held edit stays in the spec, and is deployed if its Upgrade runs")
	}
	if r.restoresSecrets() && description != nil && len(description.Secrets) > 0 {
		warnings = append(warnings, "the application's Secrets will be put back with the data")
	}
	differences, err := r.previewDifferences(ctx, description)
	if err != nil {
		return nil, err
	}
	for _, w := range r.Workloads {
		if r.StaysStopped {
			warnings = append(warnings, fmt.Sprintf("%s will stay stopped, as spec.stopped asks", w))
		} else {
			warnings = append(warnings, fmt.Sprintf("%s will be stopped and started again", w))
		}
	}
	retained := "retained"
	if period := r.retainFor(); period != "" {
		retained += " for " + period
	}
	for _, c := range r.Claims {
		if c.oldVolume() == "" {
			warnings = append(warnings, fmt.Sprintf("claim %s will be created", c.Name))
		} else {
			warnings = append(warnings, fmt.Sprintf("claim %s will be replaced, and its volume %s %s", c.Name, c.Old.Volume, retained))
		}
	}
	for _, pod := range r.namespace.Pods {
		if claims.Ended(pod) && r.mounts(&pod) {
			warnings = append(warnings, fmt.Sprintf("Pod %s has ended, and will be deleted to free its claim", pod.Name))
		}
	}
	return slices.Concat(warnings, r.Remarks, differences, r.Caveats), nil
}

// readOnly lets plan, which only reads, run in the server. It has no other methods to call.
type readOnly struct {
	client.Client
	reader client.Reader
}

func (r readOnly) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return r.reader.Get(ctx, key, object, options...)
}

func (r readOnly) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.reader.List(ctx, list, options...)
}
