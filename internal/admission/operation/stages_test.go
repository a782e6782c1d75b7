package operation

import (
	"errors"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	upgrade        = `type: Upgrade, parameters: {targetVersion: 1.1.0}`
	guardedUpgrade = `type: Upgrade, parameters: {targetVersion: 1.1.0, onFailure: RollbackAndRestore}`
	onlyUpgrades   = `{namespacePolicies: [{name: all, allowedOperationTemplates: [upgrade.helm]}]}`
)

func declare(annotation, declared string) func(*rig) {
	return func(r *rig) { r.app.Annotations["ops.vworkspace.io/"+annotation] = declared }
}

func withCluster(spec string) func(*rig) {
	return func(r *rig) { r.addCluster(spec) }
}

func withTemplate(r *rig) {
	r.addTemplate()
}

// withLiftedCluster leaves a Cluster in the cache that another replica has deleted.
func withLiftedCluster(r *rig) {
	r.addCluster(onlyUpgrades)
	r.FreezeCache()
	r.Objects = r.Objects[:len(r.Objects)-1]
}

func resolvesTo(want string) func(*rig, Decision) {
	return func(r *rig, d Decision) {
		wantEqual(r.t, "engine, template and target", fmt.Sprint(d.Spec.Engine, " ", d.Spec.Template, " ", d.Admitted.TargetUID), want)
	}
}

func TestGate(t *testing.T) {
	ungate := func(r *rig) { r.StoredNamespace().Labels = nil }
	runCases(t, map[string]stageCase{
		"open":                  {want: "admitted"},
		"closed":                {arrange: ungate, want: "403 NamespaceNotGated|kubectl label"},
		"before any other word": {arrange: ungate, spec: `type: Explode`, want: "403 NamespaceNotGated", check: asked()},
	})
}

func TestResolve(t *testing.T) {
	runCases(t, map[string]stageCase{
		"the declared engine": {want: "admitted", check: resolvesTo("snapshot backup.snapshot app-uid")},
		"a named engine": {
			arrange: declare("backup", "velero,snapshot"), spec: `engine: snapshot`, want: "admitted",
			check: resolvesTo("snapshot backup.snapshot app-uid"),
		},
		"the template's other annotation": {
			arrange: func(r *rig) { r.app.Annotations = map[string]string{"ops.vworkspace.io/snapshot": "snapshot"} },
			want:    "admitted", check: resolvesTo("snapshot backup.snapshot app-uid"),
		},
		"a named template, read once": {
			arrange: withTemplate, spec: `type: RunCommand, template: dump`, want: "admitted",
			check: func(r *rig, d Decision) {
				resolvesTo("job dump app-uid")(r, d)
				wantEqual(r.t, "reads", r.Reads, []string{"app", "dump"})
			},
		},
		"a name to generate": {metadata: `name: "", generateName: op-`, want: "admitted"},
		"several engines":    {arrange: declare("backup", "velero,snapshot"), want: "422|spec.engine|several"},
		"no engine":          {spec: `type: Runbook`, want: "403 CapabilityMissing|ops.vworkspace.io/runbook"},
		"a wrong shape":      {spec: `type: Explode, timeout: soon`, want: "422|spec.type|spec.timeout"},
		"a forged approver":  {spec: `approvals: {decision: Approved, approvedBy: boss}`, want: "422|spec.approvals.decision"},
		"no target, no template": {
			spec: `targetRef: {name: new}, template: new`, want: "422|spec.targetRef.name|spec.template|backup.velero",
		},
		"another type's template":    {spec: `template: upgrade.helm`, want: "422|is for type Upgrade"},
		"another engine":             {spec: `template: backup.snapshot, engine: velero`, want: "422|runs on snapshot"},
		"an engine without the type": {spec: `engine: job`, want: "422|can't run type Backup"},
		"a target that is being deleted": {
			arrange: func(r *rig) { r.app.DeletionTimestamp = &metav1.Time{} }, want: "422|being deleted",
		},
	})
}

func TestAuthorize(t *testing.T) {
	const create = "ann create operations/backup backup.snapshot"
	noDelete := []string{"ann delete"}
	runCases(t, map[string]stageCase{
		"one question":   {want: "admitted", check: asked(create)},
		"the type":       {denied: []string{create}, want: "403 RightMissing|operations/backup|an Operation of type Backup needs"},
		"before policy":  {denied: []string{create}, arrange: withCluster(onlyUpgrades), want: "403 RightMissing"},
		"cancelled":      {spec: `cancel: true`, denied: []string{"ann cancel"}, want: "403 RightMissing|spec.cancel"},
		"a TTL":          {spec: `ttlSecondsAfterFinished: 0`, denied: noDelete, want: "403 RightMissing|ttlSecondsAfterFinished"},
		"deleting data":  {spec: `deletionPolicy: Delete`, denied: noDelete, want: "403 RightMissing|deletionPolicy"},
		"retaining data": {spec: `deletionPolicy: Retain`, denied: noDelete, want: "admitted"},
		"an owner": {
			metadata: `ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]`, denied: noDelete, want: "403 RightMissing|ownerReference",
		},
		"no question twice": {
			spec: `ttlSecondsAfterFinished: 0, deletionPolicy: Delete`, want: "admitted",
			check: asked(create, "ann delete operations/backup backup.snapshot"),
		},
	})
}

func TestPolicy(t *testing.T) {
	allowTypes := func(r *rig) {
		r.StoredNamespace().Annotations = map[string]string{opsv1alpha1.AllowedTypesAnnotation: "Upgrade"}
	}
	runCases(t, map[string]stageCase{
		"an allowed template":   {arrange: withCluster(onlyUpgrades), spec: upgrade, want: "admitted"},
		"another template":      {arrange: withCluster(onlyUpgrades), want: "403 TemplateNotAllowed|allowedOperationTemplates"},
		"another type":          {arrange: allowTypes, want: "403 TypeNotAllowed"},
		"an undeclared engine":  {spec: `engine: velero`, want: "403 CapabilityMissing|backup: velero"},
		"before the parameters": {arrange: withCluster(onlyUpgrades), spec: `parameters: {typo: 1}`, want: "403 TemplateNotAllowed"},
		"an outdated Cluster":   {arrange: withLiftedCluster, want: "admitted"},
		"an outdated namespace": {
			arrange: func(r *rig) {
				allowTypes(r)
				r.FreezeCache()
				r.StoredNamespace().Annotations = nil
			},
			want: "admitted",
		},
	})
}

func TestParameters(t *testing.T) {
	const dump = `type: RunCommand, template: dump, `
	runCases(t, map[string]stageCase{
		"merged with the template's": {
			arrange: withTemplate, spec: dump + `parameters: {args: [a]}`, want: "admitted",
			check: func(r *rig, d Decision) {
				wantEqual(r.t, "admitted", d.Admitted, opsv1alpha1.Admitted{
					TargetUID: "app-uid", Timeout: "7m", Exclusive: true,
					Parameters: &runtime.RawExtension{Raw: []byte(`{"args":["a"],"envFrom":[{"secretRef":{"name":"db"}}],"image":"postgres"}`)},
				})
				wantEqual(r.t, "spec.parameters", string(d.Spec.Parameters.Raw), `{"args":["a"]}`)
			},
		},
		"a timeout of its own": {
			arrange: withTemplate, spec: dump + `timeout: 1m`, want: "admitted",
			check: func(r *rig, d Decision) { wantEqual(r.t, "timeout", d.Admitted.Timeout, "1m") },
		},
		"a fixed key":    {arrange: withTemplate, spec: dump + `parameters: {image: other}`, want: "422|is fixed"},
		"an unknown key": {spec: `type: Upgrade, parameters: {targetVerison: 1.1.0}`, want: "422|targetVersion"},
	})
}

func TestEngine(t *testing.T) {
	noSecrets := []string{"ann get secrets"}
	runCases(t, map[string]stageCase{
		"a supplied Secret": {
			spec: `type: RunCommand, parameters: {image: x, envFrom: [{secretRef: {name: db}}]}`, denied: noSecrets,
			want: "403 RightMissing spec.parameters.envFrom[0].secretRef.name",
		},
		"a fixed Secret": {arrange: withTemplate, spec: `type: RunCommand, template: dump`, denied: noSecrets, want: "admitted"},
		"rights before errors": {
			arrange: func(r *rig) { r.app.Spec.Chart = nil }, spec: `type: Upgrade, parameters: {valuesPatch: {a: 1}}`,
			denied: []string{"ann update applicationinstances app"}, want: "403 RightMissing spec.parameters.valuesPatch",
		},
		"errors":   {arrange: func(r *rig) { r.app.Spec.Chart = nil }, spec: upgrade, want: "422|placeholder"},
		"warnings": {arrange: func(r *rig) { r.app.Spec.Suspend = true }, spec: upgrade, want: "warned|is suspended"},
		"what the target becomes": {
			arrange: withCluster(`{inlineSecrets: Reject}`), spec: `type: Upgrade, parameters: {valuesPatch: {password: hunter2hunter2}}`,
			want: "403 PolicyViolation|inlineSecrets",
		},
		"the target's field managers": {
			arrange: func(r *rig) {
				version := metav1.NewFieldsV1(`{"f:spec":{"f:chart":{"f:version":{}}}}`)
				r.app.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kustomize-controller", FieldsV1: version}}
			},
			spec: upgrade, want: "warned|managed by kustomize-controller",
		},
		"the target, read once": {
			spec: upgrade, want: "admitted", check: func(r *rig, _ Decision) { wantEqual(r.t, "reads", r.Reads, []string{"app"}) },
		},
		"a source Operation, from our store": {
			arrange: func(r *rig) {
				r.Add(r.operation(`{metadata: {name: old}, spec: {engine: snapshot}, status: {phase: Failed}}`))
			},
			spec: `type: Restore, parameters: {fromOperation: old, inPlace: true}`, want: "422|is Failed",
		},
	})
}

func TestEnginesReadOurKindsFromOurStore(t *testing.T) {
	r := newRig(t)
	r.addTemplate()
	state := r.pipeline.newReview(Request{Operation: r.operation(`{spec: {type: RunCommand, template: dump}}`)})
	var template opsv1alpha1.OperationTemplate
	var instances appsv1alpha1.ApplicationInstanceList
	err := errors.Join(state.resolve(t.Context()),
		engineReader{state}.Get(t.Context(), client.ObjectKey{Name: "dump"}, &template),
		engineReader{state}.List(t.Context(), &instances, client.InNamespace("team")))
	if err != nil || template.Spec.Timeout != "7m" || len(instances.Items) != 1 {
		t.Errorf("got %v, %+v and %d instances", err, template, len(instances.Items))
	}
	wantEqual(t, "reads", r.Reads, []string{"app", "dump"})
}

func TestPlannedChildren(t *testing.T) {
	onEngine := func(engine string, approval bool) func(*rig, Decision) {
		return func(r *rig, d Decision) {
			wantEqual(r.t, "the children's engine", d.Admitted.Facts[engines.FactChildEngine], engine)
			wantEqual(r.t, "requiresApproval", d.Admitted.RequiresApproval, approval)
		}
	}
	preferVelero := declare("backup", "volsync,velero,snapshot")
	runCases(t, map[string]stageCase{
		"their rights": {spec: guardedUpgrade, want: "admitted", check: asked("ann create operations/upgrade upgrade.helm",
			"ann create operations/backup backup.snapshot", "ann create operations/restore restore.snapshot")},
		"a missing right": {
			spec: guardedUpgrade, denied: []string{"ann create operations/restore"}, want: "403 RightMissing spec.parameters.onFailure",
		},
		"the first engine that needs no parameters": {
			arrange: preferVelero, spec: `type: Upgrade, parameters: {targetVersion: 1.1.0, backupFirst: true}`,
			want: "admitted", check: onEngine("velero", false),
		},
		"one engine for all": {arrange: preferVelero, spec: guardedUpgrade, want: "admitted", check: onEngine("snapshot", false)},
		"their approval": {
			arrange: withCluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: ["*"], requireApproval: [restore.snapshot]}]}`),
			spec:    guardedUpgrade, want: "admitted", check: onEngine("snapshot", true),
		},
		"policy": {
			arrange: withCluster(onlyUpgrades), spec: guardedUpgrade, want: "403 ChildrenNotAllowed spec.parameters.onFailure|backup.snapshot",
		},
		"an outdated Cluster": {arrange: withLiftedCluster, spec: guardedUpgrade, want: "admitted"},
	})
}

func TestTolerance(t *testing.T) {
	const missing = `targetRef: {name: new}, `
	everything := Tolerance{MissingTarget: true, MissingTemplate: true, MissingCapability: true}
	cases := map[string]stageCase{
		"no target":            {spec: missing, want: `warned|ApplicationInstance "new" doesn't exist yet`},
		"no target to upgrade": {spec: missing + guardedUpgrade, want: "warned|doesn't exist yet"},
		"no target to restore": {
			spec: missing + `type: Restore, engine: snapshot, parameters: {volumeSnapshotName: s, inPlace: true}`, want: "warned",
		},
		"no target, and no right": {spec: missing, denied: []string{"ann create"}, want: "403 RightMissing|operations/backup"},
		"no target, and the right on one engine": {
			spec: missing, denied: []string{"ann create operations/backup backup.snapshot"}, want: "warned",
		},
		"no target, and no right for a parameter": {
			spec: missing + `type: Upgrade, engine: helm, parameters: {valuesPatch: {a: 1}}`, denied: []string{"ann update"},
			want: "403 RightMissing spec.parameters.valuesPatch",
		},
		"no target, and no right for a child": {
			spec: missing + `engine: helm, ` + guardedUpgrade, denied: []string{"ann create operations/restore"},
			want: "403 RightMissing spec.parameters.onFailure",
		},
		"no target, and policy":      {spec: missing + `engine: velero`, arrange: withCluster(onlyUpgrades), want: "403 TemplateNotAllowed"},
		"no target, and a wrong key": {spec: missing + `engine: velero, parameters: {typo: 1}`, want: "422|typo"},
		"no target, nor a parameter's right on the only engine": {
			spec: missing + `type: RunCommand, parameters: {image: x, envFrom: [{secretRef: {name: db}}]}`, denied: []string{"ann get secrets"},
			want: "403 RightMissing spec.parameters.envFrom[0].secretRef.name",
		},
		"no template":                  {spec: `template: new`, want: `warned|OperationTemplate "new" doesn't exist yet`},
		"no template, and no right":    {spec: `template: new`, denied: []string{"ann create operations/backup new"}, want: "403 RightMissing"},
		"a misspelt built-in template": {spec: `template: backup.valero`, want: "422|spec.template"},
		"no capability":                {spec: `engine: velero`, want: "warned|backup: velero"},
		"no capability at all":         {spec: `type: Runbook, parameters: {template: t}`, want: "warned|ops.vworkspace.io/runbook"},
		"no capability for the children": {
			arrange: declare("restore", ""), spec: guardedUpgrade, want: "warned|ops.vworkspace.io/restore",
		},
	}
	for name, c := range cases {
		c.tolerate = everything
		cases[name] = c
	}
	runCases(t, cases)
}

func TestWaits(t *testing.T) {
	r := newRig(t)
	r.Add(r.operation(`{metadata: {name: busy, uid: busy}, spec: {type: Upgrade}, status: {phase: Running, admitted: {targetUID: app-uid}}}`))
	for asks, want := range map[bool]string{
		false: "admitted",
		true:  "warned|(AwaitingApproval)|(DependencyMissing)|(ConflictingOperation): Operation busy|(TargetNotReady)",
	} {
		write := admissiontest.Write{Object: r.operation(`{spec: {approvals: {required: true}}}`), DryRun: asks}
		admissiontest.Want(t, write.Send(t.Context(), r.pipeline.Plugin()), want)
	}
}

func TestCapabilities(t *testing.T) {
	r := newRig(t)
	r.addCluster(`{namespacePolicies: [{name: all, allowedOperationTemplates: [upgrade.helm, backup.velero, runCommand.job],
		requireApproval: [upgrade.helm, runCommand.job]}]}`)
	r.Denied = []string{"ann create operations/runcommand"}
	list := func() map[string]string {
		items, err := r.pipeline.Capabilities(t.Context(), r.app, &user.DefaultInfo{Name: "ann"})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]string{}
		for _, item := range items {
			got[item.Template] = fmt.Sprint(item.Allowed, " ", item.Reason, " ", item.RequiresApproval)
		}
		return got
	}
	got := list()
	wantEqual(t, "questions", len(r.Asked), len(got)+1)
	for template, want := range map[string]string{
		"upgrade.helm": "true  true", "runCommand.job": "false Forbidden true",
		"backup.velero": "false CapabilityMissing false", "backup.snapshot": "false TemplateNotAllowed false",
	} {
		wantEqual(t, template, got[template], want)
	}
	r.StoredNamespace().Labels = nil
	wantEqual(t, "outside the gate", list()["upgrade.helm"], "false NamespaceNotGated true")
	wantEqual(t, "counted refusals", testutil.CollectAndCount(r.pipeline.Refusals), 0)
}

func TestRefusalsAreCountedUnderTheirRule(t *testing.T) {
	counted := func(name, outcome string) func(*rig, Decision) {
		return func(r *rig, _ Decision) {
			wantEqual(r.t, "series", testutil.CollectAndCount(r.pipeline.Refusals), 1)
			wantEqual(r.t, name, testutil.ToFloat64(r.pipeline.Refusals.WithLabelValues(name, outcome)), 1)
		}
	}
	runCases(t, map[string]stageCase{
		"resolve":    {spec: `type: Explode`, want: "422", check: counted("operationdefaults", "invalid")},
		"a child":    {metadata: childOfParent, want: "403 ParentNotRunning", check: counted("children", "forbidden")},
		"a tick":     {metadata: tickOfSchedule, want: "403 NotDelegate", check: counted("scheduleticks", "forbidden")},
		"authorize":  {denied: []string{"ann"}, want: "403 RightMissing", check: counted("operationverbs", "forbidden")},
		"parameters": {spec: `parameters: {typo: 1}`, want: "422", check: counted("operationtemplate", "invalid")},
		"approval":   {spec: `approvals: {claim: x}`, want: "403 ApprovalClaimRefused", check: counted("approval", "forbidden")},
	})
}
