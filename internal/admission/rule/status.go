package rule

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
)

// OnStatus returns a plugin like Early's, for writes to the status subresource. It is for
// putting back what the writer may not change. The object's spec is the writer's, and is not stored.
func OnStatus[T runtime.Object](keep Func[T]) admission.MutationInterface {
	return onStatus[T]{admission.NewHandler(admission.Update), keep}
}

type onStatus[T runtime.Object] struct {
	*admission.Handler
	keep Func[T]
}

func (p onStatus[T]) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.keep.run(ctx, a, "status")
}
