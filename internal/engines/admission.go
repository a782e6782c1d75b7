package engines

import (
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Request is an Operation that is about to be created.
type Request struct {
	// Operation has its defaults and status.admitted set, but may have no name yet.
	Operation *opsv1alpha1.Operation
	Target    *appsv1alpha1.ApplicationInstance
	// Supplied is the part of the parameters that the requester chose, under the main
	// keys. Only that part needs rights: what a template fixes needs none.
	Supplied *runtime.RawExtension
	// Reader reads live, as the server: our kinds from its store, and others from the cluster. An engine's API may not be served.
	Reader client.Reader
	// ControllerNamespace is the programs' own.
	ControllerNamespace string
	// RetainVolumesFor is how long the namespace's policy keeps the volumes that a restore replaces. Zero is for ever.
	RetainVolumesFor time.Duration
}

// Parameters decodes the merged parameters into a struct of the engine's.
func (r Request) Parameters(into any) error {
	return decode(r.Operation.Status.Admitted.Parameters, into)
}

// SuppliedParameters decodes only the parameters that the requester chose.
func (r Request) SuppliedParameters(into any) error {
	return decode(r.Supplied, into)
}

// Admission is an engine's answer to a Request.
type Admission struct {
	// Rights must all be held by the requester.
	Rights []Right
	// Errors refuse the request as invalid. They are shown only to a requester who holds the Rights.
	Errors field.ErrorList
	// Refusal refuses the request for the state that the target is in now. A schedule is written all the same, with a warning.
	Refusal *refusal.Error
	// Warnings go to the requester.
	Warnings []string
	// Becomes is the target as the work will leave it, if the work edits it. The
	// change is held to the same policy as an edit of the instance.
	Becomes *appsv1alpha1.ApplicationInstance
	// Reverts is set if Becomes has the chart version that wrote the data which the work brings back.
	// A requester with the verb override on a CatalogEntry may then go against its version rules.
	Reverts bool
	// Children are the Operations that the work may create, all on one engine. The server picks
	// that engine, checks that the requester may use it, and records it as FactChildEngine.
	Children []Child
	// WholeNamespace and Facts go into status.admitted.
	WholeNamespace bool
	Facts          map[string]string
}

// FactChildEngine is the key in status.admitted.facts of the engine that runs the Children.
const FactChildEngine = "stepEngine"

// FactRevertTo is the key in status.admitted.facts of the chart version that a Restore has been allowed to take its target back to.
const FactRevertTo = "revertTo"

// Child is a planned child Operation, on a built-in template. The first must need no parameters.
type Child struct {
	Type opsv1alpha1.OperationType
	// Field is the parameter that asks for it.
	Field *field.Path
}

// Right is a permission that a parameter needs.
type Right struct {
	authorizationv1.ResourceAttributes
	// Field is the parameter that needs it.
	Field *field.Path
}

// ParametersPath returns the path of spec.parameters, or of a key in it.
func ParametersPath(keys ...string) *field.Path {
	return field.NewPath("spec", append([]string{"parameters"}, keys...)...)
}

func decode(raw *runtime.RawExtension, into any) error {
	if raw == nil || len(raw.Raw) == 0 {
		return nil
	}
	return json.Unmarshal(raw.Raw, into)
}
