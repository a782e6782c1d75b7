package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetpolicy "github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// server is an API server in memory whose changes reach the caches only when a test delivers them.
// The library's fake client has no such lag, and encodes every object that it lists.
type server struct {
	client.Client
	stored, cached Caches
	version        int
	// undelivered holds each cache's changes, in order.
	undelivered map[toolscache.Indexer][]change
	// admit fills in a new Operation, or refuses it.
	admit func(*opsv1alpha1.Operation) error
	// intercept stands around each of the controller's writes.
	intercept func(verb string, object client.Object, write func() error) error
	// onInstance stands for the controller's watch.
	onInstance func(*appsv1alpha1.ApplicationInstance)
	requests   map[string]int
}

type change struct {
	object    client.Object
	isDeleted bool
}

func (c Caches) storeOf(object client.Object) toolscache.Indexer {
	switch object.(type) {
	case *opsv1alpha1.FleetOperation:
		return c.Fleets
	case *opsv1alpha1.Operation:
		return c.Operations
	case *appsv1alpha1.ApplicationInstance:
		return c.Instances
	case *corev1.Namespace:
		return c.Namespaces
	case *appsv1alpha1.CatalogEntry:
		return c.Entries
	}
	panic(fmt.Sprintf("no store for %T", object))
}

// put stores an object, as someone other than the controller would.
func (s *server) put(object client.Object) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	if object.GetUID() == "" {
		object.SetUID(types.UID("uid-" + object.GetResourceVersion()))
	}
	_ = s.stored.storeOf(object).Update(object.DeepCopyObject())
	cache := s.cached.storeOf(object)
	s.undelivered[cache] = append(s.undelivered[cache], change{object: trimmed(object)})
}

func (s *server) remove(object client.Object) {
	_ = s.stored.storeOf(object).Delete(object)
	cache := s.cached.storeOf(object)
	s.undelivered[cache] = append(s.undelivered[cache], change{object, true})
}

// trimmed drops what the controller's caches do.
func trimmed(object client.Object) client.Object {
	object = object.DeepCopyObject().(client.Object)
	object.SetManagedFields(nil)
	if op, isOperation := object.(*opsv1alpha1.Operation); isOperation {
		op.Annotations, op.Status.Admitted.Facts = fleetpolicy.RecordOf(op)
		op.Spec.Parameters, op.Status.Outputs = nil, nil
		if op.Status.Phase.Terminal() {
			op.Status.Conditions = nil
		}
	}
	return object
}

// deliver brings a cache forward by at most a number of changes.
func (s *server) deliver(cache toolscache.Indexer, limit int) {
	changes := s.undelivered[cache]
	limit = min(limit, len(changes))
	for _, c := range changes[:limit] {
		if c.isDeleted {
			_ = cache.Delete(c.object)
			continue
		}
		_ = cache.Update(c.object)
		if instance, isInstance := c.object.(*appsv1alpha1.ApplicationInstance); isInstance {
			s.onInstance(instance)
		}
	}
	s.undelivered[cache] = changes[limit:]
}

func (s *server) read(key client.ObjectKey, like client.Object) (client.Object, error) {
	object, exists, _ := s.stored.storeOf(like).GetByKey(toolscache.NewObjectName(key.Namespace, key.Name).String())
	if !exists {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return object.(client.Object), nil
}

func (s *server) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s.requests["get"]++
	object, err := s.read(key, into)
	if err == nil {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object.DeepCopyObject()).Elem())
	}
	return err
}

func (s *server) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	s.requests["list"]++
	switch list := into.(type) {
	case *opsv1alpha1.OperationList:
		for _, op := range all[opsv1alpha1.Operation](s.stored.Operations) {
			if string(fleetpolicy.UIDOf(op)) == options[0].(client.MatchingLabels)[opsv1alpha1.FleetOperationLabel] {
				list.Items = append(list.Items, *op.DeepCopy())
			}
		}
	case *metav1.PartialObjectMetadataList:
		for _, instance := range all[appsv1alpha1.ApplicationInstance](s.stored.Instances) {
			list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: *instance.ObjectMeta.DeepCopy()})
		}
	}
	return nil
}

func (s *server) write(verb string, object client.Object, write func() error) error {
	s.requests[verb]++
	if s.intercept == nil {
		return write()
	}
	return s.intercept(verb, object, write)
}

func (s *server) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	return s.write("create", object, func() error {
		op := object.(*opsv1alpha1.Operation)
		if err := s.admit(op); err != nil {
			return err
		}
		if _, err := s.read(client.ObjectKeyFromObject(op), op); err == nil {
			return apierrors.NewAlreadyExists(schema.GroupResource{}, op.Name)
		}
		s.put(op)
		return nil
	})
}

var errConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has changed"))

func (s *server) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	return s.write("patch", object, func() error {
		current, err := s.read(client.ObjectKeyFromObject(object), object)
		if err != nil {
			return err
		}
		changes, patchErr := patch.Data(object)
		before, encodeErr := json.Marshal(current)
		after, mergeErr := jsonpatch.MergePatch(before, changes)
		reflect.ValueOf(object).Elem().SetZero()
		if err := errors.Join(patchErr, encodeErr, mergeErr, json.Unmarshal(after, object)); err != nil {
			return err
		}
		if object.GetResourceVersion() != current.GetResourceVersion() {
			return errConflict
		}
		s.put(object)
		return nil
	})
}

func (s *server) Delete(_ context.Context, object client.Object, _ ...client.DeleteOption) error {
	return s.write("delete", object, func() error {
		current, err := s.read(client.ObjectKeyFromObject(object), object)
		if err == nil {
			s.remove(current)
		}
		return err
	})
}

func (s *server) Status() client.SubResourceWriter {
	return statusWriter{server: s}
}

type statusWriter struct {
	client.SubResourceWriter
	server *server
}

func (w statusWriter) Update(_ context.Context, object client.Object, _ ...client.SubResourceUpdateOption) error {
	return w.server.write("status", object, func() error {
		current, err := w.server.read(client.ObjectKeyFromObject(object), object)
		if err != nil {
			return err
		} else if current.GetResourceVersion() != object.GetResourceVersion() {
			return errConflict
		}
		w.server.put(object)
		return nil
	})
}
