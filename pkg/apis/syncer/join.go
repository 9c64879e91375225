package syncer

// What `kubectl syncer join` stores. Every later release has to understand these.
const (
	// LabelJoined marks an object that join made. Its value is the id of the spoke's account, or
	// "shared" for what serves every hub that has joined the spoke.
	LabelJoined = GroupName + "/joined"
	// AnnotationJoin, on a kubeconfig's Secret, records which cluster it leads to and how its token was made.
	AnnotationJoin = GroupName + "/join"
)
