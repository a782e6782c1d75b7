package volsync

import (
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// plan is what the checkpoints of a backup and a restore share.
type plan struct {
	Claim string `json:"claim"`
	settings
	// Failure is set once the work has been given up, and is reported when its mover is gone.
	Failure *ending `json:"failure,omitempty"`
	// FirstIdentity is where version 1 has the mover's identity.
	FirstIdentity *identity `json:"identity,omitempty"`
}

type ending struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// giveUp notes a failure. The Result has it stored, in the checkpoint that holds the plan, before the mover is removed.
func (p *plan) giveUp(failed engines.Result, checkpoint engines.Checkpoint) engines.Result {
	p.Failure = &ending{Reason: failed.Reason, Message: failed.Message}
	result := engines.Report(engines.Running, reasonStopping, "%s", failed.Message)
	result.Checkpoint = checkpoint
	return result
}

// outcome returns how work ends whose mover has been removed.
func (p *plan) outcome(removed engines.Result) engines.Result {
	if p.Failure == nil {
		return removed
	}
	return engines.Report(engines.Failed, p.Failure.Reason, "%s", p.Failure.Message)
}

type backupPlan struct {
	plan
	Record claims.Record `json:"record"`
	// Caveats end the message of a success.
	Caveats []string `json:"caveats,omitempty"`
}

// Format implements engines.Checkpoint.
func (backupPlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncBackup", Version: 2}
}

type restorePlan struct {
	plan
	Like      claims.ClaimRecord `json:"like"`
	Origin    staging.Origin     `json:"origin,omitzero"`
	Selection selection          `json:"selection,omitzero"`
	// IsFilling says that the ReplicationDestination of a restore in place has been seen.
	IsFilling bool `json:"filling,omitempty"`
	// Caveats end the message of a success.
	Caveats []string `json:"caveats,omitempty"`
}

// Format implements engines.Checkpoint.
func (restorePlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncRestore", Version: 2}
}

// Version 1 of either checkpoint has some of the fields of version 2.
type (
	firstBackupPlan  struct{ *backupPlan }
	firstRestorePlan struct{ *restorePlan }
)

// Format implements engines.Checkpoint.
func (firstBackupPlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncBackup", Version: 1}
}

// Format implements engines.Checkpoint.
func (firstRestorePlan) Format() engines.Format {
	return engines.Format{Kind: "VolSyncRestore", Version: 1}
}

// readBackup returns a backup's parameters and checkpoint.
func readBackup(run engines.Run) (p backupParameters, stored *backupPlan, err error) {
	stored = &backupPlan{}
	if err := run.Parameters(&p); err != nil {
		return p, nil, err
	}
	return p, stored, stored.read(run, stored, &firstBackupPlan{stored})
}

// readRestore returns a restore's parameters and checkpoint.
func readRestore(run engines.Run) (p restoreParameters, stored *restorePlan, err error) {
	stored = &restorePlan{}
	if p, err = restoreParametersOf(run); err != nil {
		return p, nil, err
	}
	// Version 1 passed the parameters on as they were.
	if version, _ := run.CheckpointVersion(); version == 1 {
		stored.Selection = p.selection()
	}
	return p, stored, stored.read(run, stored, &firstRestorePlan{stored})
}

// read decodes the checkpoint that holds the plan, through first if it is of version 1.
func (p *plan) read(run engines.Run, current, first engines.Checkpoint) error {
	if version, err := run.CheckpointVersion(); err != nil || version != 1 {
		return run.Checkpoint(current)
	}
	err := run.Checkpoint(first)
	if p.FirstIdentity != nil {
		p.Mover.identity, p.FirstIdentity = *p.FirstIdentity, nil
	}
	return err
}
