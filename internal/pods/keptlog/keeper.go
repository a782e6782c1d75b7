package keptlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// requestTimeout bounds the wait for a node that doesn't answer, and then that for the Secret.
	requestTimeout = 5 * time.Second
	// A Pod is followed for its grace period, up to maxGraceSeconds, and for followMargin more.
	maxGraceSeconds = 600
	followMargin    = time.Minute
)

// Keeper stores logs. It is safe for concurrent use.
type Keeper struct {
	pods    corev1client.PodsGetter
	secrets corev1client.SecretInterface
	// followed holds the UIDs of the Pods that KeepToEnd has lately been called for.
	followed *cache.Expiring
}

// NewKeeper returns a Keeper that stores logs in a namespace.
func NewKeeper(cluster corev1client.CoreV1Interface, namespace string) *Keeper {
	return &Keeper{pods: cluster, secrets: cluster.Secrets(namespace), followed: cache.NewExpiring()}
}

// Keep stores the end of a Pod's log, as it is now, for an Operation. The Pod needs its metadata and its containers' statuses.
// It replaces what was kept of a Pod of that name, but never by less: a log that can't be read leaves the earlier one in place.
func (k *Keeper) Keep(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod) error {
	return k.keep(ctx, op, pod, requestTimeout, false)
}

// KeepToEnd is Keep for a Pod that is about to be removed. If the Pod still runs, its log is followed in the
// background and stored again at its end, with what it says as it is stopped. Further calls meanwhile cost nothing.
func (k *Keeper) KeepToEnd(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod) error {
	if _, isFollowed := k.followed.Get(pod.UID); isFollowed {
		return nil
	}
	err := k.Keep(ctx, op, pod)
	if !slices.ContainsFunc(containerStatuses(pod), func(status corev1.ContainerStatus) bool { return status.State.Running != nil }) {
		return err
	}
	grace := min(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds), maxGraceSeconds)
	period := time.Duration(grace)*time.Second + followMargin
	k.followed.Set(pod.UID, nil, period)
	go func(op *opsv1alpha1.Operation, pod *corev1.Pod) {
		if err := k.keep(context.WithoutCancel(ctx), op, pod, period, true); err != nil {
			klog.FromContext(ctx).Error(err, "The last lines of a Pod's log are not kept", "pod", klog.KObj(pod))
		}
	}(op.DeepCopy(), pod.DeepCopy())
	return err
}

func (k *Keeper) keep(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod, patience time.Duration, follow bool) error {
	reading, stopReading := context.WithTimeout(ctx, patience)
	defer stopReading()
	logs, readErr := readPod(reading, k.pods.Pods(pod.Namespace), pod, follow)
	if len(logs) == 0 {
		return readErr
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	isLostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	if err := retry.OnError(retry.DefaultRetry, isLostRace, func() error { return k.store(ctx, op, pod, logs) }); err != nil {
		return errors.Join(readErr, fmt.Errorf("storing the log of Pod %s: %w", pod.Name, err))
	}
	return readErr
}

func (k *Keeper) store(ctx context.Context, op *opsv1alpha1.Operation, pod *corev1.Pod, logs map[string][]byte) error {
	stored, err := k.secrets.Get(ctx, secretName(op, pod), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err := newSecret(op, pod, logs)
		if err == nil {
			_, err = k.secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: appsv1alpha1.ManagedByOperator})
		}
		return err
	} else if err != nil {
		return err
	}
	merged := map[string][]byte{}
	if earlier, _ := decode(stored); earlier.Pod.UID == pod.UID {
		maps.Copy(merged, stored.Data)
	}
	maps.Copy(merged, logs)
	secret, err := newSecret(op, pod, merged)
	if err != nil || maps.EqualFunc(secret.Data, stored.Data, slices.Equal) {
		return err
	}
	secret.ResourceVersion = stored.ResourceVersion
	_, err = k.secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator})
	return err
}
