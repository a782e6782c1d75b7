package restorepoint

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestWhoMayWriteAPoint(t *testing.T) {
	const (
		plain, none = `{}`, ""
		pinned      = `{spec: {pinned: true}}`
		deletes     = `{spec: {deletionPolicy: Delete}}`
		both        = `{spec: {pinned: true, deletionPolicy: Delete}}`
		ofFleet     = `{status: {source: {fleetOperation: all, fleetOperationUID: uid}}}`
		notTenants  = "|at the cluster scope|FleetOperation all"
		noDelete    = "ann delete operations/backup"
	)
	for name, c := range map[string]struct {
		before, after, caller, denied, want string
		isExact, isTerminating, isFleets    bool
	}{
		"a tenant creates":       {after: plain, want: "403 NotDelegate"},
		"the controller creates": {after: plain, caller: "controller", want: "admitted"},
		"for a former namespace": {after: `{status: {namespaceUID: old}}`, caller: "controller", want: "403 PolicyViolation"},

		"a label": {
			before: pinned, after: `{metadata: {labels: {a: b}}, spec: {pinned: true}}`, denied: "ann", want: "admitted",
		},
		"pinning":            {before: plain, after: pinned, denied: noDelete, want: "admitted"},
		"pinning, no right":  {before: plain, after: pinned, denied: "ann update operations/backup", want: "403 RightMissing spec.pinned"},
		"unpinning":          {before: pinned, after: plain, denied: noDelete, want: "403 RightMissing spec.pinned"},
		"allowing deletion":  {before: plain, after: deletes, denied: noDelete, want: "403 RightMissing spec.deletionPolicy"},
		"taking that back":   {before: deletes, after: plain, denied: "ann", want: "admitted"},
		"deleting":           {before: deletes, after: none, want: "admitted"},
		"deleting, no right": {before: deletes, denied: noDelete, want: "403 RightMissing"},
		"deleting, retained": {before: plain, isExact: true, want: "403 DeletionProtected spec.deletionPolicy|kubectl -n team patch"},
		"deleting, pinned":   {before: both, want: "403 DeletionProtected spec.pinned"},

		"an administrator deletes":     {before: plain, caller: "controller", want: "403 DeletionProtected spec.deletionPolicy"},
		"the controller forgets":       {before: pinned, caller: "controller", isExact: true, want: "admitted"},
		"nobody deletes pinned data":   {before: both, caller: "controller", isExact: true, want: "403 DeletionProtected spec.pinned"},
		"the namespace is being ended": {before: pinned, denied: "ann", isTerminating: true, want: "admitted"},

		"a tenant pins the platform's": {before: plain, after: pinned, isFleets: true, want: "403 RightMissing spec.pinned" + notTenants},
		"a tenant unpins it":           {before: pinned, after: plain, isFleets: true, want: "403 RightMissing spec.pinned" + notTenants},
		"a tenant labels it": {
			before: plain, after: `{metadata: {labels: {a: b}}}`, isFleets: true, want: "403 RightMissing" + notTenants,
		},
		"a tenant deletes it":        {before: plain, isFleets: true, want: "403 RightMissing" + notTenants},
		"an operator pins it":        {before: plain, after: pinned, caller: "eve", isFleets: true, want: "admitted"},
		"an operator deletes it":     {before: deletes, caller: "eve", isFleets: true, want: "admitted"},
		"it goes with its namespace": {before: pinned, isFleets: true, isTerminating: true, want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world, write := admissiontest.NewWorld(nil), admissiontest.Write{Caller: c.caller}
			if world.FreezeCache(); c.isTerminating {
				world.StoredNamespace().DeletionTimestamp = new(metav1.Now())
			}
			if c.denied != "" {
				world.Denied = []string{c.denied}
			}
			const named = `{metadata: {namespace: team, name: nightly}}`
			source := ""
			if c.isFleets {
				source, world.Tenants = ofFleet, []string{"ann"}
			}
			if c.before != none {
				write.Old = admissiontest.Parse[opsv1alpha1.RestorePoint](t, named, source, c.before)
			}
			if c.after != none {
				write.Object = admissiontest.Parse[opsv1alpha1.RestorePoint](t, named, source, c.after)
			}
			if c.isExact {
				write.Options = metav1.NewRVDeletionPrecondition("1")
			}
			admissiontest.Want(t, write.Send(t.Context(), Plugin(world.Reader(), world.Checker())), c.want)
		})
	}
}
