// Package steps runs work that has several steps, and undoes it if it can't be finished.
//
// An engine describes the work as a Procedure, keeps a Position in its checkpoint, and hands
// each call to a Runner. The Runner calls one action and returns. It never acts on a step in the
// call that moves to it, so each step is stored before it is taken, and a controller that
// crashes resumes there. Every action must therefore be safe to call again.
//
//	Do 1 ──► Do 2 ──► Do 3 ──► Succeeded
//	           │ fails, or is stopped
//	           ▼
//	Undo 1 ◄── Undo 2
//	  └──► Failed, or Stopped
//
// Undoing runs to its end whatever the Operation's timeout or a cancellation says. Each Undo has
// a budget of its own, unless it must finish. One that fails or exceeds it is reported, and the earlier
// steps are still undone.
//
// Package stepstest crashes, fails and cancels a procedure at every step.
package steps
