package plugin

import (
	"fmt"
	"testing"
)

func TestUndoTakesTheEngineOfItsRestore(t *testing.T) {
	const undo = "restore blog --undo work "
	for _, test := range []struct {
		line, spec string
		status     int
		want       []string
	}{
		{
			undo + "--retain-for 7d --dry-run=client -o yaml", "type: Restore, engine: volsync", 0,
			[]string{"engine: volsync", "undoOperation: work", "inPlace: true", "retainFor: 7d"},
		},
		{undo, "type: Restore, engine: velero, targetRef: {name: blog}", 1, []string{"Put back what Restore work replaced in blog?"}},
		{undo + "--yes", "type: Backup", 1, []string{"--undo: work is of type Backup, not a Restore"}},
		{undo + "--from nightly", "", 1, []string{"give either --from or --undo"}},
		{undo + "--in-place=false", "", 1, []string{"always in place"}},
		{"restore blog --from work --retain-for 7d", "type: Backup", 1, []string{"--retain-for needs --in-place"}},
		{"backup blog --scope Application --dry-run=client -o yaml", "", 0, []string{"scope: Application"}},
		{"backup blog --scope application --dry-run=client -o yaml", "", 0, []string{"scope: Application"}},
		{"backup blog --scope All", "", 1, []string{"--scope", "Application or Namespace"}},
	} {
		server := &script{answer: operationWith(test.spec, "admitted: {}")}
		if server.run(t, test.line, test.status, test.want...); server.creates > 0 {
			t.Errorf("%s created an Operation", test.line)
		}
	}
}

func TestWaitShowsEachStep(t *testing.T) {
	running := func(staged int, staging, swapping, message string) string {
		return operationWith("type: Restore", fmt.Sprintf(`phase: Running, progress: {completed: %d, total: 2},
			steps: [{name: StagingVolumes, state: %s}, {name: SwappingVolumes, state: %s}],
			conditions: [{type: Running, status: "True", reason: Busy, message: %s}]`, staged, staging, swapping, message))
	}
	server := &script{answer: operationWith("type: Restore", ""), later: []string{
		running(1, "Running", "Pending", "filling"), running(2, "Succeeded", "Running", "binding"),
		running(2, "Succeeded", "Undoing", "going back"), operationWith("type: Restore", "phase: Failed"),
	}}
	server.run(t, "restore blog --engine velero --from nightly --in-place --yes --wait", 1,
		"Running (StagingVolumes, step 1 of 2): filling (1/2)\n"+
			"Running (SwappingVolumes, step 2 of 2): binding\n"+
			"Undoing (SwappingVolumes): going back\n")
}
