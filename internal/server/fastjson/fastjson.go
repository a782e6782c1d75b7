// Package fastjson encodes responses with version 2 of Go's JSON package, to the same bytes as the library.
// The library uses version 1, which spends most of a list's time on scanning managedFields.
package fastjson

import (
	"bufio"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
)

// chunkSize is how much of a list is written at a time. Smaller writes would make more HTTP/2 frames.
const chunkSize = 64 << 10

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunkSize) }}

type serializers struct {
	runtime.NegotiatedSerializer
	types []runtime.SerializerInfo
}

// Wrap replaces the JSON encoder of codecs. Decoding, pretty JSON and other media types stay the library's.
func Wrap(codecs runtime.NegotiatedSerializer) runtime.NegotiatedSerializer {
	types := slices.Clone(codecs.SupportedMediaTypes())
	for i := range types {
		if info := &types[i]; info.MediaType == runtime.ContentTypeJSON {
			stream := *info.StreamSerializer
			stream.Serializer = jsonSerializer{stream.Serializer}
			info.Serializer, info.StreamSerializer = jsonSerializer{info.Serializer}, &stream
		}
	}
	return serializers{codecs, types}
}

func (s serializers) SupportedMediaTypes() []runtime.SerializerInfo {
	return s.types
}

// jsonSerializer is the library's serializer with another Encode.
type jsonSerializer struct {
	runtime.Serializer
}

func (s jsonSerializer) Encode(object runtime.Object, w io.Writer) error {
	// All watchers share one encoding of an event.
	if cacheable, ok := object.(runtime.CacheableObject); ok {
		return cacheable.CacheEncode(s.Identifier(), encode, w)
	}
	return encode(object, w)
}

// encode streams a list, and writes any other object in one piece. The library's encoder does the same,
// and its response writers depend on that.
func encode(object runtime.Object, w io.Writer) error {
	if meta.IsListType(object) {
		return streamList(object, w)
	}
	encoded, err := json.Marshal(object, jsonv1.DefaultOptionsV1())
	if err != nil {
		return err
	}
	_, err = w.Write(append(encoded, '\n'))
	return err
}

func streamList(list runtime.Object, w io.Writer) error {
	buffer := buffers.Get().(*bufio.Writer)
	buffer.Reset(&firstByteAlone{next: w})
	defer func() {
		buffer.Reset(nil)
		buffers.Put(buffer)
	}()
	if err := json.MarshalWrite(buffer, list, jsonv1.DefaultOptionsV1()); err != nil {
		return err
	}
	if err := buffer.WriteByte('\n'); err != nil {
		return err
	}
	return buffer.Flush()
}

// firstByteAlone passes the first byte on in a write of its own. That tells the library that more
// will follow; otherwise it takes the first chunk for the whole response, and doesn't compress it.
type firstByteAlone struct {
	next    io.Writer
	started bool
}

func (w *firstByteAlone) Write(data []byte) (int, error) {
	if w.started || len(data) == 0 {
		return w.next.Write(data)
	}
	w.started = true
	first, err := w.next.Write(data[:1])
	if err != nil {
		return first, err
	}
	rest, err := w.next.Write(data[1:])
	return first + rest, err
}
