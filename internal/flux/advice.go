package flux

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	aggregationLabel = "rbac.vworkspace.io/aggregate-to-deployer"
	definitions      = "customresourcedefinitions.apiextensions.k8s.io"

	digestAdvice = "Flux appends the chart's digest to .Chart.Version, and this chart can't take that. Set spec.chart.trackDigest to false."
	retryAdvice  = "After a grant, give the annotation " + appsv1alpha1.RetryAnnotation + " a new value."

	timeoutAdvice     = "If the application needs longer, raise spec.release.timeout."
	hookTimeoutAdvice = "If it needs longer, raise spec.release.timeout."
	notYetReadyAdvice = "If an object is not meant to be ready yet, such as a claim that no Pod mounts, set spec.release.wait to false."
	stalledAdvice     = "If the application works without that object, set spec.release.wait to false."
)

var (
	// refusal matches the API server's words for a missing right.
	refusal = regexp.MustCompile(`cannot (get|list|watch|create|update|patch|delete) resource \\?"([a-z0-9]+)\\?" ` +
		`in API group \\?"([a-z0-9.-]*)\\?" (?:at the cluster scope|in the namespace \\?"([a-z0-9-]+))`)
	// invalidVersion matches a refused value that holds a version with a digest, whole or cut to a label's length.
	invalidVersion = regexp.MustCompile(`Invalid value: \\?"[^"]*\d[^"]*(?:[+_-][0-9a-f]{12}|\+[0-9a-f]*\\?")`)
	// imageWithDigest matches an image whose tag is a version with a digest.
	imageWithDigest = regexp.MustCompile(`image "[^"]*:v?\d+\.\d+\.\d+[^"]*[+_-][0-9a-f]{12}"`)
	// hookFailure matches Helm's words for a hook that failed.
	hookFailure = regexp.MustCompile(`failed (?:pre|post)-install|(?:pre|post)-upgrade hooks failed`)
	// grownClaim matches the API server's words for a claim that would shrink.
	grownClaim = regexp.MustCompile(`spec\.resources\.requests\.storage: Forbidden: field can not be less than`)
)

// advice says how to get past a failure, or is empty. It quotes nothing of a message that is withheld.
func advice(release *helmv2.HelmRelease, reason, message string, withhold bool) string {
	if grant := grantAdvice(release.Namespace, message, withhold); grant != "" {
		return grant
	}
	if reason != helmv2.InstallFailedReason && reason != helmv2.UpgradeFailedReason && reason != driftRefusedReason {
		return ""
	}
	timedOut := strings.Contains(message, timedOutOn) || strings.Contains(message, timeRanOut)
	// Helm waits for hooks whatever it is told.
	waitedForObjects := !release.GetInstall().DisableWait && !hookFailure.MatchString(message)
	switch {
	case release.Spec.ChartRef != nil && invalidVersion.MatchString(message):
		return digestAdvice
	case strings.Contains(message, refusedHooks) && len(ownRenderers(release)) > 0:
		return "Flux can't read the chart's hooks, and so can't keep them from replacing the claims that they made. " +
			"Copy the data out, and delete those claims."
	case strings.Contains(message, "error while running post render"):
		return "Flux reads a chart's output more strictly than Helm: no object may come twice, nor a key twice in one mapping. " +
			"Look for a value that repeats what the chart sets, such as a label."
	case grownClaim.MatchString(message):
		return "A claim has been expanded, and can't shrink. Give it the same size in the values."
	case timedOut && waitedForObjects:
		return timeoutAdvice + " " + notYetReadyAdvice
	case timedOut:
		return hookTimeoutAdvice
	case strings.Contains(message, stalledOn) && waitedForObjects:
		return stalledAdvice
	default:
		return ""
	}
}

// TimedOutOnObjects reports whether a State's message is of an action that ran out of time while it waited for objects.
func TimedOutOnObjects(message string) bool {
	return strings.Contains(message, notYetReadyAdvice)
}

// WithoutWaitAdvice is for a State's message once a Pod is known to be broken. Waiting longer
// would then mend nothing, and not waiting would deploy the broken Pod with no rollback.
func WithoutWaitAdvice(message string) string {
	for _, advice := range []string{timeoutAdvice, hookTimeoutAdvice, notYetReadyAdvice, stalledAdvice} {
		message = strings.ReplaceAll(message, " "+advice, "")
	}
	return message
}

// WithPodAdvice adds to a message the field that mends a Pod which is broken here and not under plain Helm, if there is one.
// It takes the Pod's state, and whether the release has hooks and has never been deployed.
func WithPodAdvice(release *helmv2.HelmRelease, message, podState string, hookMayBeDue bool) string {
	switch {
	case release.Spec.ChartRef != nil && imageWithDigest.MatchString(podState):
		return followedBy(message, digestAdvice)
	case hookMayBeDue && !release.GetInstall().DisableWait:
		return followedBy(message, "If the Pod needs a post-install hook to have run, set spec.release.wait to false.")
	default:
		return message
	}
}

// sourceAdvice names the field that makes Flux fetch a chart that Helm can, or is empty.
func sourceAdvice(message string) string {
	switch {
	case strings.Contains(message, "failed to find layer with media type"):
		return "If it was pushed by an early Helm 3, set spec.chart.trackDigest to false."
	case strings.Contains(message, "server gave HTTP response to HTTPS client"):
		return "For plain HTTP, an administrator must list the address in the Cluster's spec.chartSources.insecure."
	case strings.Contains(message, `unsupported protocol scheme "oci"`):
		return "The repository's index points to a registry. " +
			"Set spec.chart.sourceType to oci, and spec.chart.url to that address without the chart's name."
	default:
		return ""
	}
}

// grantAdvice puts the chart's own options first, because the deployer's rights are those of everyone who may write an instance.
func grantAdvice(namespace, message string, withhold bool) string {
	account := namespace + ":" + appsv1alpha1.DeployerServiceAccount
	if strings.Contains(message, "attempting to grant RBAC permissions not currently held") {
		return fmt.Sprintf("The chart's Role holds rights that ServiceAccount %s lacks. "+
			"Look for a value that leaves them out, such as rbac.create=false. "+
			"Otherwise an administrator can grant them with a ClusterRole labelled %s=true, "+
			"which gives them to everyone who may write an instance. %s",
			account, aggregationLabel, retryAdvice)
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
	switch {
	case strings.Contains(message, "failed to apply CustomResourceDefinitions"):
		return lack + ". Have an administrator install the chart's crds folder, and set spec.release.skipCRDs to true."
	case resource == definitions:
		return lack + ". Have an administrator install the chart's CRDs, and leave them out with the chart's own value, such as crds.enabled=false."
	case where == "":
		return fmt.Sprintf("%s at the cluster scope. "+
			"Look for a value that keeps the chart in one namespace, such as rbac.namespaced=true or rbac.create=false. "+
			"Failing that, an administrator can give the account a ClusterRoleBinding, but everyone who may write an instance in this namespace "+
			"then has that right across the whole cluster: "+
			"kubectl create clusterrolebinding NAME --clusterrole=ROLE --serviceaccount=%s. %s", lack, account, retryAdvice)
	case where == namespace:
		return fmt.Sprintf("%s in this namespace. An administrator can grant it with a RoleBinding here, or to every deployer with a ClusterRole "+
			"labelled %s=true. Everyone who may write an instance there then has that right too. %s", lack, aggregationLabel, retryAdvice)
	case withhold:
		where = "NAMESPACE"
	}
	return fmt.Sprintf("%s in another namespace. Look for a value that keeps the chart in this one. Failing that, an administrator can give "+
		"the account a RoleBinding there, but everyone who may write an instance here can then read and change what that namespace holds: "+
		"kubectl -n %s create rolebinding NAME --clusterrole=vworkspace:deployer --serviceaccount=%s. %s", lack, where, account, retryAdvice)
}

// wellKnownResources are names that give nothing away.
var wellKnownResources = sync.OnceValue(func() sets.Set[string] {
	names := sets.New(definitions)
	for kind := range clientgoscheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		names.Insert(resource.GroupResource().String())
	}
	return names
})
