// Package quiesce pauses an application while an engine cuts the data of a Backup, so that all volumes are of one moment.
//
//	AwaitingTurn ──► PausingApplication ──► CuttingData ──► ResumingApplication ──► FinishingBackup
//
// The application resumes first whatever goes wrong, and only then is the engine stopped and its backup deleted.
// A Backup that pauses nothing takes none of these steps: its checkpoint is the engine's own.
package quiesce
