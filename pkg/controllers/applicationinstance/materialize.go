package applicationinstance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// newNamespacePatience is how long after a namespace's creation the lack of its deployer is no news.
const newNamespacePatience = 30 * time.Second

// materialize brings the Flux objects in step with the spec, as far as nothing stands in the way.
func (p *pass) materialize(ctx context.Context) error {
	if err := p.readPolicy(ctx); err != nil {
		return err
	}
	p.warnings = slices.Concat(p.warnings, p.policy.Violations(p.instance), p.policy.Warnings(p.instance))
	if !policy.Gated(&p.namespace) {
		p.setBlocked(appsv1alpha1.ReasonNamespaceNotGated, fmt.Sprintf("Namespace %s lacks the label %s=%s. What is installed keeps running, unmanaged.",
			p.instance.Namespace, appsv1alpha1.GateLabel, appsv1alpha1.GateValue))
		return nil
	}
	if !managed(p.instance) {
		p.setUnblocked()
		p.setReady(appsv1alpha1.ReasonPlaceholder, "A placeholder installs nothing.")
		p.setHealthy()
		return nil
	}
	if blocked, err := p.block(ctx); blocked || err != nil {
		return err
	}
	p.setUnblocked()
	p.warnOfShortfalls()
	if policy.AwaitsRestore(p.status) {
		return p.restore(ctx)
	}
	if blocked, err := p.blockForLostRestore(ctx); blocked || err != nil {
		return err
	}
	if p.takeOverDefaults() {
		return nil
	}
	input := flux.Input{
		Instance: p.instance, Labels: p.labels(), Shard: p.namespace.Labels[flux.ShardLabel],
		Insecure: p.policy.Insecure(p.instance.Spec.Chart), Gaps: p.gaps(),
	}
	if p.volumeRisk != "" {
		// An upgrade would replace the Pod that holds the claim, and its rollback would create an empty one.
		input.Instance = p.instance.DeepCopy()
		input.Instance.Spec.Suspend = true
	}
	values, err := p.resolveValues(ctx, &input)
	if err != nil {
		return err
	}
	if values.problem != "" {
		p.set(appsv1alpha1.ConditionReady, metav1.ConditionFalse, appsv1alpha1.ReasonWaitingForSecret, values.problem)
		p.setStable()
		// Flux would read a malformed document at its next interval, and quote it in its status.
		reference, _ := flux.ValuesReference(p.instance)
		return p.standBy(ctx, values.malformed && p.release != nil && slices.Contains(p.release.Spec.ValuesFrom, reference))
	}
	if awaited, err := p.awaited(ctx); awaited != "" || err != nil {
		p.setProgress(appsv1alpha1.ReasonReconciling, appsv1alpha1.ReasonChartSourceSyncing, "Waiting for "+awaited+".")
		return err
	}
	if input.HookClaims, err = p.hookClaims(ctx); err != nil {
		return err
	}
	if p.blockForHookClaims(input) {
		return nil
	}
	if input.KeptSecrets, err = p.keepSecrets(ctx); err != nil {
		return err
	}
	if err := p.keepValues(ctx, values, &input); err != nil {
		return err
	}
	changed, err := p.keepFluxObjects(ctx, input)
	if err != nil {
		return err
	}
	if err := p.report(ctx, changed); err != nil {
		return err
	}
	return p.prune(ctx, input)
}

// takeOverDefaults gives an instance that is about to take over a release the catalog's defaults that this release
// has, since any others would change it. It reports whether they differed, and have to be stored first.
func (p *pass) takeOverDefaults() bool {
	if p.status.HelmReleaseRef != nil || p.release == nil || p.release.DeletionTimestamp != nil {
		return false
	}
	layers, recorded := ptr.Deref(p.status.CatalogValues, appsv1alpha1.CatalogValues{}), policy.RecordedDefaults(p.release)
	if equality.Semantic.DeepEqual(layers.Defaults, recorded) {
		return false
	}
	layers.Defaults = recorded
	p.status.CatalogValues = &layers
	p.setProgress(appsv1alpha1.ReasonReconciling, appsv1alpha1.ReasonChartSourceSyncing, "Taking over HelmRelease "+p.release.Name+".")
	return true
}

// awaited names what has to come or go before the Flux objects can be written.
func (p *pass) awaited(ctx context.Context) (string, error) {
	if p.release != nil && p.release.DeletionTimestamp != nil {
		return "Flux to finish deleting HelmRelease " + p.release.Name + ", which will then be created again", nil
	}
	if source := p.sources[flux.SourceType(p.instance)]; source != nil && source.GetDeletionTimestamp() != nil {
		return "Flux to finish deleting " + kindOf(source) + " " + source.GetName() + ", which will then be created again", nil
	}
	if p.release != nil {
		return "", nil
	}
	if ready, err := p.deployerExists(ctx); ready || err != nil {
		return "", err
	}
	return "ServiceAccount " + appsv1alpha1.DeployerServiceAccount + " and its RoleBinding", nil
}

// awaitsNewNamespace holds back the first pass of an instance that has come together with its namespace.
// The deployer follows within moments, and to report that wait would cost a write.
func (p *pass) awaitsNewNamespace(ctx context.Context) (bool, error) {
	left := p.namespace.CreationTimestamp.Add(newNamespacePatience).Sub(p.clock.Now())
	if left <= 0 || p.stored.Status.ObservedGeneration != 0 || !managed(p.instance) || !policy.Gated(&p.namespace) {
		return false, nil
	}
	if exists, err := p.deployerExists(ctx); exists || err != nil {
		return false, err
	}
	p.wakeAfter(left)
	return true, nil
}

func (p *pass) deployerExists(ctx context.Context) (bool, error) {
	namespace, name := p.instance.Namespace, appsv1alpha1.DeployerServiceAccount
	account, accountErr := find(ctx, p.caches.accounts, namespace, name, metadataOf(corev1.SchemeGroupVersion.WithKind("ServiceAccount")))
	binding, bindingErr := find(ctx, p.caches.bindings, namespace, name, metadataOf(rbacv1.SchemeGroupVersion.WithKind("RoleBinding")))
	return account && binding, errors.Join(accountErr, bindingErr)
}

// keepFluxObjects writes the source and the HelmRelease, and reports whether Helm's inputs changed.
func (p *pass) keepFluxObjects(ctx context.Context, input flux.Input) (bool, error) {
	sourceType := flux.SourceType(p.instance)
	plan := flux.NewPlan(input, p.release, p.sources[sourceType])
	if plan.Staged {
		if err := p.keepRelease(ctx, plan.Release); err != nil {
			return false, err
		}
	}
	source, err := p.keep(ctx, plan.Source, p.sources[sourceType])
	if err != nil {
		return false, err
	}
	p.sources[sourceType] = source
	if !plan.Staged {
		err = p.keepRelease(ctx, plan.Release)
	}
	return plan.Changed, err
}

func (p *pass) keepRelease(ctx context.Context, wanted *helmv2.HelmRelease) error {
	p.recordOrigin(&wanted.ObjectMeta)
	var existing client.Object
	if p.release != nil {
		existing = p.release
	}
	kept, err := p.keep(ctx, wanted, existing)
	if err == nil {
		p.release, _ = kept.(*helmv2.HelmRelease)
	}
	return err
}

// standBy is all that is done to a release whose spec can't be brought up to date:
// it is suspended and resumed as asked.
func (p *pass) standBy(ctx context.Context, suspend bool) error {
	if p.release == nil || !flux.Owns(p.instance, p.release) || p.release.DeletionTimestamp != nil {
		return nil
	}
	return p.setSuspend(ctx, suspend || p.volumeRisk != "" || flux.Suspends(p.instance) || flux.HeldBy(p.release) != "" || flux.Staged(p.release))
}

// prune removes what the HelmRelease no longer refers to.
func (p *pass) prune(ctx context.Context, input flux.Input) error {
	for sourceType, source := range p.sources {
		if sourceType != flux.SourceType(p.instance) && flux.Owns(p.instance, source) {
			if err := p.delete(ctx, source); err != nil {
				return err
			}
		}
	}
	inventory := ""
	if p.status.Inventory != nil {
		inventory = p.status.Inventory.Name
	}
	return errors.Join(p.deleteConfigMaps(ctx, input.Fragments, inventory), p.deleteComposed(ctx, input.Composed))
}

// helmChart returns what Flux derives from a HelmRepository, if it is there.
func (p *pass) helmChart(ctx context.Context) (*sourcev1.HelmChart, error) {
	if p.release.Spec.Chart == nil {
		return nil, nil
	}
	chart := &sourcev1.HelmChart{}
	if found, err := find(ctx, p.caches.helmCharts, p.release.Namespace, p.release.GetHelmChartName(), chart); !found {
		return nil, err
	}
	return chart, nil
}
