package inplace

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
)

// Admit adds to the engine's answer what the restore would do if it started now.
func (w work) Admit(ctx context.Context, request engines.Request) (engines.Admission, error) {
	var p Parameters
	if err := request.Parameters(&p); err != nil {
		return engines.Admission{}, err
	}
	admission, err := w.restore.Admit(ctx, request)
	if err != nil || !p.InPlace || len(admission.Errors) > 0 {
		return admission, err
	}
	operation := request.Operation.DeepCopy()
	operation.Status.Admitted.Facts = admission.Facts
	m := &machine{run: engines.Run{Operation: operation, Target: request.Target, Client: readOnly{reader: request.Reader}}, restore: w.restore}
	warnings, err := m.preview(ctx)
	if err != nil {
		// The engine may be installed later, and the controller looks again before it acts.
		warnings = []string{fmt.Sprintf("can't tell what would be replaced: %v", err)}
	}
	for _, warning := range warnings {
		admission.Warnings = append(admission.Warnings, "inPlace: "+oneline.Of(warning, 512))
	}
	return admission, nil
}

func (m *machine) preview(ctx context.Context) (warnings []string, err error) {
	if m.namespace, err = claims.Read(ctx, m.run.Client, m.run.Operation.Namespace); err != nil {
		return nil, err
	}
	result, err := m.survey(ctx)
	if err != nil {
		return nil, err
	}
	if result.Outcome != engines.Running {
		return []string{"as things stand, the Restore would fail: " + result.Message}, nil
	}
	for _, w := range m.Workloads {
		if m.run.Target.Spec.Stopped {
			warnings = append(warnings, fmt.Sprintf("%s will stay stopped, as spec.stopped asks", w))
		} else {
			warnings = append(warnings, fmt.Sprintf("%s will be stopped and started again", w))
		}
	}
	for _, c := range m.Claims {
		if c.Old == nil {
			warnings = append(warnings, fmt.Sprintf("claim %s will be created", c.Name))
		} else {
			warnings = append(warnings, fmt.Sprintf("claim %s will be replaced, and its volume %s retained", c.Name, c.Old.Volume))
		}
	}
	for _, pod := range m.namespace.Pods {
		if claims.Ended(pod) && m.mounts(&pod) {
			warnings = append(warnings, fmt.Sprintf("Pod %s has ended, and will be deleted to free its claim", pod.Name))
		}
	}
	return append(warnings, m.Caveats...), nil
}

// readOnly lets Prepare, which only reads, run in the server. It has no other methods to call.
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
