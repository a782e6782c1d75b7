// Package health examines an installation. It works while our server is down.
package health

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/view"
)

const (
	defaultNamespace = "vworkspace-system"
	serverName       = "vworkspace-apiserver"
	controllerName   = "vworkspace-controller"
	// clockSkew is how far this machine's clock may be from the cluster's.
	clockSkew = time.Minute
)

// Verdict is how one check came out.
type Verdict int

// The verdicts. Only Failed means that the installation is broken.
const (
	Passed Verdict = iota
	// Skipped is for what the user may not read.
	Skipped
	Warning
	Failed
)

// Finding is the result of one check.
type Finding struct {
	Subject string
	Verdict Verdict
	Detail  string
	// Fix is set for each Warning and each failure.
	Fix string
}

// Checker runs the checks as the user.
type Checker struct {
	Kube kubernetes.Interface
	Now  func() time.Time
	// Place is where the commands in the fixes must go.
	Place view.Place
}

// Run returns every finding.
func (c Checker) Run(ctx context.Context) []Finding {
	version, err := c.Kube.Discovery().ServerVersion()
	if err != nil {
		return []Finding{{"Kubernetes", Failed, err.Error(), "Check the kubeconfig, its context and the network: " + c.Place.Kubectl("cluster-info")}}
	}
	findings := []Finding{{Subject: "Kubernetes", Detail: version.GitVersion}}
	served, namespace := c.apiServices(ctx)
	findings = append(findings, served...)
	findings = append(findings, c.controller(ctx, namespace))
	for _, dependency := range dependencies() {
		findings = append(findings, c.dependency(ctx, dependency))
	}
	findings = append(findings, c.engineVersions(ctx)...)
	findings = append(findings, c.fluxInstallation(ctx)...)
	findings = append(findings, c.storeAndCluster(ctx, namespace)...)
	findings = append(findings, c.fleetOperations(ctx)...)
	return findings
}

// get reads a path into a struct of the few fields that matter.
func (c Checker) get(ctx context.Context, path string, into any) error {
	result := c.Kube.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).Do(ctx)
	body, _ := result.Raw() // Error returns the same error, in more detail.
	if err := result.Error(); apierrors.IsUnexpectedServerError(err) {
		// A proxy gives its reason as plain text, which the client's error leaves out.
		return fmt.Errorf("%w: %.300s", err, bytes.TrimSpace(body))
	} else if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func unread(subject, what string, err error) Finding {
	if apierrors.IsForbidden(err) {
		return Finding{Subject: subject, Verdict: Skipped, Detail: "not checked: you may not read " + what}
	}
	return Finding{subject, Failed, err.Error(), "Sign in again if your credentials have expired, and repeat the check."}
}

func (c Checker) inspect(namespace, deployment string) string {
	return c.Place.Kubectl("-n "+namespace+" describe deployment "+deployment) + "; " + c.Place.Kubectl("-n "+namespace+" logs deployment/"+deployment)
}

// controller judges by the Lease, which shows work where a ready Pod shows only a process.
func (c Checker) controller(ctx context.Context, namespace string) Finding {
	const subject = "Controller"
	fix := "See why it isn't running: " + c.inspect(namespace, controllerName)
	lease, err := c.Kube.CoordinationV1().Leases(namespace).Get(ctx, controllerName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if deployment, err := c.Kube.AppsV1().Deployments(namespace).Get(ctx, controllerName, metav1.GetOptions{}); err == nil && deployment.Status.ReadyReplicas > 0 {
			return Finding{subject, Warning, "runs, but holds no Lease in namespace " + namespace, "Run it with --leader-elect, so that two can never work at once."}
		}
		return Finding{subject, Failed, "has never taken its Lease in namespace " + namespace, fix}
	case err != nil:
		return unread(subject, "Leases in namespace "+namespace, err)
	case ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil:
		return Finding{subject, Failed, "has stopped: nobody holds its Lease", fix}
	}
	age := c.Now().Sub(lease.Spec.RenewTime.Time)
	if age > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second+clockSkew {
		return Finding{subject, Failed, fmt.Sprintf("last renewed its Lease %s ago", age.Truncate(time.Second)), fix}
	}
	return Finding{Subject: subject, Detail: "holds its Lease"}
}

// stopped looks, in every namespace, for a Deployment of that name with no ready Pod. It says
// whether one was seen at all: the user may not be allowed to look, and an installer may choose another name.
func (c Checker) stopped(ctx context.Context, name string) (namespace string, seen bool) {
	list, err := c.Kube.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil || len(list.Items) == 0 {
		return "", false
	}
	for _, deployment := range list.Items {
		if deployment.Status.ReadyReplicas > 0 {
			return "", true
		}
	}
	return list.Items[0].Namespace, true
}
