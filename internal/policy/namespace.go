package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Reasons why a template can't be used, as the capabilities subresource reports them.
const (
	ReasonForbidden          = "Forbidden"
	ReasonCapabilityMissing  = "CapabilityMissing"
	ReasonTypeNotAllowed     = "TypeNotAllowed"
	ReasonTemplateNotAllowed = "TemplateNotAllowed"
)

// Refusal is policy's no. Its message names what would turn it into a yes.
type Refusal struct {
	Reason  string
	Message string
}

// Error returns the message.
func (r *Refusal) Error() string {
	return r.Message
}

// Gated reports whether a namespace is open to this API. A staging namespace never is, although Velero may give it a tenant's labels.
func Gated(namespace *corev1.Namespace) bool {
	return namespace.Labels[appsv1alpha1.GateLabel] == appsv1alpha1.GateValue && StagingOperation(namespace.Name) == ""
}

// CheckGate refuses a namespace that isn't open to this API.
func CheckGate(namespace *corev1.Namespace) *Refusal {
	if Gated(namespace) {
		return nil
	}
	if StagingOperation(namespace.Name) != "" {
		return &Refusal{opsv1alpha1.ReasonNamespaceNotGated, fmt.Sprintf(
			"namespace %q only stages the volumes of a restore, and is deleted after it; use another", namespace.Name)}
	}
	return &Refusal{opsv1alpha1.ReasonNamespaceNotGated, fmt.Sprintf(
		"namespace %[1]q lacks the label %[2]s=%[3]s; an administrator can add it with: kubectl label namespace %[1]s %[2]s=%[3]s",
		namespace.Name, appsv1alpha1.GateLabel, appsv1alpha1.GateValue)}
}

// Namespace is the policy on the Operations of one namespace.
type Namespace struct {
	// Policy is the first of the Cluster's policies that selects the namespace, if any does.
	Policy *opsv1alpha1.NamespacePolicy

	namespace  *corev1.Namespace
	entry      *opsv1alpha1.ManagedNamespace
	restricted bool
}

// ForNamespace picks a namespace's policy. Cluster is nil if there is none.
func ForNamespace(cluster *opsv1alpha1.Cluster, namespace *corev1.Namespace) Namespace {
	n := Namespace{namespace: namespace}
	if cluster == nil {
		return n
	}
	policies, entries := cluster.Spec.NamespacePolicies, cluster.Status.ManagedNamespaces
	n.restricted = len(policies) > 0 || len(entries) > 0
	if i := slices.IndexFunc(policies, func(p opsv1alpha1.NamespacePolicy) bool { return selects(p.NamespaceSelector, namespace) }); i >= 0 {
		n.Policy = &policies[i]
	}
	if i := slices.IndexFunc(entries, func(e opsv1alpha1.ManagedNamespace) bool { return e.Name == namespace.Name }); i >= 0 {
		n.entry = &entries[i]
	}
	return n
}

// CheckGate refuses a namespace that isn't open to this API.
func (n Namespace) CheckGate() *Refusal {
	return CheckGate(n.namespace)
}

// RetainVolumesFor is how long the volumes that a restore replaces are kept. Zero is for ever.
func (n Namespace) RetainVolumesFor() time.Duration {
	if n.Policy == nil {
		return 0
	}
	return n.Policy.RetainVolumesFor.Value()
}

// CheckOperation refuses a template that the namespace may not run, or that the
// target doesn't declare. Capability is the other annotation that the template accepts.
func (n Namespace) CheckOperation(target *appsv1alpha1.ApplicationInstance, template *opsv1alpha1.OperationTemplate, capability string) *Refusal {
	if refusal := n.check(template.Name, template.Spec.Type); refusal != nil {
		return refusal
	}
	return CheckCapability(target, template.Spec.Type, template.Spec.Engine, capability)
}

func (n Namespace) check(template string, operationType opsv1alpha1.OperationType) *Refusal {
	refuse := func(rule string, allowed []string) *Refusal {
		if holds(allowed, template) {
			return nil
		}
		return &Refusal{ReasonTemplateNotAllowed, fmt.Sprintf("template %q is not allowed in namespace %q: the Cluster's %s.allowedOperationTemplates is %q",
			template, n.namespace.Name, rule, allowed)}
	}
	var refusal *Refusal
	switch {
	case n.entry != nil:
		refusal = refuse(fmt.Sprintf("status.managedNamespaces[%s]", n.entry.Name), n.entry.AllowedOperationTemplates)
	case n.Policy != nil:
		refusal = refuse(fmt.Sprintf("spec.namespacePolicies[%s]", n.Policy.Name), n.Policy.AllowedOperationTemplates)
	case n.restricted:
		refusal = &Refusal{ReasonTemplateNotAllowed, fmt.Sprintf(
			"namespace %q may run no template: neither the Cluster's spec.namespacePolicies nor its status.managedNamespaces gives it allowedOperationTemplates; %q must be in one",
			n.namespace.Name, template)}
	}
	if refusal != nil {
		return refusal
	}
	types, narrowed := n.namespace.Annotations[opsv1alpha1.AllowedTypesAnnotation]
	if narrowed && !slices.ContainsFunc(commaList(types), func(t string) bool { return strings.EqualFold(t, string(operationType)) }) {
		return &Refusal{ReasonTypeNotAllowed, fmt.Sprintf("type %s is not allowed in namespace %q: its annotation %s is %q",
			operationType, n.namespace.Name, opsv1alpha1.AllowedTypesAnnotation, types)}
	}
	return nil
}

// RequiresApproval reports whether a template, or the namespace's policy on it, wants a second person.
func (n Namespace) RequiresApproval(template *opsv1alpha1.OperationTemplate) bool {
	return template.Spec.RequiresApproval || n.Policy != nil && holds(n.Policy.RequireApproval, template.Name)
}

func selects(selector *metav1.LabelSelector, namespace *corev1.Namespace) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(namespace.Labels))
}

func holds(list []string, template string) bool {
	return slices.Contains(list, template) || slices.Contains(list, "*")
}

func commaList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
