// Package listgzip compresses long lists with a faster gzip than the library's, which takes longer than encoding them.
package listgzip

import (
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/apiserver/pkg/features"
)

// minCompressedBytes is the library's own threshold.
const minCompressedBytes = 128 << 10

// Filter compresses the lists that next writes, where the library would have. Requests must have a RequestInfo.
func Filter(next http.Handler) http.Handler {
	wrap, err := gzhttp.NewWrapper(gzhttp.MinSize(minCompressedBytes), gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))
	utilruntime.Must(err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		isList := ok && info.Verb == "list"
		if !isList || responsewriters.ContentEncodingSupported(r, features.APIResponseCompression) != "gzip" {
			next.ServeHTTP(w, r)
			return
		}
		wrap(http.HandlerFunc(func(compressing http.ResponseWriter, r *http.Request) {
			// Without the header, the library doesn't compress as well.
			r = r.Clone(r.Context())
			r.Header.Del("Accept-Encoding")
			next.ServeHTTP(responsewriter.WrapForHTTP1Or2(compressingWriter{compressing, w}), r)
		})).ServeHTTP(w, r)
	})
}

// compressingWriter writes through gzip. Unwrap lets the library find the connection's own writer.
type compressingWriter struct {
	http.ResponseWriter
	inner http.ResponseWriter
}

func (w compressingWriter) Unwrap() http.ResponseWriter {
	return w.inner
}

// Flush keeps the library from flushing the inner writer, which would send the headers too soon.
func (w compressingWriter) Flush() {
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}
