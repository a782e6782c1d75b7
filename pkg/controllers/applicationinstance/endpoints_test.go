package applicationinstance

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestEndpoints(t *testing.T) {
	ingress := func(spec networkingv1.IngressSpec, address string) []appsv1alpha1.Endpoint {
		object := &networkingv1.Ingress{Spec: spec}
		object.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: address}}
		return ingressEndpoints(object)
	}
	service := func(spec corev1.ServiceSpec, address string) []appsv1alpha1.Endpoint {
		object := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "web"}, Spec: spec}
		object.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
		trimEndpoint(object)
		return serviceEndpoints(object)
	}
	underPath := networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{{Path: "/app"}}}}
	ports := []corev1.ServicePort{{Name: "https-web", Port: 8443}, {Port: 5432}, {Port: 53, Protocol: corev1.ProtocolUDP}}
	for _, tc := range []struct {
		name string
		got  []appsv1alpha1.Endpoint
		want string
	}{
		{"wildcard certificate", ingress(networkingv1.IngressSpec{
			TLS:   []networkingv1.IngressTLS{{Hosts: []string{"*.example.com"}}},
			Rules: []networkingv1.IngressRule{{Host: "a.example.com", IngressRuleValue: underPath}, {Host: "b.example.org"}},
		}, ""), "https://a.example.com/app http://b.example.org"},
		{"no host", ingress(networkingv1.IngressSpec{}, "2001:db8::1"), "http://[2001:db8::1]"},
		{"no address yet", ingress(networkingv1.IngressSpec{}, ""), ""},
		{"ports", service(corev1.ServiceSpec{Ports: ports}, ""), "https://web.team.svc:8443 tcp://web.team.svc:5432 udp://web.team.svc:53"},
		{"load balancer", service(corev1.ServiceSpec{Ports: ports[:1]}, "192.0.2.1"), "https://192.0.2.1:8443"},
		{"headless", service(corev1.ServiceSpec{Ports: ports, ClusterIP: corev1.ClusterIPNone}, ""), ""},
	} {
		var urls []string
		for _, endpoint := range tc.got {
			urls = append(urls, endpoint.URL)
		}
		if got := strings.Join(urls, " "); got != tc.want {
			t.Errorf("%s: %q, want %q", tc.name, got, tc.want)
		}
	}
}
