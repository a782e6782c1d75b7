package fleetoperation

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var catalog = sync.OnceValues(func() (*templates.Catalog, error) {
	return templates.NewCatalog(all.Engines(engines.Options{VeleroNamespace: "velero"}))
})

// send passes a write through the plugin, in a world where the user "tenant" has rights in one namespace only.
func send(t *testing.T, write admissiontest.Write, denied string) string {
	t.Helper()
	builtIns, err := catalog()
	if err != nil {
		t.Fatal(err)
	}
	world := admissiontest.NewWorld(builtIns)
	if world.Tenants = []string{"tenant"}; denied != "" {
		world.Denied = strings.Split(denied, ", ")
	}
	return write.Send(t.Context(), Plugin(&operation.Pipeline{
		Reader: world.Reader(), Checker: world.Checker(), Catalog: builtIns, Host: fake.NewClientBuilder().WithScheme(scheme.New()).Build(),
		Clock: clocktesting.NewFakePassiveClock(time.Unix(1000, 0)),
	}))
}

// parse returns bob's FleetOperation of Backups, with a grant that no check would give.
func parse(t *testing.T, documents ...string) object {
	t.Helper()
	const nightly = `{metadata: {name: nightly}, spec: {operation: {type: Backup}},
		status: {requestedBy: {username: bob}, grants: [{verb: get, resource: former}]}}`
	return admissiontest.Parse[opsv1alpha1.FleetOperation](t, append([]string{nightly}, documents...)...)
}

func describeGrants(fleet object) string {
	var lines []string
	for _, grant := range fleet.Status.Grants {
		words := fmt.Sprintln(grant.Verb, path.Join(grant.Resource, grant.Subresource), grant.Name, grant.Namespace)
		lines = append(lines, strings.Join(strings.Fields(words), " "))
	}
	return strings.Join(lines, ", ")
}

func TestWriterNeedsEveryRightEverywhere(t *testing.T) {
	const (
		backup  = "create operations/backup backup.velero"
		upgrade = "create operations/upgrade upgrade.helm"
		patch   = `operation: {type: Upgrade, parameters: {valuesPatch: {a: 1}}}`
		command = `operation: {type: RunCommand, parameters: {image: busybox, envFrom: [{secretRef: {name: db}}]}}`
	)
	for name, c := range map[string]struct {
		spec, caller, denied, want, grants string
		isApply                            bool
	}{
		"a Backup":              {grants: backup},
		"by a tenant":           {caller: "tenant", want: "403 RightMissing|operations/backup|at the cluster scope"},
		"a retention":           {spec: `retention: {daily: 7}`, grants: backup + ", delete operations/backup"},
		"a retention, no right": {spec: `retention: {daily: 7}`, denied: "ann delete", want: "403 RightMissing|a retention needs"},
		"a retention and a ttl": {
			spec: `retention: {daily: 7}, operation: {parameters: {ttl: 1h}}`, want: "422|spec.operation.parameters.ttl",
		},
		"a TTL, no right": {spec: `operation: {ttlSecondsAfterFinished: 1}`, denied: "ann delete", want: "403 RightMissing"},
		"a location": {
			spec: `operation: {parameters: {storageLocation: cold}}`, grants: backup + ", use backupstoragelocations cold velero",
		},
		"stopping the instances": {
			spec: `operation: {parameters: {quiesce: {mode: Stop}}}`, grants: backup + ", update applicationinstances",
		},
		"snapshots": {
			spec: `operation: {engine: snapshot}`, want: "warned|tenant's own", grants: "create operations/backup backup.snapshot",
		},
		"an Upgrade": {
			spec: patch, grants: upgrade + ", update applicationinstances, create operations/backup, create operations/restore",
		},
		"guards aren't lent": {
			spec: patch, denied: "ann create operations/backup, ann create operations/restore",
			grants: upgrade + ", update applicationinstances",
		},
		"values, no right": {spec: patch, denied: "ann update", want: "403 RightMissing spec.operation.parameters.valuesPatch"},
		"backupFirst, no right": {
			spec: `operation: {type: Upgrade, parameters: {toLatest: true, backupFirst: true}}`, denied: "ann create operations/backup",
			want: "403 RightMissing spec.operation.parameters.backupFirst",
		},
		"a Secret": {spec: command, grants: "create operations/runcommand runCommand.job, get secrets db"},
		"a Secret, no right": {
			spec: command, denied: "ann get secrets", want: "403 RightMissing spec.operation.parameters.envFrom[0].secretRef.name",
		},
		"the engine is each target's": {
			spec:   `operation: {type: Migration, parameters: {hookName: migrate}}`,
			denied: "ann create operations/migration migration.workflow",
			grants: "create operations/migration migration.helmHookJob",
		},
		"a Restore on any engine": {
			spec: `operation: {type: Restore, parameters: {fromOperation: before, inPlace: true}}`,
			grants: "create operations/restore restore.snapshot, create operations/restore restore.velero, " +
				"create operations/restore restore.volsync",
		},
		"no engine takes it": {
			spec: `operation: {type: Migration, parameters: {typo: 1}}`, want: "422|spec.operation.parameters.typo",
		},
		"no engine is allowed": {
			spec: `operation: {type: Migration, parameters: {hookName: a}}`, denied: "ann", want: "403 RightMissing",
		},
		"an unknown parameter": {spec: `operation: {parameters: {typo: 1}}`, want: "422|spec.operation.parameters.typo"},
		"no such template":     {spec: `operation: {template: later}`, want: "422|spec.operation.template"},
		"a template still to come": {
			spec: `operation: {template: later}`, isApply: true, want: "warned|later", grants: "create operations/backup later",
		},
		"approved from the start": {spec: `approvals: {decision: Approved, approvedBy: boss}`, want: "422|spec.approvals.decision"},
		"cancelled, no right":     {spec: `cancel: true`, denied: "ann cancel", want: "403 RightMissing"},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := parse(t, `{spec: {`+c.spec+`}}`)
			got := send(t, admissiontest.Write{Caller: c.caller, Object: fleet, Apply: c.isApply}, c.denied)
			admissiontest.Want(t, got, cmp.Or(c.want, "admitted"))
			if grants := describeGrants(fleet); c.grants != "" && grants != c.grants {
				t.Errorf("got the grants %s\nwant %s", grants, c.grants)
			}
		})
	}
}

func TestChangesNeedTheirVerbs(t *testing.T) {
	const (
		approve  = `{spec: {approvals: {decision: Approved}}}`
		approved = `{spec: {approvals: {decision: Approved, approvedBy: boss}}}`
		deletion = "-"
		onlyOwn  = "ann create, ann update, ann delete"
	)
	for name, c := range map[string]struct {
		before, after, caller, denied, want, approver string
		isNewRequest                                  bool
	}{
		"pausing":            {before: approved, after: `{spec: {suspend: true}}`, denied: "ann create", approver: "boss"},
		"pausing, no right":  {after: `{spec: {suspend: true}}`, denied: "ann update", want: "403 RightMissing|update"},
		"pacing, no right":   {after: `{spec: {maxParallel: 99}}`, denied: "ann update", want: "403 RightMissing|update"},
		"resuming, no right": {after: `{spec: {maxFailures: 9}}`, denied: "ann update", want: "403 RightMissing|update"},
		"a label, no right":  {after: `{metadata: {labels: {a: b}}}`, denied: "ann update", want: "403 RightMissing|update"},
		"an owner, no right": {
			after: `{metadata: {ownerReferences: [{uid: a}]}}`, denied: "ann delete", want: "403 RightMissing|delete",
		},
		"cancelling":            {after: `{spec: {cancel: true}}`, denied: onlyOwn},
		"cancelling, no right":  {after: `{spec: {cancel: true}}`, denied: "ann cancel", want: "403 RightMissing|cancel"},
		"deleting":              {after: deletion},
		"deleting as a tenant":  {after: deletion, caller: "tenant", want: "403 RightMissing|delete"},
		"forging the grants":    {after: `{status: {grants: [{verb: get, resource: secrets}]}}`},
		"forging the approver":  {after: `{spec: {approvals: {approvedBy: boss}}}`},
		"approving":             {after: approved, denied: onlyOwn, approver: "ann"},
		"approving as a tenant": {after: approve, caller: "tenant", want: "403 RightMissing|approve"},
		"approving one's own":   {after: approve, caller: "bob", want: "403 SelfApproval"},
		"approving and pacing": {
			after: `{spec: {maxParallel: 99, approvals: {decision: Approved}}}`, denied: onlyOwn, want: "403 RightMissing",
		},
		"approving and editing": {after: `{spec: {ignoreWindows: true, approvals: {decision: Approved}}}`, want: "422|second person"},
		"deciding again":        {before: approved, after: `{spec: {approvals: {decision: Denied}}}`, want: "422|boss"},
		"the original manifest": {before: approved, after: `{spec: {approvals: null}}`, approver: "boss"},
		"an edit":               {before: approved, after: `{spec: {ignoreWindows: true}}`, want: "warned|boss", isNewRequest: true},
		"an edit, no right":     {after: `{spec: {schedule: "@daily"}}`, denied: "ann create", want: "403 RightMissing|create"},
		"a late retention": {
			before: `{status: {run: {number: 9}}}`, after: `{spec: {retention: {last: 1}}}`,
			want: "warned|already taken", isNewRequest: true,
		},
		"replacing others' work": {
			after: `{spec: {operation: {type: Upgrade, parameters: {toLatest: true}}}}`, denied: "ann update operations/backup",
			want: "403 RightMissing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			write := admissiontest.Write{Caller: c.caller, Old: parse(t, c.before)}
			var fleet object
			if c.after != deletion {
				fleet = parse(t, c.before, c.after)
				write.Object = fleet
			}
			got := send(t, write, c.denied)
			if admissiontest.Want(t, got, cmp.Or(c.want, "admitted")); fleet == nil || strings.HasPrefix(got, "4") {
				return
			}
			approvals := ptr.Deref(fleet.Spec.Approvals, opsv1alpha1.Approvals{})
			if approvals.ApprovedBy != c.approver || (approvals.Decision != "") != (c.approver != "") {
				t.Errorf("got the approvals %+v, want the approver %q", approvals, c.approver)
			}
			if grants := describeGrants(fleet); (grants != "get former") != c.isNewRequest {
				t.Errorf("got the grants %s", grants)
			}
		})
	}
}
