package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/follow"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/input"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/rebuild"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/valuesfile"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var errOnlyInBackup = errors.New("the clone's values can't be checked or changed")

// valuesObject is a Secret or ConfigMap that an instance takes values from.
type valuesObject struct {
	kind, name, key string
	data            map[string][]byte
}

func (v *valuesObject) String() string { return v.kind + " " + v.name }

// changeValues gives a clone its own hosts and the user's values. It returns the objects to write before
// the instance. For any other, the backup's will do: a Restore creates an object only where there is none.
func (s *session) changeValues(
	ctx context.Context, f *cloneFlags, clone *appsv1alpha1.ApplicationInstance,
	point *opsv1alpha1.RestorePoint, manifest *opsv1alpha1.RestorePointManifest,
) ([]*valuesObject, error) {
	if clone.Spec.Values == nil {
		return nil, nil
	}
	hosts, isEdited := manifest.Hosts, f.values.Given() || len(f.hosts) > 0
	reference, isReferenced := flux.ValuesReference(clone)
	if isReferenced && !isEdited && (len(hosts) == 0 || f.allowSameHost) {
		return nil, nil
	}
	original := rebuild.Settings{IngressHost: rebuild.IngressHost(clone)}
	var object *valuesObject
	var err error
	if isReferenced {
		object = &valuesObject{kind: reference.Kind, name: reference.Name, key: reference.ValuesKey}
		original.Values, err = s.readValues(ctx, object, len(f.values.Files) > 0)
		if errors.Is(err, errOnlyInBackup) && f.allowSameHost && !f.values.Given() && original.IngressHost != "" {
			s.warn(fmt.Sprintf("only the backup still has %s, so --host changes spec.integrations alone", object))
			renames, err := rebuild.ParseRenames(f.hosts, hosts, original.IngressHost)
			clone.Spec.Integrations.Ingress.Host = renames.Apply(original.IngressHost)
			return nil, err
		}
		hosts = s.hostsOfToday(ctx, clone, hosts, original.Values)
	} else {
		original.Values, err = freeform.Decode(clone.Spec.Values.Inline)
	}
	if err != nil {
		return nil, err
	}
	isFromFile := object != nil && len(object.data) == 0
	objects, err := s.changeSettings(ctx, f, clone, hosts, original, object)
	for _, written := range objects {
		isCopied := written.kind == bundle.KindSecret && (written != object || !isFromFile)
		if isCopied && slices.Contains(point.Status.ChangedSecrets, written.name) {
			s.warn(fmt.Sprintf("%s has changed since the backup, and the clone gets its present values", written))
		}
	}
	return objects, err
}

// changeSettings is changeValues once the original's spec.values has been read. Object is nil if they are inline.
func (s *session) changeSettings(
	ctx context.Context, f *cloneFlags, clone *appsv1alpha1.ApplicationInstance, hosts []string, original rebuild.Settings, object *valuesObject,
) (objects []*valuesObject, err error) {
	change := rebuild.Change{From: s.namespace, To: clone.Namespace, Classes: f.classes}
	if change.Renames, err = rebuild.ParseRenames(f.hosts, hosts, original.IngressHost); err != nil {
		return nil, err
	}
	copied := rebuild.Settings{IngressHost: change.Renames.Apply(original.IngressHost)}
	if copied.Values, err = f.values.ReadOver(change.Values(original.Values), s.streams.In); err != nil {
		return nil, err
	}
	if len(hosts)+len(change.Renames) > 0 {
		secrets, err := s.readSecretValues(ctx, clone.Spec.SecretValues, object)
		if err != nil {
			return nil, err
		}
		original.SecretTexts = secrets.texts()
		objects = secrets.rename(change)
		copied.SecretTexts = secrets.texts()
	}
	if err := checkHosts(f, change, hosts, original, copied); err != nil {
		return nil, err
	}
	if copied.IngressHost != "" {
		clone.Spec.Integrations.Ingress.Host = copied.IngressHost
	}
	if object == nil {
		clone.Spec.Values.Inline, err = input.Encode(copied.Values, freeform.MaxValuesBytes, field.NewPath("spec", "values", "inline"))
		return objects, err
	}
	for key, content := range object.data {
		object.data[key] = bundle.MoveAddresses(content, change.From, change.To)
	}
	if !slices.Contains(objects, object) {
		objects = append(objects, object)
	}
	object.data[object.key], err = yaml.Marshal(copied.Values)
	return objects, err
}

func checkHosts(f *cloneFlags, change rebuild.Change, hosts []string, original, copied rebuild.Settings) error {
	if err := change.CheckRenames(hosts, original); err != nil || f.allowSameHost {
		return err
	}
	switch named, hidden := change.SharedHosts(hosts, original, copied); {
	case len(named) > 0:
		return withHint(fmt.Errorf("the clone would take the original's host: %s", strings.Join(named, ", ")),
			"Give it another with --host %s=NEW, or pass --allow-same-host.", named[0])
	case len(hidden) > 0:
		return withHint(fmt.Errorf("the clone may take %s, which the original's values don't spell out", strings.Join(hidden, ", ")),
			"Change the values that the chart makes it from with --set, and pass --allow-same-host.")
	}
	return nil
}

// hostsOfToday returns the hosts that go with the values as they are now, which may have changed since the backup.
func (s *session) hostsOfToday(
	ctx context.Context, clone *appsv1alpha1.ApplicationInstance, recorded []string, values freeform.Object,
) []string {
	live, err := s.instances().Get(ctx, clone.Name, metav1.GetOptions{})
	if err != nil {
		return recorded
	}
	added := sets.New[string]()
	for _, endpoint := range live.Status.Endpoints {
		address, err := url.Parse(endpoint.URL)
		if err == nil && endpoint.Type != "service" && rebuild.Mentions(values, address.Hostname()) {
			added.Insert(address.Hostname())
		}
	}
	hasMoved := added.Difference(sets.New(recorded...)).Len() > 0
	for _, host := range recorded {
		if !hasMoved || host == rebuild.IngressHost(clone) || rebuild.Mentions(values, host) {
			added.Insert(host)
		}
	}
	return sets.List(added)
}

// readValues fills an object from the namespace, and returns its values. One that is gone has none, if a file stands in for it.
func (s *session) readValues(ctx context.Context, object *valuesObject, hasFile bool) (freeform.Object, error) {
	var err error
	object.data, err = s.readData(ctx, object)
	switch {
	case follow.IsGone(err) && hasFile:
		object.data = map[string][]byte{}
		return freeform.Object{}, nil
	case follow.IsGone(err):
		return nil, withHint(fmt.Errorf("%w: only the backup still has %s", errOnlyInBackup, object),
			"Pass --allow-same-host, alone to take the backup's values as they are, or with all of the clone's values in -f FILE.")
	case err != nil:
		return nil, fmt.Errorf("reading the original's values: %w", err)
	}
	values, problem := valuesfile.Parse(object.data[object.key])
	if problem != "" {
		return nil, fmt.Errorf("key %s of %s %s", object.key, object, problem)
	}
	return freeform.Merge(values, nil), nil
}

func (s *session) readData(ctx context.Context, object *valuesObject) (map[string][]byte, error) {
	data := map[string][]byte{}
	if object.kind == bundle.KindSecret {
		secret, err := s.kube.CoreV1().Secrets(s.namespace).Get(ctx, object.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		maps.Copy(data, secret.Data)
		return data, nil
	}
	configMap, err := s.kube.CoreV1().ConfigMaps(s.namespace).Get(ctx, object.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	maps.Copy(data, configMap.BinaryData)
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	return data, nil
}

// writeValues creates an object in the namespace. It accepts the same one from an interrupted clone, and overwrites no other.
func (s *session) writeValues(ctx context.Context, object *valuesObject, options metav1.CreateOptions) error {
	var err error
	metadata := metav1.ObjectMeta{Namespace: s.namespace, Name: object.name}
	if object.kind == bundle.KindSecret {
		_, err = s.kube.CoreV1().Secrets(s.namespace).Create(ctx, &corev1.Secret{ObjectMeta: metadata, Data: object.data}, options)
	} else {
		configMap := &corev1.ConfigMap{ObjectMeta: metadata, Data: map[string]string{}, BinaryData: map[string][]byte{}}
		for key, content := range object.data {
			if utf8.Valid(content) {
				configMap.Data[key] = string(content)
			} else {
				configMap.BinaryData[key] = content
			}
		}
		_, err = s.kube.CoreV1().ConfigMaps(s.namespace).Create(ctx, configMap, options)
	}
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing, err := s.readData(ctx, object)
	if err != nil || maps.EqualFunc(existing, object.data, bytes.Equal) {
		return err
	}
	deletion := fmt.Sprintf("delete %s %s -n %s", strings.ToLower(object.kind), view.Quote(object.name), s.namespace)
	return withHint(fmt.Errorf("namespace %s has a %s with other content than the clone's values", s.namespace, object),
		"If nothing else uses it: %s", s.place().Kubectl(deletion))
}
