package renderer

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxFields   = 200
	maxFindings = 20
	// roomForNotes is kept free for the sentences that say what was cut.
	roomForNotes = 1 << 10
)

// bounded returns a plan within chartplan.MaxPlanBytes. It gives up values first, then fields, then objects, and says so.
func bounded(plan opsv1alpha1.OperationPlan) opsv1alpha1.OperationPlan {
	var notes []string
	tooLarge := func() bool {
		// An API type always encodes.
		encoded, _ := json.Marshal(plan)
		return len(encoded) > chartplan.MaxPlanBytes-roomForNotes
	}
	plan.Refusals = firstOf(plan.Refusals, maxFindings, "refusals", &notes)
	plan.SchemaErrors = firstOf(plan.SchemaErrors, maxFindings, "schema errors", &notes)
	plan.DroppedClaims = firstOf(plan.DroppedClaims, 5*maxFindings, "dropped claims", &notes)

	fields := maxFields
	isCut := cutFields(plan.Objects, fields)
	if tooLarge() {
		notes = append(notes, "The plan is too large to show the values of fields.")
		for _, object := range plan.Objects {
			for i, field := range object.Fields {
				object.Fields[i] = opsv1alpha1.PlannedField{Path: field.Path, Hidden: true, Volatile: field.Volatile}
			}
		}
	}
	for fields > 0 && tooLarge() {
		fields /= 2
		isCut = cutFields(plan.Objects, fields) || isCut
	}
	if isCut {
		notes = append(notes, fmt.Sprintf("The plan shows no more than %d fields and images of each object.", fields))
	}
	all := plan.Objects
	for len(plan.Objects) > 0 && tooLarge() {
		plan.Objects = plan.Objects[:len(plan.Objects)*9/10]
	}
	plan.Objects = firstOf(all, len(plan.Objects), "objects", &notes)
	// Findings that are full of characters which JSON must escape can be too large by themselves.
	if tooLarge() {
		plan.Refusals = firstOf(plan.Refusals, 1, "refusals that were left", &notes)
		plan.SchemaErrors = firstOf(plan.SchemaErrors, 1, "schema errors that were left", &notes)
		plan.UnknownValues = firstOf(plan.UnknownValues, 1, "unknown values", &notes)
	}
	plan.Notes = slices.Concat(plan.Notes, notes)
	return plan
}

func cutFields(objects []opsv1alpha1.PlannedObject, most int) (isCut bool) {
	for i := range objects {
		object := &objects[i]
		isCut = isCut || len(object.Fields) > most || len(object.Images) > most
		object.Fields, object.Images = object.Fields[:min(len(object.Fields), most)], object.Images[:min(len(object.Images), most)]
	}
	return isCut
}

func firstOf[T any](items []T, most int, what string, notes *[]string) []T {
	if len(items) <= most {
		return items
	}
	*notes = append(*notes, fmt.Sprintf("The plan shows the first %d of %d %s.", most, len(items), what))
	return items[:most]
}
