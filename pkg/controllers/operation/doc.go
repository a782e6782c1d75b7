// Package operation runs the life cycle of Operations. Engines do the work; phases,
// the queue, deadlines, cancellation and status are decided here alone.
//
// An Operation's state follows from status.phase and status.execution (see classify),
// and its conditions follow from that state.
//
//	Waiting ──► Starting ───────────────► Working ──► Stopping
//	   │         │    ▲                    ▲ │ │       │   │
//	   │   crash │    │ safe to repeat     │ │ ▼       │   │
//	   │         ▼    │                    │ │ Undoing ◄   │
//	   │        TakingOver ────────────────┘ │ │           │
//	   │             │      the work exists  │ │           │
//	   ▼             ▼                       ▼ ▼           ▼
//	  Finished: Succeeded, Failed or Cancelled
//
// Waiting is the phase Pending, and all states between it and Finished are the phase Running.
package operation
