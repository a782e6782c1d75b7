package api

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

func TestARequestersCredentialIsKeptButNeverShown(t *testing.T) {
	t.Parallel()
	const credential, plain = "opaque-assertion", "plain-team"
	n := newTenant(t)
	n.Bind(t, n.namespace, "ann", "vworkspace:operation:backup")
	ann := rest.CopyConfig(n.Config)
	ann.Impersonate = rest.ImpersonationConfig{
		UserName: "ann", Extra: map[string][]string{"user-assertion.cloud.google.com": {credential}, "example.com/team": {plain}},
	}
	check := func(what, body string) {
		t.Helper()
		if strings.Contains(body, credential) || !strings.Contains(body, plain) {
			t.Errorf("%s: %s", what, body)
		}
	}
	send := func(config *rest.Config, c call) {
		t.Helper()
		check(c.method+" "+c.path, c.send(t, config).body)
	}
	accept := func(mediaType string) http.Header { return http.Header{"Accept": {mediaType}} }
	const table = "application/json;as=Table;g=meta.k8s.io;v=v1"

	schedule, parent := n.schedule("x", opsv1alpha1.TypeBackup), n.operation("x", opsv1alpha1.TypeBackup)
	paths := map[string]client.Object{collection(operations, n.namespace): parent, collection(schedules, n.namespace): schedule}
	for path, object := range paths {
		changes := watchLines(t, n.Config, path+"?watch=true", nil)
		rows := watchLines(t, n.Config, path+"?watch=true&includeObject=Object", accept(table))
		send(ann, call{method: http.MethodPost, path: path, contentType: yamlType, body: manifest(t, n.Client, object)})
		check("a watched change", changes())
		check("a watched row", rows())
		check("a watch's first event", watchLines(t, n.Config, path+"?watch=true", nil)())

		harness.Must(t, n.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		one := path + "/x"
		for _, c := range []call{
			{method: http.MethodPut, path: one + "/status", contentType: yamlType, body: manifest(t, n.Client, object)},
			{method: http.MethodPut, path: one, contentType: yamlType, body: manifest(t, n.Client, object)},
			{method: http.MethodGet, path: one},
			{method: http.MethodGet, path: one + "/status"},
			{method: http.MethodGet, path: path},
			{method: http.MethodGet, path: path + "?resourceVersion=0", header: accept("application/vnd.kubernetes.protobuf")},
			{method: http.MethodGet, path: path + "?includeObject=Object", header: accept(table)},
			{method: http.MethodPatch, path: one, contentType: mergeType, body: `{"metadata":{"finalizers":["example.com/hold"]}}`},
			{method: http.MethodPatch, path: one + "/status", contentType: mergeType, body: `{"status":{"observedGeneration":1}}`},
			{method: http.MethodDelete, path: one + "?dryRun=All"},
			{method: http.MethodDelete, path: path + "?dryRun=All"},
		} {
			send(n.Config, c)
		}
		copying := call{method: http.MethodPatch, path: one, contentType: "application/json-patch+json", body: `[
			{"op":"add","path":"/metadata/annotations","value":{}},
			{"op":"copy","from":"/status/requestedBy/extra/user-assertion.cloud.google.com/0","path":"/metadata/annotations/copy"}]`}
		copying.want(t, n.Config, 422)
	}

	// Only a requester who is still stored with the credential is said to have lapsed.
	harness.Must(t, n.patchStatus(parent, `{"status":{"phase":"Running"}}`))
	harness.Must(t, n.Client.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(n.namespace)))
	controller := n.ServiceAccount(t, "vworkspace-system", "vworkspace-controller")
	for _, op := range []*opsv1alpha1.Operation{tick(schedule, 1), n.child(parent)} {
		n.awaitRefusal(controller, op, `User "ann"`)
		wantCause(t, n.try(controller, op), 403, opsv1alpha1.CauseRequesterLapsed)
	}
	for _, object := range paths {
		harness.Must(t, n.patch(n.User, object, `{"metadata":{"finalizers":null}}`))
	}
}

// watchLines starts a watch, and returns a function that waits for its next event.
func watchLines(t *testing.T, config *rest.Config, path string, header http.Header) func() string {
	t.Helper()
	web, err := rest.HTTPClientFor(config)
	harness.Must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+path, nil)
	harness.Must(t, err)
	if header != nil {
		request.Header = header
	}
	response, err := web.Do(request)
	harness.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() string {
		line, err := lines.ReadString('\n')
		harness.Must(t, err)
		return line
	}
}
