// Package wire writes responses with less work than the library's defaults. Clients read the same content.
package wire

import (
	"bufio"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// chunkSize makes few writes of a long list, each of which would be an HTTP/2 frame.
const chunkSize = 64 << 10

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunkSize) }}

type serializers struct {
	runtime.NegotiatedSerializer
	types []runtime.SerializerInfo
}

// WithQuickJSON has JSON written by version 2 of Go's encoder, in the form of version 1.
// The older one spends most of a list's time on scanning managedFields.
func WithQuickJSON(codecs runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	types := slices.Clone(codecs.SupportedMediaTypes())
	for i := range types {
		if info := &types[i]; info.MediaType == runtime.ContentTypeJSON {
			stream := *info.StreamSerializer
			stream.Serializer = quickJSON{stream.Serializer}
			info.Serializer, info.StreamSerializer = quickJSON{info.Serializer}, &stream
		}
	}
	return serializers{codecs, types}
}

func (s serializers) SupportedMediaTypes() []runtime.SerializerInfo {
	return s.types
}

// quickJSON decodes as the library does.
type quickJSON struct {
	runtime.Serializer
}

func (q quickJSON) Encode(object runtime.Object, w io.Writer) error {
	// All watchers share one encoding of an event.
	if cacheable, ok := object.(runtime.CacheableObject); ok {
		return cacheable.CacheEncode(q.Identifier(), encode, w)
	}
	return encode(object, w)
}

func encode(object runtime.Object, w io.Writer) error {
	buffer := buffers.Get().(*bufio.Writer)
	buffer.Reset(w)
	defer func() {
		buffer.Reset(nil)
		buffers.Put(buffer)
	}()
	if err := json.MarshalWrite(buffer, object, jsonv1.DefaultOptionsV1()); err != nil {
		return err
	}
	if err := buffer.WriteByte('\n'); err != nil {
		return err
	}
	return buffer.Flush()
}
