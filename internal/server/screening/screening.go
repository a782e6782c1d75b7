// Package screening looks at a request's body before Kubernetes' handlers do. It refuses
// what would cost them too much or make them quote a tenant's values.
package screening

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fairlock"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/yamlsize"
)

// Options describes the server.
type Options struct {
	Scheme *runtime.Scheme
	Codecs serializer.CodecFactory
	// Versions are those whose kinds are screened.
	Versions []schema.GroupVersion
	// MaxBytes is the handlers' own limit on a body.
	MaxBytes int64
}

type filter struct {
	Options
	next      http.Handler
	kinds     map[schema.GroupVersionResource]schema.GroupVersionKind
	bulkyLock fairlock.Lock
	// largeLock lets each namespace have one large body in memory at a time.
	largeLock fairlock.Lock
	waits     waits
}

// Filter screens the requests to next. They must have been given a RequestInfo.
func Filter(next http.Handler, options Options) http.Handler {
	f := &filter{Options: options, next: withUnquotedPatches(next, options.Codecs), kinds: map[schema.GroupVersionResource]schema.GroupVersionKind{}}
	f.largeLock.Width, f.waits = maxLargeBodies, waits{until: cache.NewExpiring()}
	for _, version := range options.Versions {
		for name := range options.Scheme.KnownTypes(version) {
			resource, _ := meta.UnsafeGuessKindToResource(version.WithKind(name))
			f.kinds[resource] = version.WithKind(name)
		}
	}
	return f
}

func (f *filter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, mediaType := f.writeOf(r), mediaTypeOf(r)
	// Other bodies are looked at too, since a deletion's options are decoded like an object.
	if r.Method == http.MethodGet {
		f.next.ServeHTTP(w, r)
		return
	}
	w, body, release, err := f.readInTurn(w, r)
	defer release()
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err == nil && int64(len(body)) <= f.MaxBytes {
		if yamlsize.Bulky(body) {
			var releaseBulky func()
			w, releaseBulky, err = awaitTurn(w, r, &f.bulkyLock, requestInfoOf(r).Namespace)
			defer releaseBulky()
		}
		if err == nil {
			err = f.check(r, info, mediaType, body)
		}
	}
	if err != nil {
		responsewriters.ErrorNegotiated(err, f.Codecs, schema.GroupVersion{}, w, r)
		return
	}
	f.next.ServeHTTP(w, r)
}

// writeOf returns nil unless the body is, or patches, an object of one of our kinds.
func (f *filter) writeOf(r *http.Request) *request.RequestInfo {
	info, ok := request.RequestInfoFrom(r.Context())
	if !ok || !slices.Contains([]string{"create", "update", "patch"}, info.Verb) || f.kindOf(info).Empty() {
		return nil
	}
	return info
}

func (f *filter) kindOf(info *request.RequestInfo) schema.GroupVersionKind {
	return f.kinds[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]
}

func (f *filter) check(r *http.Request, info *request.RequestInfo, mediaType string, body []byte) error {
	if isYAML(mediaType) {
		if err := checkAliases(body); err != nil {
			return err
		}
	}
	if info == nil {
		return nil
	}
	kind := f.kindOf(info)
	object, err := f.Scheme.New(kind)
	if err != nil {
		return err
	}
	if errs := screen(f.Scheme, object, mediaType, body); len(errs) > 0 {
		if info.Verb == "create" {
			errs = append(errs, otherErrors(f.Scheme, object, info.Namespace, errs)...)
		}
		name, _ := meta.NewAccessor().Name(object)
		return apierrors.NewInvalid(kind.GroupKind(), cmp.Or(info.Name, name), errs)
	}
	if info.Verb == "patch" && mediaType == string(types.StrategicMergePatchType) {
		return allowFreeFormPatch(r.Header, body)
	}
	return nil
}

// mediaTypeOf ignores the parameters, even malformed ones, as the library's patch handler does.
func mediaTypeOf(r *http.Request) string {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func isYAML(mediaType string) bool {
	return mediaType == runtime.ContentTypeYAML || mediaType == string(types.ApplyYAMLPatchType)
}
