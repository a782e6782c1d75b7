package quiesce

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"
)

// Parameters is the part of a backup's parameters that Schema describes.
type Parameters struct {
	Quiesce *Request `json:"quiesce"`
}

// Request is the parameter quiesce.
type Request struct {
	Enabled        *bool  `json:"enabled"`
	Mode           string `json:"mode"`
	TimeoutSeconds int64  `json:"timeoutSeconds"`
}

// Schema continues the properties of a backup's schema.
const Schema = `
  quiesce:
    type: object
    description: Pauses the application until its data is cut. Without it, the catalog's hooks run if there are any and a Pod is ready.
    properties:
      enabled:
        type: boolean
        description: With false, nothing is paused and no hook runs.
        default: true
      mode:
        type: string
        description: Hooks runs the catalog's hooks. Stop stops the workloads, works for any chart, and needs update on the instance.
        enum: [Hooks, Stop]
        default: Hooks
      timeoutSeconds:
        type: integer
        description: How long the application may stay paused. A Backup whose data is not cut by then fails.
        minimum: 1
        maximum: 86400
        default: 300`

// The key of status.outputs that a backup's template gains, and its meaning.
const (
	Output        = "consistency"
	OutputMeaning = "How the application was paused for the backup: Hooks, Stopped, or Crash if it was not."
)

const defaultTimeoutSeconds = 300

// Stops reports whether the workloads are to be stopped.
func (p Parameters) Stops() bool {
	return p.isAsked() && p.Quiesce.Mode == "Stop"
}

// isAsked reports whether the Backup must fail if the application can't be paused.
func (p Parameters) isAsked() bool {
	return p.Quiesce != nil && ptr.Deref(p.Quiesce.Enabled, true)
}

func (p Parameters) isDeclined() bool {
	return p.Quiesce != nil && !p.isAsked()
}

func (p Parameters) timeout() time.Duration {
	return time.Duration(cmp.Or(ptr.Deref(p.Quiesce, Request{}).TimeoutSeconds, defaultTimeoutSeconds)) * time.Second
}
