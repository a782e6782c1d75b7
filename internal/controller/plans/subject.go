package plans

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// subject is an Upgrade, with the change that it would make now.
type subject struct {
	op    *opsv1alpha1.Operation
	rules policy.Instances
	// released is the target as Flux has it, and wanted as the Upgrade would leave it.
	released, wanted *appsv1alpha1.ApplicationInstance
	stops            []string
	// obstacle says why the Upgrade can't be done. Wanted is then the same as released.
	obstacle string
	// secrets and configMaps name what values are read from, before or after the change, and the chart's credentials.
	secrets, configMaps []string
	// hasSecretValues tells that one of those Secrets holds values.
	hasSecretValues bool
	// basis is read before any values are, so a plan is never older than its basis says.
	basis keptplan.Basis
}

// readSubject returns nil if the Operation no longer wants a plan, or has lost its target.
func (c *cluster) readSubject(ctx context.Context, cached *opsv1alpha1.Operation) (*subject, error) {
	op, target := &opsv1alpha1.Operation{}, &appsv1alpha1.ApplicationInstance{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(cached), op); err != nil || op.UID != cached.UID || !policy.WantsPlan(op) {
		return nil, client.IgnoreNotFound(err)
	}
	err := c.live.Get(ctx, client.ObjectKey{Namespace: op.Namespace, Name: op.Spec.TargetRef.Name}, target)
	if err != nil || target.UID != op.Status.Admitted.TargetUID {
		return nil, client.IgnoreNotFound(err)
	}
	s := &subject{op: op, released: policy.Released(target)}
	if s.rules, err = c.readRules(ctx); err != nil {
		return nil, err
	}
	run := engines.Run{Operation: op, Target: s.released, Client: c.live, Clock: c.clock, ControllerNamespace: c.Namespace}
	if s.wanted, s.stops, err = c.Change(ctx, run); err != nil {
		if !c.IsObstacle(err) {
			return nil, err
		}
		s.wanted, s.obstacle = s.released, err.Error()
	}
	deployed, err := c.lastDeployed(ctx, target)
	if err != nil {
		return nil, err
	}
	s.noteSources(deployed, s.released, s.wanted)
	if s.basis.Inputs, err = keptplan.DigestInputs(ctx, c.live, target, s.rules, s.configMaps); err != nil {
		return nil, err
	}
	s.basis.Secrets, err = keptplan.DigestVersions(ctx, c.live, "Secret", op.Namespace, s.secrets)
	return s, err
}

// readRules borrows the cache's own objects, because a Cluster can be large.
func (c *cluster) readRules(ctx context.Context) (policy.Instances, error) {
	var clusters opsv1alpha1.ClusterList
	var entries appsv1alpha1.CatalogEntryList
	err := errors.Join(c.cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy), c.cache.List(ctx, &entries, client.UnsafeDisableDeepCopy))
	return policy.Instances{Cluster: policy.Oldest(policy.Pointers(clusters.Items)), Entries: policy.Pointers(entries.Items)}, err
}

// lastDeployed returns an instance with the inputs of its last deployed revision, as far as those are kept.
// After a change that has failed, the release still has values from that revision's sources.
func (c *cluster) lastDeployed(ctx context.Context, target *appsv1alpha1.ApplicationInstance) (*appsv1alpha1.ApplicationInstance, error) {
	for _, revision := range slices.Backward(target.Status.Revisions) {
		if revision.Outcome != appsv1alpha1.RevisionDeployed {
			continue
		}
		inputs, err := revisions.Inputs(ctx, c.live, target, revision.Number)
		if errors.Is(err, revisions.ErrNotKept) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("reading the deployed revision: %w", err)
		}
		return policy.WithInputs(target, inputs), nil
	}
	return policy.Released(target), nil
}

func (s *subject) noteSources(instances ...*appsv1alpha1.ApplicationInstance) {
	for _, instance := range instances {
		for _, source := range flux.ValuesSources(instance) {
			if source.IsSecret() {
				s.secrets = append(s.secrets, source.Name)
			} else {
				s.configMaps = append(s.configMaps, source.Name)
			}
		}
	}
	s.hasSecretValues = len(s.secrets) > 0
	if chart := s.wanted.Spec.Chart; chart != nil {
		for _, reference := range []*appsv1alpha1.SecretReference{chart.SecretRef, chart.CertSecretRef} {
			if reference != nil {
				s.secrets = append(s.secrets, reference.Name)
			}
		}
	}
	slices.Sort(s.secrets)
	slices.Sort(s.configMaps)
	s.secrets, s.configMaps = slices.Compact(s.secrets), slices.Compact(s.configMaps)
}

// watches names the objects in the basis that no cache of ours follows.
func (s *subject) watches() []engines.Watch {
	var watches []engines.Watch
	for kind, names := range map[string][]string{"Secret": s.secrets, "ConfigMap": s.configMaps} {
		for _, name := range names {
			watches = append(watches, engines.Watch{Kind: corev1.SchemeGroupVersion.WithKind(kind), Namespace: s.op.Namespace, NamePrefix: name})
		}
	}
	if release := s.released.Spec.Release; release != nil {
		kind := helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
		watches = append(watches, engines.Watch{Kind: kind, Namespace: s.op.Namespace, NamePrefix: release.Name})
	}
	return watches
}
