package syncer

// ReasonUndecodable says that an object has a value which its CRD lets in, and its Go type refuses.
const ReasonUndecodable Reason = "Undecodable"
