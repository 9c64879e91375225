package finding

import "github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"

// Reasons of doctor. It gives the controller's too.
const (
	ReasonControllerMissing    syncer.Reason = "ControllerMissing"
	ReasonControllerDown       syncer.Reason = "ControllerDown"
	ReasonHubForbidden         syncer.Reason = "HubForbidden"
	ReasonVersionTooOld        syncer.Reason = "VersionTooOld"
	ReasonKueueMisconfigured   syncer.Reason = "KueueMisconfigured"
	ReasonOriginMismatch       syncer.Reason = "OriginMismatch"
	ReasonClusterInactive      syncer.Reason = "ClusterInactive"
	ReasonHoldInactive         syncer.Reason = "HoldInactive"
	ReasonQueueMissing         syncer.Reason = "QueueMissing"
	ReasonSyncerServiceRunning syncer.Reason = "SyncerServiceRunning"
	ReasonConcurrencyLimit     syncer.Reason = "ConcurrencyLimit"
	ReasonTaskRunsUnguarded    syncer.Reason = "TaskRunsUnguarded"
)

// Reasons of explain.
const (
	ReasonPreStepNotAwaited syncer.Reason = "PreStepNotAwaited"
	ReasonPreStepMisspelt   syncer.Reason = "PreStepMisspelt"
	ReasonNotQueued         syncer.Reason = "NotQueued"
	ReasonIgnoredInFile     syncer.Reason = "IgnoredInFile"
	ReasonRejectedByPaC     syncer.Reason = "RejectedByPaC"
	ReasonTaskFailed        syncer.Reason = "TaskFailed"
	ReasonRunFailed         syncer.Reason = "RunFailed"
)
