package apiserver

import (
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	quotageneric "k8s.io/apiserver/pkg/quota/v1/generic"
	genericserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/catalogentry"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/fleetoperation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/general"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/history"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/instance"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/limits"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/restorepoint"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/schedule"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/storereader"
)

// applyAdmission joins Kubernetes' plugins and our own, which no flag can turn off.
func applyAdmission(
	o *Options, config *genericserver.RecommendedConfig, host kubernetes.Interface, hostObjects client.Reader,
	stores *storereader.Stores, checker *access.Checker, room roomCheck,
) error {
	if err := applyKubernetesAdmission(o.recommended.Admission, config, host); err != nil {
		return err
	}
	ledger, err := newLedger(config, stores)
	if err != nil {
		return err
	}
	refused := rule.NewCounter()
	pipeline := &operation.Pipeline{
		Reader: stores, Checker: checker, Catalog: stores.Catalog, Host: hostObjects, Discovery: host.Discovery(),
		ControllerNamespace: o.engines.KeptLogsNamespace, ClaimSecretFile: o.claimSecretFile, Clock: clock.RealClock{}, Refusals: refused,
	}
	config.AdmissionControl = around{kubernetes: config.AdmissionControl, own: admission.NewChainHandler(
		room,
		refused.Rule("namespacegate", general.Gate(stores)),
		pipeline.Plugin(),
		refused.Rule("schedules", schedule.Plugin(pipeline)),
		refused.Rule("fleetoperations", fleetoperation.Plugin(pipeline)),
		refused.Rule("restorepoints", restorepoint.Plugin(stores, checker)),
		refused.Rule("builtintemplates", general.BuiltInTemplates()),
		refused.Rule("deletionprotection", instance.DeletionProtection(stores)),
		refused.Rule("orphan", instance.NoOrphaning()),
		refused.Rule("unique", general.OneCluster(stores)),
		refused.Rule("unique", instance.UniqueRelease(stores)),
		refused.Rule("clusterid", general.ClusterID(stores)),
		refused.Rule("instancerights", instance.Rights(checker)),
		refused.Rule("instancepolicy", instance.Policy(stores, checker)),
		refused.Rule("instancepolicy", instance.Stops(stores, checker, hostObjects)),
		refused.Rule("catalogentries", catalogentry.Plugin(stores, checker, o.engines.KeptLogsNamespace)),
		refused.Rule("history", history.Plugin(stores, checker, pipeline.Clock)),
		refused.Rule("limits", limits.Plugin(ledger, stores, checker)),
		instance.IgnoreAppliedRestoreFrom(),
		instance.Stamps(stores, checker, hostObjects, pipeline.Clock),
		pipeline.EditPlugin(),
		instance.WarnOfDataLoss(stores, hostObjects),
		instance.WarnOfLateEffects(),
		general.WarnOfIgnoredKeys(),
	)}
	return legacyregistry.Registerer().Register(refused)
}

func applyKubernetesAdmission(options *genericoptions.AdmissionOptions, config *genericserver.RecommendedConfig, host kubernetes.Interface) error {
	// A plugin whose kind the host doesn't serve would wait for it forever.
	served, err := host.Discovery().ServerResourcesForGroupVersion(admissionregistrationv1.SchemeGroupVersion.String())
	if err != nil {
		return fmt.Errorf("asking the host which admission policies it serves: %w", err)
	}
	for _, plugin := range []string{mutatingpolicy.PluginName, validatingpolicy.PluginName} {
		if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == plugin }) {
			options.DefaultOffPlugins.Insert(plugin)
		}
	}
	dynamicClient, err := dynamic.NewForConfig(config.ClientConfig)
	if err != nil {
		return err
	}
	return options.ApplyTo(&config.Config, config.SharedInformerFactory, host, dynamicClient, utilfeature.DefaultFeatureGate, config.EffectiveVersion, quotaInitializer{})
}

// quotaInitializer gives the quota plugin no evaluators, which leaves it counting objects.
type quotaInitializer struct{}

func (quotaInitializer) Initialize(plugin admission.Interface) {
	if wants, ok := plugin.(initializer.WantsQuotaConfiguration); ok {
		wants.SetQuotaConfiguration(quotageneric.NewConfiguration(nil, nil))
	}
}

// around runs our mutations last, so that no webhook can change what they have checked,
// and our validations first, so that a refused request uses up no quota.
type around struct {
	kubernetes, own admission.Interface
}

func (around) Handles(admission.Operation) bool {
	return true
}

func (c around) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(c.kubernetes, c.own).Admit(operation.RememberSent(ctx, a), a, o)
}

func (c around) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(c.own, c.kubernetes).Validate(ctx, a, o)
}
