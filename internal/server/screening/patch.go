package screening

import (
	stdjson "encoding/json"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

var directive = regexp.MustCompile(`"\$(patch|retainKeys|setElementOrder/[^"]*|deleteFromPrimitiveList/[^"]*)"\s*:`)

// patchShape is what a strategic merge patch touches of the fields that matter here.
type patchShape struct {
	Metadata struct {
		Finalizers      stdjson.RawMessage `json:"finalizers"`
		OwnerReferences stdjson.RawMessage `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Values       valuesShape `json:"values"`
		Integrations map[string]struct {
			Values stdjson.RawMessage `json:"values"`
		} `json:"integrations"`
		Operation struct {
			Parameters stdjson.RawMessage `json:"parameters"`
		} `json:"operation"`
		Parameters  stdjson.RawMessage `json:"parameters"`
		InputSchema stdjson.RawMessage `json:"inputSchema"`
	} `json:"spec"`
	Status struct {
		Conditions    stdjson.RawMessage `json:"conditions"`
		CatalogValues valuesShape        `json:"catalogValues"`
		HeldEdit      struct {
			Released struct {
				Values   valuesShape        `json:"values"`
				Enforced stdjson.RawMessage `json:"enforced"`
			} `json:"released"`
		} `json:"heldEdit"`
	} `json:"status"`
}

// valuesShape stands for an instance's values, and for the catalog's.
type valuesShape struct {
	Inline   stdjson.RawMessage `json:"inline"`
	Defaults stdjson.RawMessage `json:"defaults"`
	Enforced stdjson.RawMessage `json:"enforced"`
}

func (v valuesShape) isTouched() bool {
	return v.Inline != nil || v.Defaults != nil || v.Enforced != nil
}

func (p *patchShape) touchesFreeForm() bool {
	for _, fragment := range p.Spec.Integrations {
		if fragment.Values != nil {
			return true
		}
	}
	released := p.Status.HeldEdit.Released
	touchesValues := p.Spec.Values.isTouched() || p.Status.CatalogValues.isTouched() || released.Values.isTouched() || released.Enforced != nil
	return touchesValues || p.Spec.Parameters != nil || p.Spec.Operation.Parameters != nil || p.Spec.InputSchema != nil
}

func (p *patchShape) mergesLists() bool {
	return p.Metadata.Finalizers != nil || p.Metadata.OwnerReferences != nil || p.Status.Conditions != nil
}

// allowFreeFormPatch makes kubectl patch, whose default is a strategic merge patch, work inside
// free-form objects, where the library has no Go fields to follow. Without directives or merged
// lists, such a patch means the same as a JSON merge patch, and its header is changed to say so.
func allowFreeFormPatch(header http.Header, body []byte) error {
	// Decoding goes on past a field of the wrong type, and the handler reports what is malformed.
	var shape patchShape
	_ = json.Unmarshal(body, &shape)
	if !shape.touchesFreeForm() {
		return nil
	}
	if shape.mergesLists() || directive.Match(body) {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnsupportedMediaType, Reason: metav1.StatusReasonUnsupportedMediaType,
			Message: "a strategic merge patch of a free-form object can't also hold directives, finalizers, ownerReferences or conditions; use --type=merge",
		}}
	}
	header.Set("Content-Type", string(types.MergePatchType))
	return nil
}
