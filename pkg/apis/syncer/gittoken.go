package syncer

// Annotations for fresh git tokens.
//
//nolint:gosec // Names, not credentials.
const (
	// AnnotationGitToken says what a spoke's git-auth Secret holds: copy, fresh or read-only.
	AnnotationGitToken = GroupName + "/git-token"
	// AnnotationGitTokenRepos lists the repositories for which a namespace may have tokens minted.
	// A Repository cannot set it.
	AnnotationGitTokenRepos = GroupName + "/git-token-repos"
	// AnnotationMinted is stored on a spoke's copy that holds a minted token. It says for which
	// run, with what scope and until when. Every later release has to understand it.
	AnnotationMinted = GroupName + "/minted"
)

// Why a run gets no minted token. The first two refuse it, the last is a warning, and with the others it waits.
//
//nolint:gosec // Names, not credentials.
const (
	ReasonGitTokenNotAllowed     Reason = "GitTokenNotAllowed"
	ReasonGitTokenUnsupported    Reason = "GitTokenUnsupported"
	ReasonGitAppNotInstalled     Reason = "GitAppNotInstalled"
	ReasonGitCredentialInvalid   Reason = "GitCredentialInvalid"
	ReasonGitTokenRejected       Reason = "GitTokenRejected"
	ReasonGitProviderUnavailable Reason = "GitProviderUnavailable"
	ReasonGitProviderThrottled   Reason = "GitProviderThrottled"
	ReasonGitTokenBypassed       Reason = "GitTokenBypassed"
)
