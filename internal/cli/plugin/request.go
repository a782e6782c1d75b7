package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/input"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// maxNamePrefix leaves room for the five characters that the server adds to a name of at most 63.
const maxNamePrefix = 58

// request is an Operation as flags describe it.
type request struct {
	writeFlags
	kind                   opsv1alpha1.OperationType
	name, template, engine string
	params                 []string
	runTimeout             string
	requireApproval        bool
	despiteWarnings        bool
	// diff asks for an Upgrade's plan alone.
	diff bool

	// own holds the parameters that a command's own flags gave.
	own freeform.Object
	// prepare, if set, fills own.
	prepare func(ctx context.Context, target string) error
	// confirm, if set, has the last word before the Operation is created. It is given the server's trial of it.
	confirm func(*trial) error
}

func newRequest(kind opsv1alpha1.OperationType) *request {
	return &request{kind: kind, own: freeform.Object{}}
}

// operationType returns the type in its own spelling. During completion, kind is what the user gave --type.
func (r *request) operationType() opsv1alpha1.OperationType {
	if kind, known := parseType(string(r.kind)); known {
		return kind
	}
	return r.kind
}

// set gives a parameter, unless its flag was left out.
func (r *request) set(key, value string) {
	if value != "" {
		r.own[key] = value
	}
}

// suggest chooses the engine, unless the user has.
func (r *request) suggest(engine opsv1alpha1.OperationEngine) {
	if !r.choosesEngine() {
		r.engine = string(engine)
	}
}

func (r *request) choosesEngine() bool { return r.template != "" || r.engine != "" }

// hasParam reports whether --param gives a parameter.
func (r *request) hasParam(key string) bool {
	return slices.ContainsFunc(r.params, func(param string) bool { return strings.HasPrefix(param, key+"=") })
}

// describes adds the flags that fill an Operation's spec.
func (s *session) describes(cmd *cobra.Command, r *request) {
	flags := cmd.Flags()
	flags.StringVar(&r.template, "template", "", "The OperationTemplate's `NAME`. By default the built-in one for the engine.")
	flags.StringVar(&r.engine, "engine", "", "The `ENGINE`, where the instance declares several.")
	flags.StringArrayVarP(&r.params, "param", "p", nil, "A parameter as `KEY=VALUE`, typed by the template's schema. Repeatable. See: kubectl explain operation.spec.parameters")
	flags.StringVar(&r.runTimeout, "run-timeout", "", "Stop the work itself after this `duration`. By default the template's.")
	flags.BoolVar(&r.requireApproval, "require-approval", false, "Start only after a second person has approved.")
	complete(cmd, "template", s.completeTemplates(r, func(t *opsv1alpha1.OperationTemplate) string { return t.Name + "\t" + t.Spec.Description }))
	complete(cmd, "engine", s.completeTemplates(r, func(t *opsv1alpha1.OperationTemplate) string { return string(t.Spec.Engine) }))
	complete(cmd, "param", s.completeParameters(r))
	cmd.ValidArgsFunction = s.completeInstances
}

// requests makes cmd create an Operation. Call it after adding the command's own flags.
func (s *session) requests(cmd *cobra.Command, r *request) *cobra.Command {
	s.describes(cmd, r)
	cmd.Flags().StringVar(&r.name, "name", "", "The Operation's `NAME`. By default one is made up.")
	cmd.Flags().BoolVar(&r.despiteWarnings, "despite-warnings", false, "Create the Operation although the server warns that it would fail.")
	r.addFlags(cmd, "the Operation has finished")
	return s.takes(cmd, anInstance(), func(ctx context.Context, target string) error {
		err := s.submit(ctx, r, cmd.Name(), target)
		// A refusal during the wait has its own hint: the Operation exists, and goes on.
		if canExplains(err) && !errors.As(err, &hinted{}) {
			return withHint(err, "To see what you may run: %s", s.command("can", target))
		}
		return err
	})
}

func (s *session) submit(ctx context.Context, r *request, verb, target string) error {
	if r.prepare != nil {
		if err := r.prepare(ctx, target); err != nil {
			return err
		}
	}
	spec, err := s.spec(ctx, r, target)
	if err != nil {
		return err
	}
	op := &opsv1alpha1.Operation{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: r.name}, Spec: spec}
	if r.name == "" {
		op.GenerateName = withSuffix(target, "-"+verb+"-")
	}
	if r.diff && r.dryRun == "" {
		return s.diff(ctx, r, op)
	}
	var waits []view.State
	if r.dryRun == "" {
		if waits, err = s.review(ctx, r, op); err != nil {
			return err
		}
	}
	if r.dryRun != dryRunClient {
		if op, err = s.operations().Create(ctx, op, r.createOptions()); err != nil {
			return err
		}
	} else if op.Name == "" && (r.output == "" || r.output == "name") {
		op.Name = op.GenerateName + "xxxxx" // Only the server makes names up.
	}
	if err := conclude(ctx, s, &r.writeFlags, "created", op, s.ending(op, opsv1alpha1.PhaseSucceeded)); err != nil {
		return err
	}
	if !r.wait && r.dryRun == "" {
		s.sayWaits(op, waits)
	}
	return nil
}

// review tries an Operation before it is created, and returns what it would wait for.
// Nobody is asked about a request that the server would refuse, or knows to fail.
func (s *session) review(ctx context.Context, r *request, op *opsv1alpha1.Operation) ([]view.State, error) {
	tried, err := s.try(ctx, op)
	for _, warning := range tried.warnings {
		s.warn(warning)
	}
	if err == nil && !r.despiteWarnings {
		err = tried.refusal()
	}
	if err == nil && r.confirm != nil {
		err = r.confirm(tried)
	}
	return tried.waits, err
}

// withSuffix makes a name of an instance's, which it shortens to fit.
func withSuffix(target, suffix string) string {
	return strings.TrimRight(target[:min(len(target), max(maxNamePrefix-len(suffix), 0))], "-.") + suffix
}

func (s *session) spec(ctx context.Context, r *request, target string) (opsv1alpha1.OperationSpec, error) {
	parameters, err := s.parameters(ctx, r)
	spec := opsv1alpha1.OperationSpec{
		TargetRef: opsv1alpha1.TargetReference{Name: target}, Type: r.kind, Engine: opsv1alpha1.OperationEngine(r.engine),
		Template: r.template, Parameters: parameters, Timeout: appsv1alpha1.Duration(r.runTimeout),
	}
	if r.requireApproval {
		spec.Approvals = &opsv1alpha1.Approvals{Required: new(true)}
	}
	return spec, err
}

func (s *session) parameters(ctx context.Context, r *request) (*runtime.RawExtension, error) {
	parameters := freeform.Object{}
	if len(r.params) > 0 {
		schema, err := s.schema(ctx, r)
		if err != nil {
			return nil, err
		}
		if parameters, err = input.Parameters(r.params, schema); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.own)) {
		if _, twice := parameters[key]; twice {
			return nil, fmt.Errorf("parameter %s is given both by --param and by another argument; give it once", key)
		}
		parameters[key] = r.own[key]
	}
	if len(parameters) == 0 {
		return nil, nil
	}
	return input.Encode(parameters, freeform.MaxParametersBytes, field.NewPath("spec", "parameters"))
}

// schema returns the named template's schema, then those of the built-in templates that
// the request may come to. An administrator's template can leave the types to its built-in one.
func (s *session) schema(ctx context.Context, r *request) (input.Schema, error) {
	templates, err := s.templates(ctx, r.operationType())
	if err != nil {
		return nil, err
	}
	var schemas []*runtime.RawExtension
	engine := opsv1alpha1.OperationEngine(r.engine)
	if r.template != "" {
		var names []string
		for _, template := range templates {
			if names = append(names, template.Name); template.Name == r.template {
				schemas, engine = append(schemas, template.Spec.InputSchema), template.Spec.Engine
			}
		}
		if len(schemas) == 0 {
			return nil, fmt.Errorf("--template: %s has no template %q; choose from %s", r.kind, r.template, strings.Join(names, ", "))
		}
	}
	for _, template := range templates {
		if isBuiltIn(&template) && (engine == "" || engine == template.Spec.Engine) {
			schemas = append(schemas, template.Spec.InputSchema)
		}
	}
	return input.NewSchema(schemas...)
}

// isBuiltIn relies on the server keeping names with a dot for itself.
func isBuiltIn(template *opsv1alpha1.OperationTemplate) bool {
	return strings.Contains(template.Name, ".")
}
