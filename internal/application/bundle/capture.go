package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Describe returns the Description of a backup of the target that holds only volumes.
func Describe(ctx context.Context, run engines.Run) (Description, error) {
	c, err := begin(ctx, run)
	if err != nil {
		return Description{}, err
	}
	return c.description, nil
}

// Capture reads the target's manifest, schedules, values and Secrets. If they are past a limit, a caveat says so and none is taken.
// It also takes the present form of the objects in more, which a restore is about to overwrite.
func Capture(ctx context.Context, run engines.Run, more ...Object) (Captured, error) {
	c, err := begin(ctx, run)
	if err != nil {
		return Captured{}, err
	}
	if c.description.Manifest, err = readManifest(ctx, run, &c.home); err != nil {
		return Captured{}, err
	}
	for _, part := range []func(context.Context) error{c.readRevision, c.addValues, c.addRepository, c.addOfChart, c.addUsed} {
		if err := part(ctx); err != nil {
			return Captured{}, err
		}
	}
	for _, object := range more {
		if err := c.add(ctx, object.Kind, object.Name, object.Role); err != nil {
			return Captured{}, err
		}
	}
	return c.seal()
}

// capture is one reading of an application.
type capture struct {
	run         engines.Run
	home        corev1.Namespace
	application claims.Application
	// revision is the one that Helm has deployed. It is zero if there is none that can be read.
	revision helmstore.Release
	objects  helmstore.Objects
	// secrets are all of the namespace's, without their data.
	secrets     []metav1.PartialObjectMetadata
	description Description
	bundle      Bundle
}

func begin(ctx context.Context, run engines.Run) (*capture, error) {
	c := &capture{run: run}
	if err := run.Client.Get(ctx, client.ObjectKey{Name: run.Operation.Namespace}, &c.home); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	namespace, err := claims.Read(ctx, run.Client, c.home.Name)
	if err != nil {
		return nil, err
	}
	c.application = namespace.Application(run.Target)
	images := ImagesOf(c.application)
	c.description = Description{
		Version: formatVersion, Consistency: cmp.Or(run.Consistency, opsv1alpha1.ConsistencyCrash), Images: images[:min(len(images), maxEntries)],
		Source: sourceOf(run, &c.home),
	}
	return c, nil
}

// sourceOf says where a backup is from. A retention deletes by this, so it holds only what the server has admitted:
// the server takes the schedule's label from the controller alone, and lets nobody change it.
func sourceOf(run engines.Run, home *corev1.Namespace) opsv1alpha1.RestorePointSource {
	op := run.Operation
	admitted := ptr.Deref(op.Status.Admitted, opsv1alpha1.Admitted{})
	source := opsv1alpha1.RestorePointSource{
		ClusterID: run.ClusterID, Namespace: home.Name, NamespaceUID: home.UID, Instance: run.Target.Name, InstanceUID: admitted.TargetUID,
		Operation: op.Name, OperationUID: op.UID, ScheduleUID: types.UID(op.Labels[opsv1alpha1.ScheduleLabel]),
	}
	if fleet := admitted.Fleet; fleet != nil {
		source.FleetOperation, source.FleetOperationUID = fleet.Name, fleet.UID
	}
	return source
}

// ImagesOf lists the images of an application's workloads, in order.
func ImagesOf(application claims.Application) []string {
	images := sets.New[string]()
	for _, workload := range application.Workloads {
		for _, container := range slices.Concat(workload.Pod.InitContainers, workload.Pod.Containers) {
			images.Insert(container.Image)
		}
	}
	return sets.List(images.Delete(""))
}

func (c *capture) releaseName() string {
	return ptr.Deref(c.run.Target.Spec.Release, appsv1alpha1.ReleaseSpec{}).Name
}

func (c *capture) readRevision(ctx context.Context) (err error) {
	c.secrets, err = listSecrets(ctx, c.run.Client, c.home.Name)
	for _, revision := range helmstore.Current(c.releaseName(), c.secrets) {
		if revision.Status == helmstore.Deployed {
			c.revision, err = readRelease(ctx, c.run.Client, c.home.Name, revision)
		}
	}
	objects, _ := c.revision.Objects()
	c.objects, c.description.Requests = objects.Beside(c.home.Name), map[string]int64{}
	for _, object := range c.objects {
		if request := claims.BytesOf(object.Request); request > 0 {
			c.description.Requests[object.Name] = request
		}
	}
	return err
}

func (c *capture) addRepository(ctx context.Context) error {
	chart := ptr.Deref(c.run.Target.Spec.Chart, appsv1alpha1.ChartSpec{})
	for _, reference := range []*appsv1alpha1.SecretReference{chart.SecretRef, chart.CertSecretRef} {
		if reference == nil {
			continue
		}
		if err := c.add(ctx, KindSecret, reference.Name, RoleRepository); err != nil {
			return err
		}
	}
	return nil
}

// addOfChart takes the release's Secrets: those that it holds or once held, its hooks', and those that an operator made for it.
func (c *capture) addOfChart(ctx context.Context) error {
	for _, secret := range c.secrets {
		role, own := RoleChart, c.objects.Find(schema.GroupKind{Kind: KindSecret}, secret.Name)
		switch {
		case own != nil && own.Hook, c.releaseName() != "" && keptdata.ReleaseOf(&secret) == c.releaseName():
		case c.objects.OwnerOf(&secret) != nil:
			role = RoleUsed
		default:
			continue
		}
		if err := c.add(ctx, KindSecret, secret.Name, role); err != nil {
			return err
		}
	}
	return nil
}

func (c *capture) addUsed(ctx context.Context) error {
	for _, workload := range c.application.Workloads {
		for _, used := range workloads.ReferencesOf(workload.Pod) {
			// Kubernetes keeps that ConfigMap in every namespace.
			if used.Kind != KindSecret && used.Kind != KindConfigMap || used.Name == "kube-root-ca.crt" {
				continue
			}
			if err := c.add(ctx, used.Kind, used.Name, RoleUsed); err != nil {
				return err
			}
		}
	}
	return nil
}

// add takes an object that exists and isn't taken yet. A ConfigMap that the chart renders is left to Helm.
func (c *capture) add(ctx context.Context, kind, name string, role Role) error {
	if c.bundle.Find(kind, name) != nil || !isName(name) || len(c.bundle.Objects) > maxEntries {
		return nil
	}
	object, _, err := readObject(ctx, c.run.Client, c.home.Name, kind, name)
	if object == nil || !isPortable(object.Type) {
		return err
	}
	isRendered := c.releaseName() != "" && object.Labels[flux.OriginNameLabel] == c.releaseName()
	if kind == KindConfigMap && role == RoleUsed && isRendered {
		return nil
	}
	object.Role = role
	c.bundle.Objects = append(c.bundle.Objects, *object)
	return nil
}

// readObject returns an object both as a Bundle holds it and as the cluster does, or nil.
func readObject(ctx context.Context, reader client.Reader, namespace, kind, name string) (*Object, client.Object, error) {
	secret, configMap := &corev1.Secret{}, &corev1.ConfigMap{}
	var live client.Object = secret
	if kind == KindConfigMap {
		live = configMap
	}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, live); err != nil {
		return nil, nil, client.IgnoreNotFound(fmt.Errorf("reading %s %s: %w", kind, name, err))
	}
	marks := portableMeta(metav1.ObjectMeta{Labels: live.GetLabels(), Annotations: live.GetAnnotations()})
	object := &Object{
		Kind: kind, Name: name, Labels: marks.Labels, Annotations: marks.Annotations,
		Type: secret.Type, Immutable: ptr.Deref(cmp.Or(secret.Immutable, configMap.Immutable), false), Data: secret.Data,
	}
	if kind == KindConfigMap {
		object.Data, object.Text = configMap.BinaryData, configMap.Data
	}
	return object, live, nil
}

// seal encodes what was read.
func (c *capture) seal() (Captured, error) {
	d := c.description
	for _, object := range c.bundle.Objects {
		if object.Kind == KindSecret && slices.Contains([]Role{RoleChart, RoleSecretValues, RoleUsed}, object.Role) {
			d.Secrets = append(d.Secrets, Fingerprint{Name: object.Name, Sum: d.fingerprint(object.Data)})
		}
	}
	packed, err := pack(c.bundle, maxBundle)
	if err == nil {
		d.Digest = digestOf(packed)
		_, err = d.Encode()
	}
	if errors.Is(err, ErrTooLarge) || len(c.bundle.Objects) > maxEntries || !d.isSound() {
		caveat := fmt.Sprintf("it holds only volumes, as the application has more than %d Secrets, ConfigMaps or schedules, "+
			"or over %d MiB in them", maxEntries, maxBundle>>20)
		return Captured{Description: d.OnlyVolumes(), Caveats: []string{caveat}}, nil
	}
	return Captured{Description: d, packed: packed}, err
}
