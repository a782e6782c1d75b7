package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// This file stands in for Flux, which can't install ten thousand charts on a small machine.

var (
	digest   = "sha256:" + strings.Repeat("5e", 32)
	revision = chartVersion + "+" + strings.Repeat("5e", 6)
	epoch    = metav1.NewTime(time.Unix(1800000000, 0))
)

func (p population) releasePath(i int) string {
	return collection(helmv2.GroupVersion, p.key(i).Namespace, "helmreleases") + "/" + p.key(i).Name
}

func (p population) sourcePath(i int) string {
	return collection(sourcev1.GroupVersion, p.key(i).Namespace, "ocirepositories") + "/" + p.key(i).Name + flux.SourceSuffix
}

// install takes materialized instances through Flux's steps. The controller sees each step, and so saves no write by luck.
func (f *fleet) install(ctx context.Context, first, count int) error {
	for _, step := range []struct {
		writes func(i int) []request
		reason string
	}{
		{f.fetched, appsv1alpha1.ReasonInstalling},
		{f.installed, appsv1alpha1.ReasonHelmReleaseReady},
	} {
		err := f.each(ctx, first, count, func(ctx context.Context, _ caller, i int) error { return f.admin.send(ctx, step.writes(i)...) })
		if err != nil {
			return err
		}
		if err := f.awaitAll(ctx, first, count, hasReason(appsv1alpha1.ConditionReady, step.reason)); err != nil {
			return err
		}
	}
	return nil
}

func fluxCondition(name, reason, message string) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: 1, LastTransitionTime: epoch}
}

func (p population) fetched(i int) []request {
	message, path := "stored artifact for digest "+digest, "ocirepository/"+p.key(i).Name+"/"+digest+".tar.gz"
	return []request{patchingStatus(p.sourcePath(i), sourcev1.OCIRepositoryStatus{
		ObservedGeneration: 1,
		Artifact:           &fluxmeta.Artifact{Revision: chartVersion + "@" + digest, Digest: digest, Path: path, URL: "http://source-controller/" + path, LastUpdateTime: epoch},
		Conditions: []metav1.Condition{
			fluxCondition(fluxmeta.ReadyCondition, fluxmeta.SucceededReason, message),
			fluxCondition(sourcev1.ArtifactInStorageCondition, fluxmeta.SucceededReason, message),
		},
	})}
}

// installed makes the objects of a release that the controller caches, and reports success.
func (p population) installed(i int) []request {
	key := p.key(i)
	record := corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name: "sh.helm.release.v1." + key.Name + ".v1", Labels: map[string]string{"owner": "helm", "name": key.Name, "status": "deployed", "version": "1"},
	}}
	ingress := networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Name: key.Name, Labels: map[string]string{flux.OriginNameLabel: key.Name, flux.OriginNamespaceLabel: key.Namespace}},
		Spec:       networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: key.Name + ".example.com"}}},
	}
	return []request{
		{method: http.MethodPost, path: "/api/v1/namespaces/" + key.Namespace + "/secrets", body: encode(record)},
		{method: http.MethodPost, path: collection(networkingv1.SchemeGroupVersion, key.Namespace, "ingresses"), body: encode(ingress)},
		p.reportRelease(i),
	}
}

func (p population) reportRelease(i int, more ...metav1.Condition) request {
	key := p.key(i)
	message := fmt.Sprintf("Helm install succeeded for release %s/%s.v1 with chart nextcloud@%s", key.Namespace, key.Name, revision)
	return patchingStatus(p.releasePath(i), helmv2.HelmReleaseStatus{
		ObservedGeneration: 1, LastAttemptedGeneration: 1, StorageNamespace: key.Namespace, LastAttemptedReleaseAction: helmv2.ReleaseActionInstall,
		LastAttemptedRevision: revision, LastAttemptedRevisionDigest: digest, LastAttemptedConfigDigest: digest,
		Conditions: append(more,
			fluxCondition(fluxmeta.ReadyCondition, helmv2.InstallSucceededReason, message),
			fluxCondition(helmv2.ReleasedCondition, helmv2.InstallSucceededReason, message)),
		History: helmv2.Snapshots{{
			Name: key.Name, Namespace: key.Namespace, Version: 1, Status: "deployed", ChartName: "nextcloud", ChartVersion: revision,
			Digest: digest, ConfigDigest: digest, OCIDigest: digest, FirstDeployed: epoch, LastDeployed: epoch,
		}},
	})
}

// flip reports drift on a release, or its end, and returns once the instance says so.
func (f *fleet) flip(ctx context.Context, i int) error {
	drifted := hasReason(appsv1alpha1.ConditionDegraded, appsv1alpha1.ReasonDrifted)
	write, reached := f.reportRelease(i, fluxCondition(helmv2.DriftedCondition, "DriftDetected", "Deployment has drifted")), drifted
	if drifted(f.instanceStates.get(f.key(i))) {
		write, reached = f.reportRelease(i), hasReason(appsv1alpha1.ConditionDegraded, appsv1alpha1.ReasonRecovered)
	}
	if err := f.admin.send(ctx, write); err != nil {
		return err
	}
	return f.instanceStates.await(ctx, f.key(i), reached)
}
