package apiserver

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericserver "k8s.io/apiserver/pkg/server"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// withScreening refuses the writes that must not reach the field manager, which runs before
// validation. Its cost is quadratic in the keys of a free-form object, it panics on a number
// that it can't parse, and it quotes a value of the wrong type in its answer and in the log.
func withScreening(next http.Handler, config *genericserver.Config, scheme *runtime.Scheme) http.Handler {
	kinds := map[schema.GroupVersionResource]schema.GroupVersionKind{}
	for _, version := range servedVersions {
		for name := range scheme.KnownTypes(version) {
			resource, _ := meta.UnsafeGuessKindToResource(version.WithKind(name))
			kinds[resource] = version.WithKind(name)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok || !slices.Contains([]string{"create", "update", "patch"}, info.Verb) {
			next.ServeHTTP(w, r)
			return
		}
		kind := kinds[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]
		object, err := scheme.New(kind)
		if err != nil {
			next.ServeHTTP(w, r)
			return
		}
		r, body, err := peekBody(r, config)
		if err == nil && int64(len(body)) <= config.MaxRequestBodyBytes {
			if errs := screen(scheme, object, mediaTypeOf(r), body); len(errs) > 0 {
				if info.Verb == "create" {
					errs = append(errs, otherErrors(scheme, object, info.Namespace, errs)...)
				}
				name, _ := meta.NewAccessor().Name(object)
				err = apierrors.NewInvalid(kind.GroupKind(), cmp.Or(info.Name, name), errs)
			}
		}
		if err != nil {
			responsewriters.ErrorNegotiated(err, config.Serializer, kind.GroupVersion(), w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// peekBody returns the body, and a copy of the request from which it can be read again.
func peekBody(r *http.Request, config *genericserver.Config) (*http.Request, []byte, error) {
	// One byte more than the limit is enough for the handler to refuse the rest.
	body, err := io.ReadAll(io.LimitReader(r.Body, config.MaxRequestBodyBytes+1))
	if err != nil {
		return r, nil, apierrors.NewBadRequest("reading the request: " + err.Error())
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r, body, nil
}

// screen decodes body into object and judges it. What it can't parse is left for the handler to report.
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
	if errors.As(json.Unmarshal(body, object), &wrongType) && wrongType.Field != "" {
		errs = append(errs, field.TypeInvalid(field.NewPath(wrongType.Field), field.OmitValueType{}, mustBe(wrongType.Type.Kind())))
	}
	return append(errs, screenFreeForm(object, mediaType)...)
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
	spec := field.NewPath("spec")
	switch object := object.(type) {
	case *appsv1alpha1.ApplicationInstance:
		if values := object.Spec.Values; values != nil {
			check(values.Inline, freeform.MaxValuesBytes, spec.Child("values", "inline"))
		}
	case *appsv1alpha1.CatalogEntry:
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
	case *opsv1alpha1.OperationTemplate:
		check(object.Spec.InputSchema, freeform.MaxSchemaBytes, spec.Child("inputSchema"))
		check(object.Spec.Parameters, freeform.MaxParametersBytes, spec.Child("parameters"))
	}
	return errs
}
