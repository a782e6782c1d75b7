package schedule

import (
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/operation"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var clock = clocktesting.NewFakePassiveClock(time.Date(2026, 6, 15, 0, 0, 0, 0, time.UTC))

func TestWriter(t *testing.T) {
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	const (
		nightly = `{metadata: {namespace: team, name: nightly},
			spec: {schedule: "0 2 * * *", operation: {type: Backup, targetRef: {name: app}}}}`
		app = `{metadata: {namespace: team, name: app, annotations: {ops.vworkspace.io/backup: snapshot}}}`

		newTarget   = `{spec: {operation: {targetRef: {name: new}}}}`
		newTemplate = `{spec: {operation: {template: new}}}`
		newEngine   = `{spec: {operation: {engine: velero}}}`
		suspended   = `{spec: {suspend: true}}`
		deletes     = `{spec: {operation: {deletionPolicy: Delete}}}`
		renewed     = `{metadata: {annotations: {ops.vworkspace.io/renew: "1"}}}`
	)
	for name, c := range map[string]struct {
		// before is empty for a creation.
		before, after, denied string
		dryRun, apply         bool
		want                  string
	}{
		"a new one":         {want: "admitted"},
		"the ordinary verb": {denied: "ann create operations", want: "403 RightMissing|writing a schedule needs"},
		"the type":          {denied: "ann create operations/backup", want: `403 RightMissing|operationschedules.ops.vworkspace.io "nightly"`},
		"a wrong parameter": {
			after: `{spec: {operation: {parameters: {typo: 1}}}}`, want: "422|OperationSchedule|spec.operation.parameters.typo",
		},

		"a missing target":              {after: newTarget, apply: true, want: "422|spec.operation.targetRef.name"},
		"a missing target in a dry run": {after: newTarget, dryRun: true, want: "warned|doesn't exist yet"},
		"a missing target, and no right": {
			after: newTarget, dryRun: true, denied: "ann create operations/backup", want: "403 RightMissing",
		},
		"a missing template":                    {after: newTemplate, want: "422|spec.operation.template"},
		"a missing template in a dry run":       {after: newTemplate, dryRun: true, want: "warned"},
		"a missing template in an apply":        {before: `{}`, after: newTemplate, apply: true, want: "warned"},
		"a missing capability":                  {after: newEngine, apply: true, want: "403 CapabilityMissing"},
		"a missing capability in a trial apply": {after: newEngine, apply: true, dryRun: true, want: "warned"},

		"an edit":            {before: `{}`, after: `{spec: {timeZone: UTC}}`, denied: "ann create", want: "403 RightMissing"},
		"a label":            {before: `{}`, after: `{metadata: {labels: {a: b}}}`, denied: "ann", want: "admitted"},
		"a renewal":          {before: `{}`, after: renewed, denied: "ann create", want: "403 RightMissing"},
		"an earlier renewal": {before: renewed, after: renewed, denied: "ann", want: "admitted"},
		"suspending":         {before: `{}`, after: suspended, denied: "ann", want: "admitted"},
		"resuming": {
			before: suspended, denied: "ann update operations/backup backup.snapshot", want: "403 RightMissing|resuming",
		},
		"a lower limit": {
			before: `{}`, after: `{spec: {failedHistoryLimit: 0}}`, denied: "ann delete", want: "403 RightMissing|history",
		},
		"editing one that deletes backups": {before: deletes, denied: "ann delete", want: "403 RightMissing|history"},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(catalog)
			world.Add(admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, app))
			if c.denied != "" {
				world.Denied = []string{c.denied}
			}
			write := admissiontest.Write{Object: admissiontest.Parse[opsv1alpha1.OperationSchedule](t, nightly, c.after),
				DryRun: c.dryRun, Apply: c.apply}
			if c.before != "" {
				write.Old = admissiontest.Parse[opsv1alpha1.OperationSchedule](t, nightly, c.before)
			}
			plugin := Plugin(&operation.Pipeline{Reader: world.Reader(), Checker: world.Checker(), Catalog: catalog, Clock: clock})
			admissiontest.Want(t, write.Send(t.Context(), plugin), c.want)
		})
	}
}

func TestAHistoryThatOutlastsTheExpiryDrawsAWarning(t *testing.T) {
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	const (
		monthly = `{metadata: {namespace: team, name: monthly},
			spec: {schedule: "@monthly", successfulHistoryLimit: 12, operation: {type: Backup, engine: velero, targetRef: {name: app}}}}`
		app = `{metadata: {namespace: team, name: app, annotations: {ops.vworkspace.io/backup: "velero,snapshot"}}}`
	)
	for change, want := range map[string]string{
		`{}`: "warned|successfulHistoryLimit is 12|after 30d|parameters.ttl to 8761h",
		`{spec: {operation: {parameters: {ttl: 8761h}}}}`:             "admitted",
		`{spec: {operation: {parameters: {retention: 90d}}}}`:         "warned|after 90d",
		`{spec: {operation: {engine: snapshot}}}`:                     "admitted",
		`{spec: {successfulHistoryLimit: 1}}`:                         "admitted",
		`{spec: {schedule: "0 2 * * *", successfulHistoryLimit: 30}}`: "admitted",
		`{spec: {schedule: "0 2 * * *", successfulHistoryLimit: 31}}`: "warned|745h",
	} {
		world := admissiontest.NewWorld(catalog)
		world.Add(admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, app))
		plugin := Plugin(&operation.Pipeline{Reader: world.Reader(), Checker: world.Checker(), Catalog: catalog, Clock: clock})
		write := admissiontest.Write{Object: admissiontest.Parse[opsv1alpha1.OperationSchedule](t, monthly, change)}
		admissiontest.Want(t, write.Send(t.Context(), plugin), want)
	}
}

func TestRetention(t *testing.T) {
	catalog, err := templates.NewCatalog(all.Engines(engines.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	const (
		monthly = `{metadata: {namespace: team, name: monthly}, status: {lastScheduleTime: "2026-06-01T00:00:00Z"},
			spec: {schedule: "@monthly", retention: {monthly: 12}, operation: {type: Backup, engine: velero, targetRef: {name: app}}}}`
		app     = `{metadata: {namespace: team, name: app, annotations: {ops.vworkspace.io/backup: "velero,snapshot,volsync"}}}`
		fixed   = `{metadata: {name: short}, spec: {type: Backup, engine: velero, parameters: {ttl: 7d}}}`
		without = `{spec: {retention: null, successfulHistoryLimit: 1}}`
		noRight = "ann delete operations/backup"
	)
	for name, c := range map[string]struct{ before, after, denied, want string }{
		"Velero, whose expiry no longer matters": {want: "admitted"},
		"snapshots":                              {after: `{spec: {operation: {engine: snapshot}}}`, want: "admitted"},
		"VolSync": {
			after: `{spec: {operation: {engine: volsync, parameters: {repository: {secretName: restic}, retain: {daily: 1}}}}}`,
			want:  "422|spec.operation.engine|one backup at a time",
		},
		"a ttl":                {after: `{spec: {operation: {parameters: {ttl: 3650d}}}}`, want: "422|spec.operation.parameters.ttl"},
		"a ttl by its alias":   {after: `{spec: {operation: {parameters: {retention: 1d}}}}`, want: "422|spec.operation.parameters.ttl"},
		"a template's own ttl": {after: `{spec: {operation: {template: short}}}`, want: "422|spec.operation.parameters.ttl"},

		"creating without the right": {denied: noRight, want: "403 RightMissing|a retention needs"},
		"adding without it": {
			before: without, after: `{spec: {successfulHistoryLimit: 1}}`, denied: noRight, want: "403 RightMissing|a retention needs",
		},
		"changing without it":   {before: `{}`, after: `{spec: {retention: {monthly: 1}}}`, denied: noRight, want: "403 RightMissing"},
		"more ticks without it": {before: `{}`, after: `{spec: {schedule: "* * * * *"}}`, denied: noRight, want: "403 RightMissing"},
		"removing without it": {
			before: `{spec: {successfulHistoryLimit: 1}}`, after: without, denied: noRight, want: "403 RightMissing",
		},
		"suspending without it": {before: `{}`, after: `{spec: {suspend: true}}`, denied: noRight, want: "admitted"},
		"adding":                {before: without, want: "warned|has already taken"},
		"removing":              {before: `{}`, after: without, want: "warned|stay until you delete"},
	} {
		t.Run(name, func(t *testing.T) {
			world := admissiontest.NewWorld(catalog)
			world.Add(admissiontest.Parse[appsv1alpha1.ApplicationInstance](t, app))
			world.Add(admissiontest.Parse[opsv1alpha1.OperationTemplate](t, fixed))
			if c.denied != "" {
				world.Denied = []string{c.denied}
			}
			write := admissiontest.Write{Object: admissiontest.Parse[opsv1alpha1.OperationSchedule](t, monthly, c.after)}
			if c.before != "" {
				write.Old = admissiontest.Parse[opsv1alpha1.OperationSchedule](t, monthly, c.before)
			}
			plugin := Plugin(&operation.Pipeline{Reader: world.Reader(), Checker: world.Checker(), Catalog: catalog, Clock: clock})
			admissiontest.Want(t, write.Send(t.Context(), plugin), c.want)
		})
	}
}
