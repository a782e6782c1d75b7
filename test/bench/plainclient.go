package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

// plainClient makes the controller's writes with no reads, no thought and no Events.
type plainClient struct {
	*fleet
	callers []caller
	// What the controller has made of instance 0.
	source, release, instance []byte
}

func newPlainClient(ctx context.Context, model, own *fleet) (*plainClient, error) {
	p := &plainClient{fleet: own}
	var err error
	for path, into := range map[string]*[]byte{model.sourcePath(0): &p.source, model.releasePath(0): &p.release, model.path(0): &p.instance} {
		if *into, err = model.admin.fetch(ctx, request{method: http.MethodGet, path: path}); err != nil {
			return nil, err
		}
	}
	p.callers, err = own.callers(ctx, cluster.SystemNamespace, "vworkspace-controller", manyClients)
	return p, err
}

// materialize creates instances, and returns how long the writes for them then take.
func (p *plainClient) materialize(ctx context.Context, first, count int) (time.Duration, error) {
	if err := p.each(ctx, first, count, sending(p.create)); err != nil {
		return 0, err
	}
	writes := map[int][]request{}
	for i := first; i < first+count; i++ {
		source, sourceErr := p.applyLike(p.source, p.sourcePath(i), i)
		release, releaseErr := p.applyLike(p.release, p.releasePath(i), i)
		status, statusErr := p.statusLike(i)
		if err := cmp.Or(sourceErr, releaseErr, statusErr); err != nil {
			return 0, err
		}
		writes[i] = []request{source, release, status}
	}
	start := time.Now()
	if _, err := spread(ctx, p.callers, first, count, func(ctx context.Context, c caller, i int) error { return c.send(ctx, writes[i]...) }); err != nil {
		return 0, err
	}
	err := p.awaitAll(ctx, first, count, materialized)
	return time.Since(start), err
}

// renamed decodes a model as if it belonged to instance i.
func (p *plainClient) renamed(model []byte, i int, into any) error {
	from, to := p.key(0), p.key(i)
	model = bytes.ReplaceAll(model, []byte(from.Name), []byte(to.Name))
	return json.Unmarshal(bytes.ReplaceAll(model, []byte(from.Namespace), []byte(to.Namespace)), into)
}

func (p *plainClient) applyLike(model []byte, path string, i int) (request, error) {
	var object struct {
		metav1.PartialObjectMetadata
		Spec json.RawMessage `json:"spec"`
	}
	err := p.renamed(model, i, &object)
	meta := metav1.ObjectMeta{Name: object.Name, Namespace: object.Namespace, Labels: object.Labels, Annotations: object.Annotations}
	return applying(path, appsv1alpha1.ManagedByOperator, object.TypeMeta, meta, object.Spec), err
}

func (p *plainClient) statusLike(i int) (request, error) {
	var instance appsv1alpha1.ApplicationInstance
	if err := p.renamed(p.instance, i, &instance); err != nil {
		return request{}, err
	}
	instance.UID, instance.ResourceVersion, instance.ManagedFields = "", "", nil
	var body bytes.Buffer
	err := protobuf.NewSerializer(nil, nil).Encode(&instance, &body)
	return request{
		method: http.MethodPut, path: p.path(i) + "/status", contentType: runtime.ContentTypeProtobuf, accept: runtime.ContentTypeProtobuf, body: body.Bytes(),
	}, err
}
