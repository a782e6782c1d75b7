package operation

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// NewLogREST returns the log subresource. It reads Pods as the server, so that callers need no right on them.
func NewLogREST(operations *store.REST, pods corev1client.PodsGetter) rest.Storage {
	return &logREST{operations: operations, pods: pods}
}

type logREST struct {
	operations *store.REST
	pods       corev1client.PodsGetter
	// secrets and checker are nil unless kept logs are served.
	secrets corev1client.SecretInterface
	checker *access.Checker
}

func (*logREST) New() runtime.Object               { return &opsv1alpha1.Operation{} }
func (*logREST) Destroy()                          {}
func (*logREST) ProducesMIMETypes(string) []string { return []string{"text/plain"} }
func (*logREST) ProducesObject(string) any         { return "" }

func (*logREST) NewGetOptions() (runtime.Object, bool, string) {
	return &opsv1alpha1.OperationLogOptions{}, false, ""
}

func (r *logREST) Get(ctx context.Context, name string, query runtime.Object) (runtime.Object, error) {
	options := query.(*opsv1alpha1.OperationLogOptions)
	if ptr.Deref(options.TailLines, 0) < 0 {
		return nil, apierrors.NewInvalid(opsv1alpha1.Kind("OperationLogOptions"), name,
			field.ErrorList{field.Invalid(field.NewPath("tailLines"), *options.TailLines, "must be zero or more")})
	}
	namespace := request.NamespaceValue(ctx)
	stream := &logStream{options: options, operations: r.operations, pods: r.pods.Pods(namespace), namespace: namespace, name: name}
	if r.secrets != nil {
		stream.secrets, stream.rights = r.secrets, r.checker.NewSession()
	}
	seen, err := stream.look(ctx)
	if err != nil {
		return nil, err
	}
	if len(seen.sources) == 0 && len(seen.withheld) > 0 {
		return nil, apierrors.NewForbidden(opsv1alpha1.Resource("operations/log"), name, errors.New(stream.whyWithheld(seen.withheld[0])))
	}
	if len(seen.sources) == 0 && (!options.Follow || seen.op.Status.Phase.Terminal()) {
		return nil, apierrors.NewBadRequest(whyNoLogs(seen.op))
	}
	stream.uid = seen.op.UID
	return stream, nil
}

func whyNoLogs(op object) string {
	switch ref := op.Status.LogsRef; {
	case op.Status.Phase == opsv1alpha1.PhasePending:
		return fmt.Sprintf("Operation %q has not started; add follow=true to wait for its logs", op.Name)
	case ref == nil:
		return fmt.Sprintf("Operation %q has run no Pods of its own; its conditions and Events tell what happened", op.Name)
	case op.Status.Phase.Terminal():
		return fmt.Sprintf("no Pod of %s %s has logs: none ever started, or they are deleted", ref.Kind, ref.Name)
	default:
		return fmt.Sprintf("no Pod of %s %s has started yet; add follow=true to wait for one", ref.Kind, ref.Name)
	}
}
