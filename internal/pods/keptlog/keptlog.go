// Package keptlog keeps the end of a Pod's log, so that operations/log can serve it once the Pod is gone.
//
// Each Pod's log is one Secret in the controller's own namespace. There it takes no room in our
// store or in a tenant's quota, and no tenant can read or forge it.
package keptlog

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// MaxBytes is how much of a container's log is kept.
const MaxBytes = 256 << 10

// A later release reads these Secrets, so none of their names and keys may change.
const (
	// Label holds the UID of the Operation that a Secret keeps a log for.
	Label = "ops.vworkspace.io/log-of"

	secretType          = "ops.vworkspace.io/kept-log"
	namespaceAnnotation = "ops.vworkspace.io/namespace"
	operationAnnotation = "ops.vworkspace.io/operation-name"
	sizeAnnotation      = "ops.vworkspace.io/size"
	// podKey holds the Pod's metadata as JSON. Each other key is a position and a container's name, as in "002.app".
	podKey = "pod"
)

// Log is what is kept of one Pod.
type Log struct {
	// Pod has the name, the UID, the time of creation, the owners and the annotation that names the default container.
	Pod metav1.ObjectMeta
	// Containers are in the order of their start.
	Containers []Container
}

// Container is the end of one container's log.
type Container struct {
	Name    string
	gzipped []byte
}

// Text returns the log.
func (c Container) Text() ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(c.gzipped))
	if err != nil {
		return nil, fmt.Errorf("unpacking the kept log of container %s: %w", c.Name, err)
	}
	return io.ReadAll(io.LimitReader(reader, MaxBytes))
}

// List returns the logs that are kept for an Operation.
func List(ctx context.Context, secrets corev1client.SecretInterface, op *opsv1alpha1.Operation) ([]Log, error) {
	list, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: Label + "=" + string(op.UID)})
	if err != nil {
		return nil, fmt.Errorf("listing the kept logs: %w", err)
	}
	var logs []Log
	for _, secret := range list.Items {
		if log, isWhole := decode(&secret); isWhole && Describe(&secret).Operation.Namespace == op.Namespace {
			logs = append(logs, log)
		}
	}
	return logs, nil
}

// Entry is what a Secret's metadata says of the log in it.
type Entry struct {
	Operation    types.NamespacedName
	OperationUID types.UID
	// Size is the number of bytes that are stored.
	Size int
}

// Describe reads the metadata of a Secret that has the Label.
func Describe(secret metav1.Object) Entry {
	return DescribeAs(Label, secret)
}

// Metadata returns the labels and annotations of a Secret that keeps something for an Operation. The label says what that is.
func Metadata(label string, op *opsv1alpha1.Operation, size int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Labels:      map[string]string{label: string(op.UID), opsv1alpha1.ExcludeFromBackupLabel: "true"},
		Annotations: map[string]string{namespaceAnnotation: op.Namespace, operationAnnotation: op.Name, sizeAnnotation: strconv.Itoa(size)},
	}
}

// DescribeAs is the reverse of Metadata.
func DescribeAs(label string, secret metav1.Object) Entry {
	annotations := secret.GetAnnotations()
	// A size that someone has spoiled counts as zero.
	size, _ := strconv.Atoi(annotations[sizeAnnotation])
	return Entry{
		Operation:    types.NamespacedName{Namespace: annotations[namespaceAnnotation], Name: annotations[operationAnnotation]},
		OperationUID: types.UID(secret.GetLabels()[label]),
		Size:         size,
	}
}

// secretName is the same for two Pods of one name, as a StatefulSet makes them.
func secretName(op *opsv1alpha1.Operation, pod *corev1.Pod) string {
	sum := sha256.Sum256([]byte(string(op.UID) + "/" + pod.Name))
	return fmt.Sprintf("vworkspace-log-%x", sum[:16])
}

func containerKey(position int, name string) string {
	return fmt.Sprintf("%03d.%s", position, name)
}

// newSecret takes the gzipped logs by their containerKey.
func newSecret(op *opsv1alpha1.Operation, pod *corev1.Pod, logs map[string][]byte) (*corev1.Secret, error) {
	identity := metav1.ObjectMeta{Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		identity.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	if name := pod.Annotations[DefaultContainerAnnotation]; name != "" {
		identity.Annotations = map[string]string{DefaultContainerAnnotation: name}
	}
	encoded, err := json.Marshal(identity)
	if err != nil {
		return nil, fmt.Errorf("encoding the metadata of Pod %s: %w", pod.Name, err)
	}
	data := maps.Clone(logs)
	data[podKey] = encoded
	size := 0
	for _, value := range data {
		size += len(value)
	}
	metadata := Metadata(Label, op, size)
	metadata.Name = secretName(op, pod)
	return &corev1.Secret{ObjectMeta: metadata, Type: secretType, Data: data}, nil
}

func decode(secret *corev1.Secret) (log Log, isWhole bool) {
	if json.Unmarshal(secret.Data[podKey], &log.Pod) != nil {
		return Log{}, false
	}
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if _, name, isContainer := strings.Cut(key, "."); isContainer {
			log.Containers = append(log.Containers, Container{Name: name, gzipped: secret.Data[key]})
		}
	}
	return log, true
}

// Compress returns text as gzip.
func Compress(text []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(text)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}
