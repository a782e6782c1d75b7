package applicationinstance

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptdata"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// guardedSecret is the last verdict on a Secret that has a copy.
type guardedSecret struct {
	// judged stands for the versions of the Secret, its copy and Helm's revision that the verdict is about.
	judged      string
	overwritten []string
}

// keepSecrets copies the Secrets that an install finds in place, and afterwards guards them.
// It names those that have a copy, whose data Flux must not take for drift.
func (p *pass) keepSecrets(ctx context.Context) ([]string, error) {
	copies := metadataListOf(secretKind)
	if err := owned(ctx, p.caches.secrets, p.instance.Namespace, copiesKey(p.instance.Spec.Release.Name), copies); err != nil {
		return nil, err
	}
	if p.release == nil && p.status.HelmReleaseRef == nil {
		if err := p.saveSecrets(ctx, copies.Items); err != nil {
			return nil, err
		}
	}
	var names []string
	verdicts := map[string]guardedSecret{}
	for _, saved := range copies.Items {
		name := saved.Annotations[keptdata.OriginalAnnotation]
		verdict, err := p.guardSecret(ctx, name, &saved, keptdata.Leader(copies.Items, name, p.application.newest().inputs))
		if err != nil {
			return nil, err
		}
		names, verdicts[saved.Name] = append(names, name), verdict
		if len(verdict.overwritten) > 0 {
			p.warnings = append(p.warnings, policy.Finding{
				Reason: appsv1alpha1.ReasonSecretOverwritten, Field: "Secret " + name,
				Message: fmt.Sprintf("it no longer has the data that was kept under %s; that data is in Secret %s; "+
					"annotate that copy with %s=true to put it back and keep it so, or delete the copy to end this warning",
					claims.Join(verdict.overwritten), saved.Name, keptdata.HoldAnnotation),
			})
		}
	}
	p.note.guardedSecrets = verdicts
	slices.Sort(names)
	return slices.Compact(names), nil
}

// saveSecrets ends the pass with errBehind until the cache shows the copies for this install.
func (p *pass) saveSecrets(ctx context.Context, copies []metav1.PartialObjectMetadata) error {
	kept := metadataListOf(secretKind)
	if err := owned(ctx, p.caches.secrets, p.instance.Namespace, secretsKey(p.instance.Spec.Release.Name), kept); err != nil {
		return err
	}
	if len(kept.Items)+len(copies) == 0 {
		return nil
	}
	deployer, err := p.deployer(p.instance.Namespace)
	if err != nil {
		return err
	}
	data, install, behind := p.application.data, string(p.instance.UID), false
	for _, secret := range kept.Items {
		copyName := keptdata.CopyName(secret.Name, install)
		if err := data.Save(ctx, deployer, secret.Name, copyName); err != nil {
			return err
		}
		behind = behind || !slices.ContainsFunc(copies, func(saved metav1.PartialObjectMetadata) bool { return saved.Name == copyName })
	}
	for _, saved := range copies {
		if saved.Name != keptdata.CopyName(saved.Annotations[keptdata.OriginalAnnotation], install) {
			if err := data.Retire(ctx, deployer, saved.Name); err != nil {
				return err
			}
		}
	}
	if behind {
		return errBehind
	}
	return nil
}

// guardSecret reads a Secret and its copy live, once for each change of them or of Helm's newest revision.
func (p *pass) guardSecret(ctx context.Context, name string, saved *metav1.PartialObjectMetadata, leader string) (guardedSecret, error) {
	newest, earlier := p.application.newest(), p.note.guardedSecrets[saved.Name]
	secret := metadataOf(corev1.SchemeGroupVersion.WithKind(secretKind))
	if _, err := find(ctx, p.caches.secrets, p.instance.Namespace, name, secret); err != nil {
		return earlier, err
	}
	judged := fmt.Sprintln(secret.ResourceVersion, saved.ResourceVersion, newest.UID, newest.Status, leader)
	// A restore that lets Helm run waits for its Secrets to be guarded.
	mayGuard := p.mayChangeApplication() || flux.MayRedeploy(p.release) && p.ownsRelease()
	if judged == earlier.judged || newest.UID == "" || !mayGuard {
		return earlier, nil
	}
	deployer, err := p.deployer(p.instance.Namespace)
	if err != nil {
		return earlier, err
	}
	verdict, err := p.application.data.Guard(ctx, deployer, saved.Name, newest.Revision, newest.inputs, leader == saved.Name)
	if err == nil && verdict.PutBack {
		p.events.Eventf(p.instance, nil, corev1.EventTypeNormal, "SecretKept", appsv1alpha1.ConditionReconciling,
			"The chart gave Secret %s new data. The data that was kept has been put back.", name)
		err = p.restartPodsSince(ctx, newest.Created)
	}
	return guardedSecret{judged: judged, overwritten: verdict.Overwritten}, err
}

// restartPodsSince deletes the workloads' Pods that may have started with a Secret's other data.
// They are read live: one that is created after that finds the Secret as it should be.
func (p *pass) restartPodsSince(ctx context.Context, since time.Time) error {
	running, err := workloads.Read(ctx, p.live, p.instance.Namespace, p.instance.Spec.Release.Name)
	if err != nil {
		return err
	}
	var pods corev1.PodList
	if err := p.live.List(ctx, &pods, client.InNamespace(p.instance.Namespace)); err != nil {
		return fmt.Errorf("listing Pods: %w", err)
	}
	for _, pod := range pods.Items {
		mayHaveRead := pod.Spec.NodeName != "" && !pod.CreationTimestamp.Time.Before(since)
		if mayHaveRead && slices.ContainsFunc(running, func(w workloads.Workload) bool { return w.Runs(&pod) }) {
			if err := p.delete(ctx, &pod); err != nil {
				return err
			}
		}
	}
	return nil
}
