package operation

import (
	"cmp"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// holdEdit makes app an instance without the capability to upgrade, whose edit to version 2.0.0 by bob is held. It returns app as it was.
func (r *rig) holdEdit(documents ...string) *appsv1alpha1.ApplicationInstance {
	r.t.Helper()
	delete(r.app.Annotations, opsv1alpha1.TypeUpgrade.CapabilityAnnotation())
	r.app.Spec.Release = &appsv1alpha1.ReleaseSpec{Name: "app", Namespace: "team"}
	old := r.app.DeepCopy()
	r.app.Status.HeldEdit = &appsv1alpha1.HeldEdit{Released: *new(policy.InputsOf(old)).DeepCopy()}
	const held = `{spec: {chart: {version: 2.0.0}}, status: {revisions: [{number: 2, version: 2.0.0, operation: app-edit-2}],
		heldEdit: {revision: 2, phase: Pending, requestedBy: {username: bob}}}}`
	for _, document := range append([]string{held}, documents...) {
		if err := yaml.UnmarshalStrict([]byte(document), r.app); err != nil {
			r.t.Fatal(err)
		}
	}
	return old
}

const backsUp = `{status: {heldEdit: {policy: {backupFirst: true}}}}`

func TestAnEditorIsCheckedAsForTheUpgrade(t *testing.T) {
	const only = `{namespacePolicies: [{name: all, allowedOperationTemplates: `
	for name, c := range map[string]struct {
		edit, cluster, denied, want string
		dryRun                      bool
	}{
		"allowed":                 {want: "warned|held as revision 2|Upgrade app-edit-2"},
		"no right on Operations":  {denied: "ann create operations", want: "403 RightMissing spec|this edit is guarded|a guarded edit needs"},
		"no right on Upgrades":    {denied: "ann create operations/upgrade", want: "403 RightMissing spec|operations/upgrade"},
		"no right on Backups":     {edit: backsUp, denied: "ann create operations/backup", want: "403 RightMissing spec.upgradePolicy.backupFirst"},
		"no template":             {cluster: only + `[backup.velero]}]}`, want: "403 TemplateNotAllowed spec|upgrade.helm"},
		"an administrator's only": {cluster: only + `[dump, careful]}]}`, denied: "ann create operations/upgrade careful", want: "403 RightMissing spec|careful"},
		"suspended":               {edit: `{spec: {suspend: true}}`, want: "warned|once spec.suspend is false"},
		"a dry run":               {cluster: only + `["*"], requireApproval: ["*"]}]}`, dryRun: true, want: "warned|second person|the edit's Upgrade would wait"},
		"no engine for the backup": {
			edit: `{metadata: {annotations: {ops.vworkspace.io/backup: ""}}, status: {heldEdit: {policy: {backupFirst: true}}}}`,
			want: "403 ChildrenNotAllowed spec.upgradePolicy.backupFirst|ops.vworkspace.io/backup",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			old := r.holdEdit(c.edit)
			r.addTemplate()
			r.Add(admissiontest.Parse[opsv1alpha1.OperationTemplate](t, `{metadata: {name: careful},
				spec: {type: Upgrade, engine: helm, inputSchema: {properties: {toRevision: {type: integer}}}}}`))
			if c.cluster != "" {
				r.addCluster(c.cluster)
			}
			if c.denied != "" {
				r.Denied = []string{c.denied}
			}
			plugin := r.pipeline.EditPlugin()
			admissiontest.Want(t, admissiontest.Write{Object: r.app, Old: old, DryRun: c.dryRun}.Send(t.Context(), plugin), c.want)
			// A later write that leaves the edit alone needs none of this.
			admissiontest.Want(t, admissiontest.Write{Object: r.app, Old: r.app}.Send(t.Context(), plugin), "admitted")
		})
	}
}

func TestOnlyTheUpgradeThatAnEditCallsForActsForItsEditor(t *testing.T) {
	const notDue = "409 EditNotDue"
	for name, c := range map[string]struct{ caller, instance, sent, mutated, denied, want string }{
		"that Upgrade":         {want: "admitted"},
		"from a user":          {caller: "bob", want: "403 NotDelegate"},
		"the editor's rights":  {denied: "bob create operations/upgrade", want: "403 RequesterRightMissing"},
		"a second time":        {instance: `{status: {heldEdit: {operation: app-edit-2}}}`, want: notDue},
		"under another name":   {sent: `{metadata: {name: again}}`, want: notDue},
		"of a failed edit":     {instance: `{status: {heldEdit: {phase: Failed}}}`, want: notDue},
		"of no edit":           {instance: `{status: {heldEdit: null}}`, want: notDue},
		"of a former instance": {instance: `{metadata: {uid: another}}`, want: notDue},
		"of another revision":  {sent: `{spec: {parameters: {backupFirst: true, toRevision: 1}}}`, want: notDue},
		"without its guards":   {sent: `{spec: {parameters: {toRevision: 2}}}`, want: notDue},
		"with an approval":     {sent: `{spec: {approvals: {claim: token}}}`, want: notDue},
		"a webhook's guard":    {mutated: `{spec: {parameters: {onFailure: RollbackAndRestore, toRevision: 2}}}`, want: "admitted"},
		"a webhook's revision": {mutated: `{spec: {parameters: {backupFirst: true, toRevision: 1}}}`, want: "403 PolicyViolation"},
		"a webhook's shortcut": {mutated: `{spec: {parameters: {toRevision: 2}}}`, want: "403 PolicyViolation"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.holdEdit(backsUp)
			over := func(object any, document string) {
				if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
					t.Fatal(err)
				}
			}
			sent := policy.UpgradeForEdit(r.app)
			over(sent, c.sent)
			op := sent.DeepCopy()
			over(op, c.mutated)
			over(r.app, c.instance)
			if c.denied != "" {
				r.Denied = []string{c.denied}
			}
			decision, err := r.pipeline.Admit(t.Context(), Request{Operation: op, Sent: sent, Caller: &user.DefaultInfo{Name: cmp.Or(c.caller, "controller")}})
			admissiontest.Want(t, admissiontest.Outcome(err, nil), c.want)
			if err == nil {
				wantEqual(t, "the requester", decision.Requester.Username, "bob")
			}
		})
	}
}
