package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// logBytes is how much of the end of a mover's log goes into the status.
const logBytes = 1024

var (
	// summaryLine finds the lines that are kept of a successful mover's log.
	summaryLine  = regexp.MustCompile(`(?m)^(snapshot \w+ saved|restoring snapshot|No eligible|.*Directory is empty).*$`)
	inBackground = client.PropagationPolicy(metav1.DeletePropagationBackground)
)

// syncer creates what a mover needs, and runs it.
type syncer struct {
	client client.Client
	pods   corev1client.PodsGetter
	clock  clock.PassiveClock
	image  string
}

func (s *syncer) sync(ctx context.Context, r *replication) error {
	data, err := s.dataClaim(ctx, r)
	if err != nil {
		return err
	}
	cache, err := s.cacheClaim(ctx, r, data)
	if err != nil {
		return err
	}
	if err := s.ensure(ctx, &corev1.ServiceAccount{ObjectMeta: r.child(r.moverName(), false)}); err != nil {
		return err
	}
	if err := s.checkInputs(ctx, r); err != nil {
		return err
	}
	job, err := s.newJob(ctx, r, data, cache)
	if err != nil {
		return err
	}
	switch err := s.ensure(ctx, job); {
	case err != nil:
		return err
	case job.Status.Failed >= *job.Spec.BackoffLimit:
		r.Status.LatestMoverStatus = &moverStatus{Result: "Failed", Logs: tail(s.log(ctx, job, corev1.PodFailed))}
		// The next look creates it again.
		return errors.Join(errWaiting, s.client.Delete(ctx, job, inBackground))
	case job.Status.Succeeded == 0:
		return errWaiting
	}
	summary := summaryLine.FindAllString(s.log(ctx, job, corev1.PodSucceeded), -1)
	r.Status.LatestMoverStatus = &moverStatus{Result: "Successful", Logs: tail(strings.Join(summary, "\n"))}
	return nil
}

// checkInputs looks for the keys that the mover needs of Secrets and ConfigMaps.
func (s *syncer) checkInputs(ctx context.Context, r *replication) error {
	options := r.Spec.Restic
	for _, input := range [][2]string{
		{options.Repository, "RESTIC_REPOSITORY"}, {options.Repository, "RESTIC_PASSWORD"}, {options.CustomCA.SecretName, options.CustomCA.Key},
	} {
		name, key := input[0], input[1]
		if name == "" {
			continue
		}
		var secret corev1.Secret
		if err := s.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, &secret); err != nil {
			return err
		}
		if _, ok := secret.Data[key]; !ok {
			return fmt.Errorf("secret is missing field: %s", key)
		}
	}
	if options.CustomCA.ConfigMapName == "" {
		return nil
	}
	var authority corev1.ConfigMap
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: options.CustomCA.ConfigMapName}, &authority); err != nil {
		return err
	}
	if _, ok := authority.Data[options.CustomCA.Key]; !ok {
		return fmt.Errorf("configmap is missing field: %s", options.CustomCA.Key)
	}
	return nil
}

// log returns that of a Job's newest Pod in a phase. If it can't be read, the sync goes on without it.
func (s *syncer) log(ctx context.Context, job *batchv1.Job, phase corev1.PodPhase) string {
	pods, err := s.pods.Pods(job.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: batchv1.JobNameLabel + "=" + job.Name, FieldSelector: "status.phase=" + string(phase),
	})
	if err != nil || len(pods.Items) == 0 {
		return ""
	}
	newest := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	log, err := s.pods.Pods(job.Namespace).GetLogs(newest.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return string(log)
}

func tail(log string) string {
	return log[max(0, len(log)-logBytes):]
}

func (s *syncer) cleanUp(ctx context.Context, r *replication) error {
	if r.Status.LastSyncTime == nil {
		return nil
	}
	var errs []error
	temporary := client.MatchingLabels{cleanUpLabel: string(r.UID)}
	for _, kind := range []client.Object{&batchv1.Job{}, &corev1.PersistentVolumeClaim{}, &snapshotv1.VolumeSnapshot{}} {
		errs = append(errs, s.client.DeleteAllOf(ctx, kind, client.InNamespace(r.Namespace), temporary, inBackground))
	}
	return errors.Join(errs...)
}
