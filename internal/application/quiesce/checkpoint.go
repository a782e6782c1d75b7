package quiesce

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// state is the checkpoint of a Backup that pauses its application.
type state struct {
	steps.Position
	// Engine is the engine's own checkpoint.
	Engine *runtime.RawExtension `json:"engine,omitempty"`
	// Consistency is what the backup may claim. It falls to Crash if a pause that nobody asked for comes to nothing.
	Consistency opsv1alpha1.Consistency `json:"consistency"`
	Release     string                  `json:"release,omitempty"`
	// Withdrawals counts the pauses that were given up because the engine queued the backup after all.
	Withdrawals int `json:"withdrawals,omitempty"`
	// MayHaveStarted is stored before the engine is first started.
	MayHaveStarted bool `json:"mayHaveStarted,omitempty"`
	// Remarks end the last message.
	Remarks []string `json:"remarks,omitempty"`
	attempt
}

// attempt is one pause.
type attempt struct {
	Before hooks.Sequence `json:"before,omitzero"`
	After  hooks.Sequence `json:"after,omitzero"`
	// Restarts counts, for each Pod that hooks have paused, the restarts of its containers until then.
	Restarts map[types.UID]int32 `json:"restarts,omitempty"`
	// Workloads are those that are waited for when the application resumes. Mode Stop stops them, and frees the Claims.
	Workloads []standstill.Workload `json:"workloads,omitempty"`
	Claims    []string              `json:"claims,omitempty"`

	PausedAt  time.Time `json:"pausedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	ResumedAt time.Time `json:"resumedAt,omitzero"`
	// HasEnded says that the engine has nothing at work any more.
	HasEnded bool `json:"hasEnded,omitempty"`
	// IsCut says that the backup is what Consistency says, if the engine finishes it.
	IsCut       bool `json:"isCut,omitempty"`
	IsWithdrawn bool `json:"isWithdrawn,omitempty"`
	// ResumeFailure says which afterBackup hooks failed.
	ResumeFailure string `json:"resumeFailure,omitempty"`
}

// Format implements engines.Checkpoint.
func (state) Format() engines.Format {
	return engines.Format{Kind: "QuiescedBackup", Version: 1}
}

// isOurs tells our checkpoint from the engine's own, which a Backup has that pauses nothing or that an earlier release began.
func isOurs(checkpoint *runtime.RawExtension) bool {
	var format engines.Format
	return checkpoint != nil && json.Unmarshal(checkpoint.Raw, &format) == nil && format.Kind == state{}.Format().Kind
}
