package plugin

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// BenchmarkList measures the plugin's own share of a list in which 10,000 instances of about 4 KiB all match.
func BenchmarkList(b *testing.B) {
	const count = 10_000
	list := &appsv1alpha1.ApplicationInstanceList{Items: make([]appsv1alpha1.ApplicationInstance, count)}
	list.SetGroupVersionKind(appsv1alpha1.SchemeGroupVersion.WithKind("ApplicationInstanceList"))
	for i := range list.Items {
		instance := &list.Items[i]
		instance.Namespace, instance.Name, instance.Status.Health = fmt.Sprintf("tenant-%d", i), "files", appsv1alpha1.HealthDown
		instance.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: &metav1.FieldsV1{Raw: bytes.Repeat([]byte(" "), 3<<10)}}}
		for _, name := range []string{appsv1alpha1.ConditionReady, appsv1alpha1.ConditionDegraded, appsv1alpha1.ConditionProtected} {
			condition := metav1.Condition{Type: name, Status: metav1.ConditionTrue, Message: strings.Repeat("a long cause ", 25)}
			instance.Status.Conditions = append(instance.Status.Conditions, condition)
		}
	}
	encoded, err := runtime.Encode(protobuf.NewSerializer(nil, nil), list)
	if err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
			b.Errorf("it asks for %s", r.Header.Get("Accept"))
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_, _ = w.Write(encoded)
	}))
	defer server.Close()
	b.Setenv("KUBECONFIG", os.DevNull)
	for b.Loop() {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		Main(b.Context(), []string{"kubectl-vworkspace", "list", "-A", "--unhealthy", "--server", server.URL}, streams)
		if lines := strings.Count(out.String(), "\n"); lines != count+1 {
			b.Fatalf("%d lines, and on standard error: %s", lines, errOut)
		}
	}
}
