package flux

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const maxRelayed = 1500

// refusal matches the API server's words for a missing right.
var refusal = regexp.MustCompile(`cannot (get|list|watch|create|update|patch|delete) resource \\?"([a-z0-9]+)\\?" in API group \\?"([a-z0-9.-]*)\\?" (?:at the cluster scope|in the namespace \\?"([a-z0-9-]+))`)

// causes is all that is told of a withheld message. Redacting isn't enough, because a
// template can encode or cut a value, or quote one that the Secret no longer holds.
var causes = []struct{ sign, cause string }{
	{"invalid ownership metadata", "an object of the chart exists already and doesn't belong to this release"},
	{"don't meet the specifications of the schema", "the values don't match the chart's schema"},
	{"execution error at", "a template of the chart refused the values"},
	{"parse error", "a template of the chart could not be rendered"},
	{"template: ", "a template of the chart could not be rendered"},
	{"timeout waiting for", "its objects did not become ready within spec.release.timeout"},
	{"context deadline exceeded", "it did not finish within spec.release.timeout"},
	{"failed early due to stalled resources", "one of its workloads failed"},
	{"exceeded quota", "a ResourceQuota is used up"},
	{"is invalid", "the cluster refused one of its objects as invalid"},
}

// explain returns a message of Flux's as it may be shown, with advice where a right is missing.
func explain(release *helmv2.HelmRelease, condition *metav1.Condition, withhold bool) string {
	advice := grantAdvice(release.Namespace, condition.Message, withhold)
	switch {
	case !withhold && advice == "":
		return printable(condition.Message)
	case !withhold:
		return strings.TrimSuffix(printable(condition.Message), ".") + ". " + advice
	}
	summary := "Flux reports " + printable(condition.Reason)
	for _, known := range causes {
		if strings.Contains(condition.Message, known.sign) {
			summary += ": " + known.cause
			break
		}
	}
	return strings.TrimSpace(fmt.Sprintf("%s. Its message is withheld, because it could quote values from a Secret; read it with: kubectl -n %s describe helmrelease %s. %s",
		summary, release.Namespace, release.Name, advice))
}

func grantAdvice(namespace, message string, withhold bool) string {
	account := namespace + ":" + appsv1alpha1.DeployerServiceAccount
	if strings.Contains(message, "attempting to grant RBAC permissions not currently held") {
		return fmt.Sprintf("The chart's Role holds rights that ServiceAccount %s lacks. An administrator can grant them with a ClusterRole labelled %s=true.", account, aggregationLabel)
	}
	match := refusal.FindStringSubmatch(message)
	if match == nil {
		return ""
	}
	verb, resource, where := match[1], strings.TrimSuffix(match[2]+"."+match[3], "."), match[4]
	if withhold && !wellKnownResources().Has(resource) {
		resource = "a kind of object that the chart holds"
	}
	lack := fmt.Sprintf("Helm runs as ServiceAccount %s, which is forbidden to %s %s", account, verb, resource)
	const retry = "Then give the annotation " + appsv1alpha1.RetryAnnotation + " a new value."
	switch {
	case where == "":
		return fmt.Sprintf("%s at the cluster scope. An administrator can grant it with a ClusterRole and a ClusterRoleBinding: kubectl create clusterrolebinding NAME --clusterrole=ROLE --serviceaccount=%s. %s", lack, account, retry)
	case where == namespace:
		return fmt.Sprintf("%s in this namespace. An administrator can grant it with a RoleBinding here, or to every deployer with a ClusterRole labelled %s=true. %s", lack, aggregationLabel, retry)
	case withhold:
		where = "NAMESPACE"
	}
	return fmt.Sprintf("%s in another namespace. An administrator can grant it with a RoleBinding there: kubectl -n %s create rolebinding NAME --clusterrole=vworkspace:deployer --serviceaccount=%s. %s", lack, where, account, retry)
}

const aggregationLabel = "rbac.vworkspace.io/aggregate-to-deployer"

// wellKnownResources are names that give nothing away.
var wellKnownResources = sync.OnceValue(func() sets.Set[string] {
	names := sets.New("customresourcedefinitions.apiextensions.k8s.io")
	for kind := range clientgoscheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		names.Insert(resource.GroupResource().String())
	}
	return names
})

// printable returns text as one bounded line that does nothing to a terminal.
func printable(text string) string {
	// Helm's log follows a failure's message, and differs with every try.
	text, _, _ = strings.Cut(text, "\n\nLast Helm logs:")
	return oneline.Of(text, maxRelayed)
}
