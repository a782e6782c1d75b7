package screening

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// screen decodes body into object, and finds what must not reach the field manager, which runs
// before validation. Its cost is quadratic in the keys of a free-form object, it panics on a number
// that it can't parse, and it quotes a value of the wrong type in its answer and in the log.
// What can't be parsed is left for the handler to report.
func screen(scheme *runtime.Scheme, object runtime.Object, mediaType string, body []byte) field.ErrorList {
	switch mediaType {
	case string(types.JSONPatchType):
		return screenJSONPatch(object, body)
	case runtime.ContentTypeProtobuf:
		_, _, _ = protobuf.NewSerializer(scheme, scheme).Decode(body, nil, object)
		return screenFreeForm(object, mediaType)
	case runtime.ContentTypeYAML, string(types.ApplyYAMLPatchType):
		if !stdjson.Valid(body) {
			body, _ = yaml.YAMLToJSON(body)
		}
	}
	var errs field.ErrorList
	var wrongType *stdjson.UnmarshalTypeError
	var badTime *time.ParseError
	switch err := json.Unmarshal(body, object); {
	case errors.As(err, &wrongType) && wrongType.Field != "":
		errs = append(errs, field.TypeInvalid(field.NewPath(wrongType.Field), field.OmitValueType{}, mustBe(wrongType.Type.Kind())))
	case errors.As(err, &badTime) && mediaType == string(types.ApplyYAMLPatchType):
		// Decoding has stopped short of the rest. Any other write would stop there too, but an apply is merged first.
		errs = append(errs, field.Invalid(pathOfBadTime(object, body), field.OmitValueType{}, "must be a time such as 2030-01-02T15:04:05Z"))
	}
	return append(errs, screenFreeForm(object, mediaType)...)
}

// pathOfBadTime decodes again, with the decoder whose errors say where they are.
func pathOfBadTime(like runtime.Object, body []byte) *field.Path {
	var bad *jsonv2.SemanticError
	if !errors.As(jsonv2.Unmarshal(body, like.DeepCopyObject(), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), &bad) {
		return field.NewPath("patch")
	}
	return freeform.Path(nil, slices.Collect(bad.JSONPointer.Tokens()))
}

func mustBe(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "must be a string; in YAML, quote it"
	case reflect.Bool:
		return "must be true or false, without quotes"
	case reflect.Slice:
		return "must be a list"
	case reflect.Struct, reflect.Map:
		return "must be an object of keys and values"
	default:
		return "must be a whole number that fits " + kind.String()
	}
}

// screenJSONPatch judges each operation's value as if it were alone in the object.
func screenJSONPatch(empty runtime.Object, body []byte) field.ErrorList {
	var operations []struct {
		Path  string             `json:"path"`
		Value stdjson.RawMessage `json:"value"`
	}
	_ = json.Unmarshal(body, &operations)
	for _, operation := range operations {
		keys := strings.Split(operation.Path, "/")[1:]
		var document bytes.Buffer
		for _, key := range keys {
			quoted, _ := stdjson.Marshal(key)
			document.WriteString("{" + string(quoted) + ":")
		}
		document.Write(operation.Value)
		document.WriteString(strings.Repeat("}", len(keys)))
		object := empty.DeepCopyObject()
		_ = json.Unmarshal(document.Bytes(), object)
		if errs := screenFreeForm(object, string(types.JSONPatchType)); len(errs) > 0 {
			return errs
		}
	}
	return nil
}

func screenFreeForm(object runtime.Object, mediaType string) field.ErrorList {
	var errs field.ErrorList
	check := func(raw *runtime.RawExtension, maxBytes int, path *field.Path) {
		if raw == nil || len(raw.Raw) == 0 {
			return
		}
		// Nearly every object is within the limits as it was sent.
		if len(freeform.Validate(raw, maxBytes, path)) == 0 {
			return
		}
		decoded, err := freeform.Decode(raw)
		switch {
		case err == nil && (mediaType == string(types.MergePatchType) || mediaType == string(types.StrategicMergePatchType)):
			// The keys that a patch removes don't count.
			if added, err := freeform.Encode(freeform.MergePatch(nil, decoded)); err == nil {
				raw = added
			}
		case err == nil:
			freeform.Normalize(raw, nil)
		}
		errs = append(errs, freeform.Validate(raw, maxBytes, path)...)
	}
	spec, status := field.NewPath("spec"), field.NewPath("status")
	switch object := object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		if values := object.Spec.Values; values != nil {
			check(values.Inline, freeform.MaxValuesBytes, spec.Child("values", "inline"))
		}
		// The enforced values of several entries can add up.
		if values := object.Status.CatalogValues; values != nil {
			check(values.Defaults, freeform.MaxFragmentBytes, status.Child("catalogValues", "defaults"))
			check(values.Enforced, freeform.MaxValuesBytes, status.Child("catalogValues", "enforced"))
		}
		if held := object.Status.HeldEdit; held != nil {
			check(held.Released.Enforced, freeform.MaxValuesBytes, status.Child("heldEdit", "released", "enforced"))
			if values := held.Released.Values; values != nil {
				check(values.Inline, freeform.MaxValuesBytes, status.Child("heldEdit", "released", "values", "inline"))
			}
		}
	case *appsv1alpha1.CatalogEntry:
		if values := object.Spec.Values; values != nil {
			check(values.Defaults, freeform.MaxFragmentBytes, spec.Child("values", "defaults"))
			check(values.Enforced, freeform.MaxFragmentBytes, spec.Child("values", "enforced"))
		}
		if all := object.Spec.Integrations; all != nil {
			names := []string{"ingress", "certManager", "externalSecrets"}
			for i, fragment := range []*appsv1alpha1.IntegrationFragment{all.Ingress, all.CertManager, all.ExternalSecrets} {
				if fragment != nil {
					check(fragment.Values, freeform.MaxFragmentBytes, spec.Child("integrations", names[i], "values"))
				}
			}
		}
	case *opsv1alpha1.Operation:
		check(object.Spec.Parameters, freeform.MaxParametersBytes, spec.Child("parameters"))
	case *opsv1alpha1.OperationSchedule:
		check(object.Spec.Operation.Parameters, freeform.MaxParametersBytes, spec.Child("operation", "parameters"))
	case *opsv1alpha1.FleetOperation:
		check(object.Spec.Operation.Parameters, freeform.MaxFleetParametersBytes, spec.Child("operation", "parameters"))
	case *opsv1alpha1.OperationTemplate:
		check(object.Spec.InputSchema, freeform.MaxSchemaBytes, spec.Child("inputSchema"))
		check(object.Spec.Parameters, freeform.MaxParametersBytes, spec.Child("parameters"))
	}
	return errs
}
