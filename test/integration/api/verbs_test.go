package api

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

// route is one way to write an Operation, and the verbs that it needs on the type's subresource.
type route struct {
	name  string
	verbs string
	// send makes a dry run. Stored exists, and fresh doesn't.
	send func(ctx context.Context, c client.Client, stored, fresh *opsv1alpha1.Operation) error
}

func creating(name, verbs string, edit func(*opsv1alpha1.Operation)) route {
	return route{name, verbs, func(ctx context.Context, c client.Client, _, fresh *opsv1alpha1.Operation) error {
		edit(fresh)
		return c.Create(ctx, fresh)
	}}
}

func patching(name, verbs string, patchType types.PatchType, patch string) route {
	return route{name, verbs, func(ctx context.Context, c client.Client, stored, _ *opsv1alpha1.Operation) error {
		return c.Patch(ctx, stored, client.RawPatch(patchType, []byte(patch)), client.FieldOwner("test"))
	}}
}

var routes = []route{
	creating("create", "create", func(*opsv1alpha1.Operation) {}),
	creating("generateName", "create", func(op *opsv1alpha1.Operation) { op.Name, op.GenerateName = "", "op-" }),
	creating("create with a TTL", "create delete", func(op *opsv1alpha1.Operation) { op.Spec.TTLSecondsAfterFinished = new(int32(0)) }),
	creating("create cancelled", "create cancel", func(op *opsv1alpha1.Operation) { op.Spec.Cancel = new(true) }),
	creating("create owned", "create delete", func(op *opsv1alpha1.Operation) {
		op.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "p", UID: "u"}}
	}),
	{"apply as create", "create", func(ctx context.Context, c client.Client, _, fresh *opsv1alpha1.Operation) error {
		body, err := yaml.Marshal(fresh)
		return errors.Join(err, c.Patch(ctx, fresh, client.RawPatch(types.ApplyYAMLPatchType, body), client.FieldOwner("test")))
	}},
	patching("cancel by merge patch", "cancel", types.MergePatchType, `{"spec":{"cancel":true}}`),
	patching("cancel by strategic patch", "cancel", types.StrategicMergePatchType, `{"spec":{"cancel":true}}`),
	patching("cancel by JSON patch", "cancel", types.JSONPatchType, `[{"op":"add","path":"/spec/cancel","value":true}]`),
	patching("cancel by apply", "cancel", types.ApplyYAMLPatchType, `{apiVersion: ops.vworkspace.io/v1alpha1, kind: Operation, spec: {cancel: true}}`),
	{"cancel by update", "cancel", func(ctx context.Context, c client.Client, stored, _ *opsv1alpha1.Operation) error {
		stored.Spec.Cancel = new(true)
		return c.Update(ctx, stored)
	}},
	patching("approve", "approve", types.MergePatchType, `{"spec":{"approvals":{"decision":"Approved"}}}`),
	patching("deny", "approve", types.MergePatchType, `{"spec":{"approvals":{"decision":"Denied"}}}`),
	patching("label", "update", types.MergePatchType, `{"metadata":{"labels":{"a":"b"}}}`),
	patching("annotate", "update", types.MergePatchType, `{"metadata":{"annotations":{"a":"b"}}}`),
	patching("add a finalizer", "update", types.StrategicMergePatchType, `{"metadata":{"finalizers":["example.com/hold"]}}`),
	patching("cancel and label", "cancel update", types.MergePatchType, `{"metadata":{"labels":{"a":"b"}},"spec":{"cancel":true}}`),
	patching("set a TTL", "delete", types.MergePatchType, `{"spec":{"ttlSecondsAfterFinished":0}}`),
	patching("set deletionPolicy", "delete", types.MergePatchType, `{"spec":{"deletionPolicy":"Delete"}}`),
	patching("set an owner", "delete", types.MergePatchType, `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"p","uid":"u"}]}}`),
	{"delete", "delete", func(ctx context.Context, c client.Client, stored, _ *opsv1alpha1.Operation) error {
		return c.Delete(ctx, stored)
	}},
	{"deletecollection", "delete", func(ctx context.Context, c client.Client, stored, _ *opsv1alpha1.Operation) error {
		return c.DeleteAllOf(ctx, stored, client.InNamespace(stored.Namespace), client.MatchingFields{"spec.type": string(stored.Spec.Type)})
	}},
}

// Each route must work with exactly its verbs, and fail without any one of them,
// although the user holds every other verb, and every verb on every other type.
func TestEveryTypeVerbAndRoute(t *testing.T) {
	t.Parallel()
	allVerbs := []string{"create", "update", "cancel", "approve", "delete"}
	for _, example := range examples {
		t.Run(string(example.kind), func(t *testing.T) {
			t.Parallel()
			n := newTenant(t)
			stored := n.stored("stored", example.kind)
			own := "operations/" + example.kind.Subresource()
			var others string
			for _, other := range examples {
				if other.kind != example.kind {
					others += " operations/" + other.kind.Subresource()
				}
			}
			users := map[string]client.Client{}
			holding := func(verbs string) client.Client {
				if users[verbs] == nil {
					user := n.user(strings.ReplaceAll(verbs, " ", "-"), ordinary, allow(opsv1alpha1.GroupName, others, "*"), allow(opsv1alpha1.GroupName, own, verbs))
					users[verbs] = client.NewDryRunClient(user.Client)
				}
				return users[verbs]
			}
			for _, r := range routes {
				send := func(verbs string) error {
					return r.send(t.Context(), holding(verbs), stored.DeepCopy(), n.operation("fresh", example.kind))
				}
				if err := send(r.verbs); err != nil {
					t.Errorf("%s with the verbs %s: %v", r.name, r.verbs, err)
				}
				for missing := range strings.FieldsSeq(r.verbs) {
					err := send(strings.Join(slices.DeleteFunc(slices.Clone(allVerbs), func(v string) bool { return v == missing }), " "))
					if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), fmt.Sprintf("cannot %s resource %q", missing, own)) {
						t.Errorf("%s without the verb %s: %v", r.name, missing, err)
					}
				}
			}
		})
	}
}

func TestChecksAreAudited(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	user := n.UserWithRoles(t, n.namespace, "bot", "vworkspace:operation:backup")
	n.stored("allowed", opsv1alpha1.TypeUpgrade)
	wantRefusal(t, user.Client.Create(t.Context(), n.operation("refused", opsv1alpha1.TypeUpgrade)), 403)
	for _, decision := range []string{"allow", "forbid"} {
		n.Eventually(t, func() error {
			log, err := os.ReadFile(n.AuditLogPath())
			for line := range strings.Lines(string(log)) {
				if strings.Contains(line, n.namespace) && strings.Contains(line, `"authorization.vworkspace.io/check-1":"`+decision) {
					harness.WantText(t, line, `"authorization.vworkspace.io/type":"Upgrade"`, `"authorization.vworkspace.io/template":"upgrade.helm"`, "operations/upgrade")
					return nil
				}
			}
			return errors.Join(err, fmt.Errorf("no %s in the audit log", decision))
		})
	}
}
