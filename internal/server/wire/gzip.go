package wire

import (
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// minCompressed is the library's own threshold.
const minCompressed = 128 << 10

// WithQuickGzip compresses long lists in the library's place, whose compressor takes longer than the encoding.
func WithQuickGzip(next http.Handler) http.Handler {
	wrap, err := gzhttp.NewWrapper(gzhttp.MinSize(minCompressed), gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))
	utilruntime.Must(err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if info, ok := request.RequestInfoFrom(r.Context()); !ok || info.Verb != "list" {
			next.ServeHTTP(w, r)
			return
		}
		wrap(http.HandlerFunc(func(compressing http.ResponseWriter, r *http.Request) {
			r = r.Clone(r.Context())
			r.Header.Del("Accept-Encoding")
			next.ServeHTTP(responsewriter.WrapForHTTP1Or2(decorator{compressing, w}), r)
		})).ServeHTTP(w, r)
	})
}

// decorator lets the library find the connection's own writer.
type decorator struct {
	http.ResponseWriter
	inner http.ResponseWriter
}

func (d decorator) Unwrap() http.ResponseWriter {
	return d.inner
}

// Flush keeps the library from flushing the inner writer, which would send the headers too soon.
func (d decorator) Flush() {
	_ = http.NewResponseController(d.ResponseWriter).Flush()
}
