package health

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux/fluxtest"
)

// The integration tests check a real cluster. These are the faults that one can't be given cheaply.
func TestFindings(t *testing.T) {
	const (
		service = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.ops.vworkspace.io"
		lease   = "/apis/coordination.k8s.io/v1/namespaces/elsewhere/leases/vworkspace-controller"
		group   = "/apis/ops.vworkspace.io/v1alpha1"
		crd     = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/helmreleases.helm.toolkit.fluxcd.io"
		copies  = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/podvolumerestores.velero.io"
		roles   = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
		day     = 24 * time.Hour
	)
	start := time.Now()
	yearLong, _, err := cert.GenerateSelfSignedCertKey("server", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	encoded := base64.StdEncoding.EncodeToString(yearLong)
	definition := func(minor int) string {
		body, err := json.Marshal(fluxtest.Definition(minor))
		if err != nil {
			t.Fatal(err)
		}
		return string(body)
	}
	withSpec := func(fields string) string {
		return `{"spec":{"versions":[{"name":"v1","served":true,"schema":{"openAPIV3Schema":{"properties":{"spec":{"properties":{` + fields + `}}}}}}]}}`
	}
	fluxRoles := func(verb string) string {
		rules := fmt.Sprintf(`"rules":[{"apiGroups":["helm.toolkit.fluxcd.io"],"resources":["*"],"verbs":[%q]}]`, verb)
		return fmt.Sprintf(`{"items":[{"metadata":{"name":"edit"},%[1]s},{"metadata":{"name":"flux-edit","labels":{%[2]q:"true"}},%[1]s}]}`, rules, aggregateLabel+"edit")
	}
	healthy := map[string]string{
		"/version": `{}`, group: `{}`,
		service: fmt.Sprintf(`{"spec":{"service":{"namespace":"elsewhere"},"caBundle":%q}}`, encoded),
		lease:   fmt.Sprintf(`{"spec":{"holderIdentity":"a","leaseDurationSeconds":15,"renewTime":%q}}`, start.UTC().Format("2006-01-02T15:04:05.000000Z")),
		"/api/v1/namespaces/elsewhere/secrets/vworkspace-apiserver-tls": fmt.Sprintf(`{"data":{"tls.crt":%q}}`, encoded),
		"/apis/velero.io/v1":                `{"resources":[{"name":"backups"}]}`,
		"/apis/external-secrets.io":         `{"versions":[{"groupVersion":"external-secrets.io/v1beta1"}]}`,
		"/apis/external-secrets.io/v1beta1": `{"resources":[{"name":"externalsecrets"}]}`,
		crd:                                 definition(6), roles: fluxRoles("get"),
	}
	for _, test := range []struct {
		subject, path, body string
		later               time.Duration
		verdict             Verdict
		text                string
	}{
		{subject: "Controller", verdict: Passed},
		{subject: "Controller", later: time.Hour, verdict: Failed, text: "-n elsewhere logs"},
		{subject: "Controller", path: lease, body: `{"spec":{"holderIdentity":""}}`, verdict: Failed, text: "has stopped"},
		{subject: "Serving certificate", verdict: Passed},
		{subject: "Serving certificate", later: 350 * day, verdict: Warning, text: "expires at"},
		{subject: "CA of ops.vworkspace.io", later: 400 * day, verdict: Failed, text: "expired at"},
		{subject: "CA of ops.vworkspace.io", later: -day, verdict: Failed, text: "clocks"},
		{subject: "CA of ops.vworkspace.io", path: service, body: `{"spec":{"service":{}}}`, verdict: Failed, text: "no certificate"},
		{subject: "API ops.vworkspace.io", path: service, body: `{"spec":{}}`, verdict: Failed, text: "CustomResourceDefinitions"},
		{subject: "API ops.vworkspace.io", path: group, body: "x509: certificate has expired", verdict: Failed, text: "doesn't trust"},
		{subject: "API apps.vworkspace.io", verdict: Failed, text: "no APIService"},
		{subject: "Flux helm-controller", verdict: Failed, text: "flux install"},
		{subject: "Flux version", verdict: Passed},
		{subject: "Flux version", path: crd, body: definition(3), verdict: Warning, text: "before 1.5 keeps no inventory"},
		{subject: "Flux version", path: crd, body: definition(1), verdict: Failed, text: "Install Flux 2.6"},
		{subject: "Engine velero version", path: copies, body: withSpec(`"pod":{}`), verdict: Failed, text: "Upgrade to Velero 1.17"},
		{subject: "Engine velero version", path: copies, body: withSpec(`"cancel":{}`), verdict: Passed},
		{subject: "Flux and tenants", verdict: Passed},
		{subject: "Flux and tenants", path: roles, body: fluxRoles("patch"), verdict: Warning, text: "label clusterrole flux-edit rbac"},
		{subject: "cert-manager", verdict: Warning, text: "install cert-manager"},
		{subject: "external-secrets", verdict: Passed},
		{subject: "Engine volsync", verdict: Warning, text: "install VolSync"},
		{subject: "Engine velero", path: "/apis/apps/v1/deployments", body: `{"items":[{"metadata":{"namespace":"backups"}}]}`, verdict: Failed, text: "backups/velero has no ready Pod"},
	} {
		t.Run(test.subject+" "+test.text, func(t *testing.T) {
			bodies := maps.Clone(healthy)
			bodies[test.path] = test.body
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch body := bodies[r.URL.Path]; {
				case body == "":
					http.NotFound(w, r)
				case body[0] != '{':
					http.Error(w, body, http.StatusServiceUnavailable)
				default:
					w.Header().Set("Content-Type", "application/json")
					_, _ = io.WriteString(w, body)
				}
			}))
			defer server.Close()
			checker := Checker{Kube: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), Now: func() time.Time { return start.Add(test.later) }}
			findings := checker.Run(t.Context())
			if !slices.ContainsFunc(findings, func(f Finding) bool {
				return f.Subject == test.subject && f.Verdict == test.verdict && strings.Contains(f.Detail+f.Fix, test.text) && (f.Fix != "") == (f.Verdict >= Warning)
			}) {
				t.Errorf("got %+v", findings)
			}
		})
	}
}
