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
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/approval"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/builtintemplates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/children"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/clusterid"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/instancepolicy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/instancerights"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/metrics"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/namespacegate"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operationdefaults"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operationimport"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operationtemplate"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operationverbs"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/orphan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/schedules"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/unique"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/waitwarnings"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/storereader"
)

// applyAdmission joins Kubernetes' plugins and our own, which no flag can turn off.
func applyAdmission(o *Options, config *genericserver.RecommendedConfig, host kubernetes.Interface, stores *storereader.Stores, checker *access.Checker, room roomCheck) error {
	if err := applyKubernetesAdmission(o.recommended.Admission, config, host); err != nil {
		return err
	}
	cluster, err := client.New(config.ClientConfig, client.Options{Scheme: scheme.New()})
	if err != nil {
		return err
	}
	refused := metrics.New()
	defaults := operationdefaults.New(stores, stores.Catalog)
	operations := admission.NewChainHandler(
		refused.Rule("operationdefaults", defaults),
		refused.Rule("children", children.New(stores, checker)),
		refused.Rule("scheduleticks", schedules.NewTicks(stores, checker)),
		refused.Rule("operationverbs", operationverbs.New(checker)),
		refused.Rule("operationtemplate", operationtemplate.New(stores, stores.Catalog, checker, cluster)),
	)
	rules := admission.NewChainHandler(
		refused.Rule("namespacegate", namespacegate.New(stores)),
		operations,
		refused.Rule("schedules", schedules.New(operations, defaults, checker)),
		refused.Rule("approval", approval.New(o.claimSecretFile, clock.RealClock{})),
		refused.Rule("builtintemplates", builtintemplates.New()),
		refused.Rule("orphan", orphan.New()),
		refused.Rule("unique", unique.New(stores)),
		refused.Rule("clusterid", clusterid.New(stores)),
		refused.Rule("instancerights", instancerights.New(checker)),
		refused.Rule("instancepolicy", instancepolicy.New(stores, checker)),
		refused.Rule("waitwarnings", waitwarnings.New(stores, stores.Catalog, host.Discovery(), clock.RealClock{})),
	)
	imports := refused.Rule("operationimport", operationimport.New(checker))
	config.AdmissionControl = around{kubernetes: config.AdmissionControl, own: admission.NewChainHandler(room, operationimport.Beside(rules, imports))}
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

// around runs our mutations last, so that no webhook can change what they have judged,
// and our validations first, so that a refused request uses up no quota.
type around struct {
	kubernetes, own admission.Interface
}

func (around) Handles(admission.Operation) bool {
	return true
}

func (c around) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(c.kubernetes, c.own).Admit(ctx, a, o)
}

func (c around) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return admission.NewChainHandler(c.own, c.kubernetes).Validate(ctx, a, o)
}
