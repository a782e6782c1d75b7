package renderer

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
)

// deployed is what Helm would upgrade from.
type deployed struct {
	// release is nil if nothing is installed.
	release *releasev1.Release
	objects []*unstructured.Unstructured
	// stored counts the revisions that Helm keeps, and newest is the number of the last.
	stored, newest int
	// isSettled says that no later attempt has failed or is under way.
	isSettled bool
}

// appliesServerSide follows Helm, which goes on as the release began.
func (d deployed) appliesServerSide() bool {
	return d.release == nil || d.release.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
}

func (p *planner) readDeployed(ctx context.Context) error {
	labels := client.MatchingLabels{helmstore.OwnerLabel: helmstore.Owner, helmstore.NameLabel: p.job.Release}
	secrets, err := p.cluster.metadata(ctx, secretKind.Kind, labels)
	if err != nil {
		return err
	}
	p.deployed.stored = len(secrets)
	for _, secret := range secrets {
		number, _ := strconv.Atoi(secret.Labels[helmstore.VersionLabel])
		p.deployed.newest = max(p.deployed.newest, number)
	}
	current := helmstore.Current(p.job.Release, secrets)
	if len(current) == 0 {
		p.note("Nothing is installed yet, so this is the plan of an install.")
		return nil
	}
	p.deployed.isSettled = current[0].Status == helmstore.Deployed
	if current[0].Status.Pending() {
		p.note("Helm was at work on the release while this plan was computed.")
	}

	var secret corev1.Secret
	if err := p.cluster.Get(ctx, client.ObjectKey{Namespace: p.job.Namespace, Name: current[len(current)-1].Secret}, &secret); err != nil {
		return err
	}
	const unreadable = "Helm's record of the deployed release can't be read"
	payload, err := helmstore.Payload(&secret)
	if err != nil {
		return &failure{summary: unreadable + ": " + err.Error()}
	}
	release := &releasev1.Release{}
	if json.Unmarshal(payload, release) != nil || release.Chart == nil || release.Chart.Metadata == nil {
		return &failure{summary: unreadable}
	}
	if p.deployed.objects, err = decodeAll(release.Manifest); err != nil {
		return &failure{summary: unreadable}
	}
	p.deployed.release = release
	p.plan.FromVersion = p.name(withoutDigest(release.Chart.Metadata.Version))
	for _, object := range p.deployed.objects {
		p.secrets.add(object)
	}
	return nil
}

// withoutDigest returns a chart's version as it was asked for.
func withoutDigest(version string) string {
	plain, build, _ := strings.Cut(version, "+")
	if len(build) == digestDigits && strings.Trim(build, "0123456789abcdef") == "" {
		return plain
	}
	return version
}
