package applicationinstance

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const maxEndpoints = 64

func trimEndpoint(object client.Object) {
	keepLabels(object, flux.OriginNameLabel, flux.OriginNamespaceLabel)
	switch object := object.(type) {
	case *corev1.Service:
		object.Spec = corev1.ServiceSpec{Type: object.Spec.Type, ClusterIP: object.Spec.ClusterIP, Ports: object.Spec.Ports}
	case *unstructured.Unstructured:
		unstructured.RemoveNestedField(object.Object, "spec", "rules")
		unstructured.RemoveNestedField(object.Object, "status")
	}
}

// endpoints lists the release's addresses, those for the outside first.
func (p *pass) endpoints(ctx context.Context) ([]appsv1alpha1.Endpoint, error) {
	var ingresses networkingv1.IngressList
	var services corev1.ServiceList
	var routes unstructured.UnstructuredList
	routes.SetGroupVersionKind(httpRouteKind.GroupVersion().WithKind(httpRouteKind.Kind + "List"))
	namespace, release := p.release.Namespace, p.release.Name
	if err := errors.Join(
		owned(ctx, p.caches.ingresses, namespace, release, &ingresses),
		owned(ctx, p.caches.routes, namespace, release, &routes),
		owned(ctx, p.caches.services, namespace, release, &services),
	); err != nil {
		return nil, err
	}
	endpoints := slices.Concat(collect(ingresses.Items, ingressEndpoints), collect(routes.Items, routeEndpoints), collect(services.Items, serviceEndpoints))
	return endpoints[:min(len(endpoints), maxEndpoints)], nil
}

func collect[T any](objects []T, of func(*T) []appsv1alpha1.Endpoint) []appsv1alpha1.Endpoint {
	var endpoints []appsv1alpha1.Endpoint
	for i := range objects {
		endpoints = append(endpoints, of(&objects[i])...)
	}
	slices.SortStableFunc(endpoints, func(a, b appsv1alpha1.Endpoint) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(endpoints)
}

func ingressEndpoints(ingress *networkingv1.Ingress) []appsv1alpha1.Endpoint {
	address := ""
	if balancers := ingress.Status.LoadBalancer.Ingress; len(balancers) > 0 {
		if address = cmp.Or(balancers[0].Hostname, balancers[0].IP); strings.Contains(address, ":") {
			address = "[" + address + "]"
		}
	}
	rules := ingress.Spec.Rules
	if len(rules) == 0 {
		rules = []networkingv1.IngressRule{{}}
	}
	var endpoints []appsv1alpha1.Endpoint
	for _, rule := range rules {
		target := url.URL{Scheme: "http", Host: cmp.Or(rule.Host, address)}
		if target.Host == "" {
			continue
		}
		if slices.ContainsFunc(ingress.Spec.TLS, func(tls networkingv1.IngressTLS) bool { return certifies(tls, rule.Host) }) {
			target.Scheme = "https"
		}
		// The first path stands for the rule, unless the root is served too.
		if http := rule.HTTP; http != nil && len(http.Paths) > 0 &&
			!slices.ContainsFunc(http.Paths, func(path networkingv1.HTTPIngressPath) bool { return path.Path == "/" }) {
			target.Path = http.Paths[0].Path
		}
		endpoints = append(endpoints, appsv1alpha1.Endpoint{Name: ingress.Name, URL: target.String(), Type: "ingress"})
	}
	return endpoints
}

func certifies(tls networkingv1.IngressTLS, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return len(tls.Hosts) == 0 || slices.Contains(tls.Hosts, host) || slices.Contains(tls.Hosts, "*."+parent)
}

func routeEndpoints(route *unstructured.Unstructured) []appsv1alpha1.Endpoint {
	// A route without host names takes its Gateway's, which we don't read.
	hosts, _, _ := unstructured.NestedStringSlice(route.Object, "spec", "hostnames")
	var endpoints []appsv1alpha1.Endpoint
	for _, host := range hosts {
		endpoints = append(endpoints, appsv1alpha1.Endpoint{
			Name: route.GetName(), URL: (&url.URL{Scheme: "https", Host: host}).String(), Type: "httproute",
			Notes: "HTTPS is assumed; the Gateway's listener decides.",
		})
	}
	return endpoints
}

func serviceEndpoints(service *corev1.Service) []appsv1alpha1.Endpoint {
	if service.Spec.Type == corev1.ServiceTypeExternalName || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	host, notes := service.Name+"."+service.Namespace+".svc", "Reachable only inside the cluster."
	if balancers := service.Status.LoadBalancer.Ingress; len(balancers) > 0 && cmp.Or(balancers[0].Hostname, balancers[0].IP) != "" {
		host, notes = cmp.Or(balancers[0].Hostname, balancers[0].IP), ""
	}
	var endpoints []appsv1alpha1.Endpoint
	for _, port := range service.Spec.Ports {
		target := url.URL{Scheme: portScheme(port), Host: net.JoinHostPort(host, strconv.Itoa(int(port.Port)))}
		endpoints = append(endpoints, appsv1alpha1.Endpoint{Name: service.Name, URL: target.String(), Type: "service", Notes: notes})
	}
	return endpoints
}

func portScheme(port corev1.ServicePort) string {
	switch name, _, _ := strings.Cut(ptr.Deref(port.AppProtocol, port.Name), "-"); {
	case port.Protocol != "" && port.Protocol != corev1.ProtocolTCP:
		return strings.ToLower(string(port.Protocol))
	case name == "http", name == "https":
		return name
	case port.Port == 443:
		return "https"
	case port.Port == 80, port.Port == 8080:
		return "http"
	default:
		return "tcp"
	}
}
