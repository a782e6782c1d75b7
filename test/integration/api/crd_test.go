package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/bench/baseline"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// differences holds the status codes, ours and a CRD's, where we differ on purpose. docs/api.md lists them.
var differences = map[string][2]int{
	// A built-in kind answers these as we do.
	"get as protobuf":                  {200, 406},
	"strategic merge patch":            {200, 415},
	"update without a resourceVersion": {200, 422},
	"create without a kind":            {201, 400},
	"create of another kind":           {400, 422},
	"post to an object":                {405, 409},
	// Any malformed field is 422 and names its path, in the metadata too.
	"create with metadata of the wrong type": {422, 400},
	// Orphaning would not keep the release, which has no ownerReference.
	"delete and orphan applicationinstances": {403, 200},
}

type namedCall struct {
	name string
	call
}

// comparedCalls returns requests about one new object, in order. Its manifest is JSON.
func comparedCalls(k kind, list, name, object string) []namedCall {
	const jsonType = "application/json"
	one, missing := list+"/"+name, list+"/missing"
	own := list + "?labelSelector=test%3D" + name
	get := func(path string) call { return call{method: http.MethodGet, path: path} }
	accepting := func(mediaType string) call {
		return call{method: http.MethodGet, path: one, header: http.Header{"Accept": {mediaType}}}
	}
	post := func(query, body string) call {
		return call{method: http.MethodPost, path: list + query, contentType: jsonType, body: body}
	}
	put := func(path, body string) call {
		return call{method: http.MethodPut, path: path, contentType: jsonType, body: body}
	}
	patch := func(path string, patchType types.PatchType, body string) call {
		return call{method: http.MethodPatch, path: path, contentType: string(patchType), body: body}
	}
	deleting := func(path, options string) call {
		return call{method: http.MethodDelete, path: path, contentType: jsonType, body: options}
	}
	with := func(from, to string) string { return strings.Replace(object, from, to, 1) }
	withMeta := func(fields string) string { return with(`"metadata":{`, `"metadata":{`+fields+",") }
	named := func(fields string) string { return with(`"name":"`+name+`"`, fields) }
	unknown := with(`"spec":{`, `"typo":1,"spec":{`)
	beforeMetadata, _, _ := strings.Cut(object, `"metadata"`)
	beforeSpec, _, _ := strings.Cut(object, `"spec"`)
	applied := func(value string) string {
		return beforeMetadata + `"metadata":{"name":"` + name + `","labels":{"owned":"` + value + `"}}}`
	}
	const dry = "?dryRun=All"
	return []namedCall{
		{"create as a dry run", post(dry, object)},
		{"create with generateName", post(dry, named(`"generateName":"a-"`))},
		{"create without a name", post(dry, named(`"name":""`))},
		{"create with a bad name", post(dry, named(`"name":"A_"`))},
		{"create with a bad label", post(dry, with(`"test":"`, `"a b":"`))},
		{"create with a resourceVersion", post("", withMeta(`"resourceVersion":"1"`))},
		{"create with a generation and a deletionTimestamp", post(dry, withMeta(`"generation":5,"deletionTimestamp":"2026-01-01T00:00:00Z"`))},
		{"create with an unqualified finalizer", post(dry, withMeta(`"finalizers":["hold"]`))},
		{"create with an unknown field", post(dry, unknown)},
		{"create with an unknown field, strictly", post(dry+"&fieldValidation=Strict", unknown)},
		{"create with an unknown field, ignored", post(dry+"&fieldValidation=Ignore", unknown)},
		{"create with a key twice, strictly", post(dry+"&fieldValidation=Strict", withMeta(`"name":"twice"`))},
		{"create with a key in another case, strictly", post(dry+"&fieldValidation=Strict", withMeta(`"Labels":{}`))},
		{"create with a spec of the wrong type", post(dry, beforeSpec+`"spec":1}`)},
		{"create with metadata of the wrong type", post(dry, withMeta(`"finalizers":"hold"`))},
		{"create with null fields", post(dry, withMeta(`"annotations":null`))},
		{"create without a kind", post(dry, with(`"kind":`, `"was":`))},
		{"create of another kind", post(dry, with(`"kind":"`, `"kind":"Other`))},
		{"create of another version", post(dry, with("/v1alpha1", "/v9"))},
		{"create from broken JSON", post(dry, object[1:])},
		{"create from nothing", post(dry, "")},
		{"create with a bad dryRun", post("?dryRun=Maybe", object)},
		{"create from plain text", call{method: http.MethodPost, path: list, contentType: "text/plain", body: object}},
		{"create from too much", post(dry, object+strings.Repeat(" ", 3<<20))},
		{"create by apply", patch(one+dry+"&fieldManager=one", types.ApplyYAMLPatchType, object)},
		{"create by apply to the status", patch(one+"/status?fieldManager=one", types.ApplyYAMLPatchType, object)},
		{"create by update", put(one, object)},
		{"create", post("", object)},
		{"create again", post("", object)},

		{"get", get(one)},
		{"get from the cache", get(one + "?resourceVersion=0")},
		{"get what is missing", get(missing)},
		{"get the status", get(one + "/status")},
		{"get an unknown subresource", get(one + "/scale")},
		{"get as YAML", accepting(yamlType)},
		{"get as a table", accepting("application/json;as=Table;v=v1;g=meta.k8s.io")},
		{"get as metadata", accepting("application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io")},
		{"get as protobuf", accepting("application/vnd.kubernetes.protobuf")},
		{"get as HTML", accepting("text/html")},
		{"list", get(own)},
		{"list one page", get(own + "&limit=1")},
		{"list by name", get(list + "?fieldSelector=metadata.name%3D" + name)},
		{"list by namespace", get(own + "&fieldSelector=metadata.namespace%3Dnowhere")},
		{"list by an unknown field", get(list + "?fieldSelector=spec.typo%3Da")},
		{"list by a broken selector", get(list + "?labelSelector=%3D%3D")},
		{"list from a broken token", get(list + "?limit=1&continue=broken")},
		{"list at a broken version", get(list + "?resourceVersion=abc")},
		{"list with a match but no version", get(list + "?resourceVersionMatch=Exact")},
		{"stream without a match", get(list + "?watch=true&sendInitialEvents=true")},
		{"post to an object", call{method: http.MethodPost, path: one, contentType: jsonType, body: object}},

		{"update without a resourceVersion", put(one+dry, object)},
		{"update from a stale version", put(one, withMeta(`"resourceVersion":"1"`))},
		{"update under another name", put(missing, object)},
		{"update of another UID", put(one, withMeta(`"resourceVersion":"1","uid":"other"`))},
		{"merge patch", patch(one, types.MergePatchType, `{"metadata":{"labels":{"merge":"yes"}}}`)},
		{"merge patch as a dry run", patch(one+dry, types.MergePatchType, k.specPatch)},
		{"merge patch of what is missing", patch(missing, types.MergePatchType, `{}`)},
		{"merge patch of the name", patch(one, types.MergePatchType, `{"metadata":{"name":"other"}}`)},
		{"merge patch of the UID", patch(one, types.MergePatchType, `{"metadata":{"uid":"other"}}`)},
		{"merge patch of the generation", patch(one, types.MergePatchType, `{"metadata":{"generation":9}}`)},
		{"merge patch from a stale version", patch(one, types.MergePatchType, `{"metadata":{"resourceVersion":"1"}}`)},
		{"merge patch of the wrong type", patch(one, types.MergePatchType, `{"spec":1}`)},
		{"merge patch with an unknown field", patch(one, types.MergePatchType, `{"spec":{"typo":1}}`)},
		{"merge patch with an unknown field, strictly", patch(one+"?fieldValidation=Strict", types.MergePatchType, `{"spec":{"typo":1}}`)},
		{"merge patch of broken JSON", patch(one, types.MergePatchType, `{`)},
		{"merge patch with force", patch(one+"?force=true", types.MergePatchType, `{}`)},
		{"JSON patch", patch(one, types.JSONPatchType, `[{"op":"add","path":"/metadata/labels/json","value":"yes"}]`)},
		{"JSON patch whose test fails", patch(one, types.JSONPatchType, `[{"op":"test","path":"/metadata/name","value":"other"}]`)},
		{"JSON patch that is no list", patch(one, types.JSONPatchType, `{}`)},
		{"strategic merge patch", patch(one+dry, types.StrategicMergePatchType, `{"metadata":{"labels":{"strategic":"yes"}}}`)},
		{"patch of an unknown type", patch(one, jsonType, `{}`)},
		{"apply", patch(one+"?fieldManager=one", types.ApplyYAMLPatchType, applied("one"))},
		{"apply in conflict", patch(one+"?fieldManager=two", types.ApplyYAMLPatchType, applied("two"))},
		{"apply by force", patch(one+"?fieldManager=two&force=true", types.ApplyYAMLPatchType, applied("two"))},
		{"apply without a manager", patch(one, types.ApplyYAMLPatchType, applied("two"))},
		{"apply with an unknown field", patch(one+"?fieldManager=two", types.ApplyYAMLPatchType, unknown)},
		{"patch the status", patch(one+"/status", types.MergePatchType, observed)},
		{"patch the spec through the status", patch(one+"/status", types.MergePatchType, k.specPatch)},
		{"patch a label through the status", patch(one+"/status", types.MergePatchType, `{"metadata":{"labels":{"sneaked":"in"}}}`)},
		{"patch the spec", patch(one, types.MergePatchType, k.specPatch)},
		{"add a finalizer", patch(one, types.MergePatchType, `{"metadata":{"finalizers":["example.com/hold"]}}`)},

		{"delete what is missing", deleting(missing, "")},
		{"delete the status", deleting(one+"/status", "")},
		{"delete another UID", deleting(one, `{"preconditions":{"uid":"other"}}`)},
		{"delete with an unknown policy", deleting(one, `{"propagationPolicy":"Sideways"}`)},
		{"delete and orphan " + k.resource.Resource, deleting(one, `{"propagationPolicy":"Orphan","dryRun":["All"]}`)},
		{"delete in the foreground", deleting(one, `{"propagationPolicy":"Foreground","dryRun":["All"]}`)},
		{"delete the collection as a dry run", deleting(own+"&dryRun=All", "")},
		{"delete", deleting(one, "")},
		{"delete again", deleting(one, "")},
		{"add a finalizer while deleting", patch(one, types.MergePatchType, `{"metadata":{"finalizers":["example.com/late"]}}`)},
		{"remove the finalizers", patch(one, types.MergePatchType, `{"metadata":{"finalizers":null}}`)},
		{"get what is deleted", get(one)},
	}
}

// gist is what a client goes by in an answer.
type gist struct {
	Code, Items         int
	Kind, Reason, Owned string
	Generation          int64
	Deleting, Warned    bool
}

func gistOf(got answer) gist {
	var body struct {
		Kind, Reason string
		Metadata     metav1.ObjectMeta
		Items        []json.RawMessage
	}
	// What isn't JSON is compared by its code.
	_ = json.Unmarshal([]byte(got.body), &body)
	labels := body.Metadata.Labels
	return gist{
		Code: got.code, Items: len(body.Items), Kind: body.Kind, Reason: body.Reason, Generation: body.Metadata.Generation,
		Owned:    fmt.Sprint(labels["merge"], labels["json"], labels["owned"], labels["sneaked"]),
		Deleting: body.Metadata.DeletionTimestamp != nil,
		Warned:   got.code < 400 && strings.Contains(strings.Join(got.header.Values("Warning"), ""), "unknown field"),
	}
}

// It isn't parallel, because it creates the Cluster.
func TestAnswersMatchThoseOfACRD(t *testing.T) {
	env := harness.Shared(t)
	harness.Must(t, baseline.Install(t.Context(), env.Cluster))
	// No CRD has a status on create, or a guarded deletion.
	kinds := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.byController })
	// While they exist, kubectl's short forms of our resources' names are ambiguous.
	defer func() {
		for _, k := range kinds {
			name := strings.Replace(k.resource.GroupResource().String(), "vworkspace.io", "baseline.test", 1)
			call{method: http.MethodDelete, path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + name}.want(t, env.Config, 200)
		}
		env.Eventually(t, func() error {
			if strings.Contains(call{method: http.MethodGet, path: "/apis"}.send(t, env.Config).body, "baseline.test") {
				return errors.New("the CRDs are still served")
			}
			return nil
		})
	}()
	toBaseline := strings.NewReplacer(appsv1alpha1.GroupName+"/v", baseline.Apps.Group+"/v", opsv1alpha1.GroupName+"/v", baseline.Ops.Group+"/v")
	for _, k := range kinds {
		t.Run(k.resource.Resource, func(t *testing.T) {
			n := newTenant(t)
			object := k.new(n, n.namespace)
			object.SetLabels(map[string]string{"test": n.namespace})
			text, err := yaml.YAMLToJSON([]byte(manifest(t, n.Client, object)))
			harness.Must(t, err)
			for _, c := range comparedCalls(k, collection(k.resource, object.GetNamespace()), n.namespace, string(text)) {
				ours := c.send(t, n.Config)
				c.path, c.body = toBaseline.Replace(c.path), toBaseline.Replace(c.body)
				crd := c.send(t, n.Config)
				if codes, differs := differences[c.name]; differs {
					wantEqual(t, c.name, [2]int{ours.code, crd.code}, codes)
				} else if gistOf(ours) != gistOf(crd) {
					t.Errorf("%s:\n ours: %+v %.300q\n  CRD: %+v %.300q", c.name, gistOf(ours), ours.body, gistOf(crd), crd.body)
				}
			}
		})
	}
}
