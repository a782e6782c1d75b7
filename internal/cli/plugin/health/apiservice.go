package health

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const installFix = "Install the vWorkspace chart, or upgrade it to put back what is missing."

func (c Checker) certificateFix(namespace string) string {
	return "Restart the server, which renews its own certificate and publishes its CA. With cert-manager, see: " + c.Place.Kubectl("describe certificate "+serverName+" -n "+namespace)
}

type apiService struct {
	Spec struct {
		Service *struct {
			Namespace string `json:"namespace"`
		} `json:"service"`
		CABundle              []byte `json:"caBundle"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// apiServices checks both groups and their certificates, and returns the namespace that the server runs in.
func (c Checker) apiServices(ctx context.Context) ([]Finding, string) {
	var groups, certificates []Finding
	namespace := defaultNamespace
	for _, group := range []schema.GroupVersion{appsv1alpha1.SchemeGroupVersion, opsv1alpha1.SchemeGroupVersion} {
		name := group.Version + "." + group.Group
		var service apiService
		err := c.get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/"+name, &service)
		if err == nil && service.Spec.Service == nil {
			groups = append(groups, Finding{"API " + group.Group, Failed, "CustomResourceDefinitions serve this group, not the vWorkspace API server",
				"Migrate as the manual says. Don't just delete the CRDs: that uninstalls every application."})
			continue
		}
		if err == nil {
			namespace = service.Spec.Service.Namespace
			certificates = append(certificates, c.authority("CA of "+group.Group, &service))
		} else if !apierrors.IsNotFound(err) {
			certificates = append(certificates, unread("CA of "+group.Group, "APIServices", err))
		}
		groups = append(groups, c.group(ctx, group, &service, namespace))
	}
	return slices.Concat(groups, certificates, c.servingCertificate(ctx, namespace)), namespace
}

// group sends a request through, which anyone may do. An APIService can look available while requests fail.
func (c Checker) group(ctx context.Context, group schema.GroupVersion, service *apiService, namespace string) Finding {
	subject := "API " + group.Group
	err := c.get(ctx, "/apis/"+group.String(), &metav1.APIResourceList{})
	available := meta.FindStatusCondition(service.Status.Conditions, "Available")
	switch {
	case err == nil:
		return Finding{Subject: subject, Detail: "answers"}
	case apierrors.IsUnauthorized(err):
		return unread(subject, "it", err)
	case apierrors.IsNotFound(err) && service.Spec.Service == nil:
		return Finding{subject, Failed, "no APIService is registered for it", installFix}
	case strings.Contains(err.Error(), "x509:"):
		return Finding{subject, Failed, "kube-apiserver doesn't trust the server: " + err.Error(), c.certificateFix(namespace)}
	case available == nil || available.Status == metav1.ConditionTrue:
		return Finding{subject, Failed, err.Error(), "See why the server doesn't answer: " + c.inspect(namespace, serverName)}
	}
	fix := "See why the server isn't ready: " + c.inspect(namespace, serverName)
	switch available.Reason {
	case "ServiceNotFound", "ServicePortError":
		fix = installFix
	case "FailedDiscoveryCheck":
		fix = "If the server runs, let kube-apiserver reach its port through firewalls and NetworkPolicies. See: " + c.inspect(namespace, serverName)
	}
	return Finding{subject, Failed, fmt.Sprintf("unavailable (%s): %s", available.Reason, available.Message), fix}
}

func (c Checker) authority(subject string, service *apiService) Finding {
	if service.Spec.InsecureSkipTLSVerify {
		return Finding{subject, Warning, "kube-apiserver doesn't verify the server", "Remove insecureSkipTLSVerify from the APIService, and set its caBundle."}
	}
	fix := c.certificateFix(service.Spec.Service.Namespace)
	bundle, err := cert.ParseCertsPEM(service.Spec.CABundle)
	if err != nil {
		return Finding{subject, Failed, "the APIService's caBundle holds no certificate", fix}
	}
	// During a rotation the bundle holds the old CA too.
	return c.lifetime(subject, slices.MaxFunc(bundle, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }), fix)
}

// servingCertificate finds nothing where the server is given its certificate in another way.
func (c Checker) servingCertificate(ctx context.Context, namespace string) []Finding {
	const subject = "Serving certificate"
	for _, name := range []string{serverName + "-cert", serverName + "-tls"} {
		secret, err := c.Kube.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return []Finding{unread(subject, "Secrets in namespace "+namespace, err)}
		}
		chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
		if err != nil {
			return []Finding{{subject, Failed, "Secret " + name + " holds no certificate", c.certificateFix(namespace)}}
		}
		return []Finding{c.lifetime(subject, chain[0], c.certificateFix(namespace))}
	}
	return nil
}

// lifetime warns in the last tenth of a certificate's life, by when renewal is overdue.
func (c Checker) lifetime(subject string, certificate *x509.Certificate, fix string) Finding {
	now, end := c.Now(), certificate.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case now.After(certificate.NotAfter):
		return Finding{subject, Failed, "expired at " + end, fix}
	case now.Add(clockSkew).Before(certificate.NotBefore):
		return Finding{subject, Failed, "isn't valid before " + certificate.NotBefore.UTC().Format(time.RFC3339), "Set the clocks of this machine and of the nodes."}
	case certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/10:
		return Finding{subject, Warning, "expires at " + end, fix}
	}
	return Finding{Subject: subject, Detail: "valid until " + end}
}
