//go:build e2e

package e2e

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
)

// mesh adds a container that runs until it is stopped, and then exits with an error.
type mesh struct{}

func (mesh) Default(_ context.Context, pod *corev1.Pod) error {
	proxy := corev1.Container{Name: "proxy", Image: node.ShellImage, Command: []string{"sh", "-c", untilStopped}}
	pod.Spec.Containers = append([]corev1.Container{proxy}, pod.Spec.Containers...)
	return nil
}

// joinMesh has a webhook of this process give each new Pod of the namespace a sidecar.
func (p podTenant) joinMesh() {
	server := httptest.NewTLSServer(admission.WithDefaulter[*corev1.Pod](scheme.New(), mesh{}))
	p.t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p.CreateForTest(p.t, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: p.namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "mesh.vworkspace.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certificate},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: p.namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	})
	p.Eventually(p.t, func() error {
		pod := p.ShellPod(p.namespace, "", "true")
		if err := p.Client.Create(p.t.Context(), pod, client.DryRunAll); err != nil || len(pod.Spec.Containers) > 1 {
			return err
		}
		return errors.New("a Pod gets no sidecar yet")
	})
}

func TestJobEndsBesideASidecarAsAUserOfItsNamespace(t *testing.T) {
	t.Parallel()
	p := newPodTenant(t, nil).withPlaceholder()
	p.joinMesh()
	p.Kubectl(t, "annotate", "namespace", p.namespace, "openshift.io/sa.scc.uid-range=1000650000/10000")
	succeeds := p.submit(p.command(`echo "user $(id -u)"`, "backoffLimit: 2"))
	fails := p.submit(p.command("exit 3", "backoffLimit: 1"))

	p.wantEnd(succeeds, "Succeeded", "JobSucceeded", "")
	harness.WantText(t, p.log(p.User, succeeds), "user 1000650000\n")
	p.wantEnd(fails, "Failed", "JobFailed", "container command ended with exit code 3")
	job := p.job(fails)
	harness.Must(t, p.Client.Get(t.Context(), client.ObjectKeyFromObject(job), job))
	if job.Status.Failed != 2 {
		t.Errorf("the command ran %d times, want 2", job.Status.Failed)
	}
}
