// Package edit changes a few fields of an object that something else owns.
package edit

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object writes what change does to an object, if anything, unless the object has changed since it was read.
// The object must be whole: a patch against one that a cache has trimmed can remove what was trimmed.
func Object(ctx context.Context, writer client.Writer, object client.Object, change func(), options ...client.PatchOption) error {
	before, _ := object.DeepCopyObject().(client.Object)
	if change(); equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	if err := writer.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), options...); err != nil {
		return fmt.Errorf("changing %s: %w", object.GetName(), err)
	}
	return nil
}
