package gittoken

// Need is what a run's stay on a spoke means for its tokens.
type Need int

// The needs.
const (
	// Keep: the token may be in use, but no other could be delivered.
	Keep Need = iota
	// Supply: the spoke is to have a valid token.
	Supply
	// Revoke: it is to have none.
	Revoke
)

// Standing is the hub's word on a run and a spoke.
type Standing int

// The standings.
const (
	// Unknown: the hub's caches cannot be trusted.
	Unknown Standing = iota
	// Here: the spoke runs it, or may yet.
	Here
	// Recalled: Kueue has taken it back, and no other spoke has it. Its finally tasks may still be running.
	Recalled
	// Over: the run has ended, another spoke has it, or Kueue has given this one up.
	Over
)

// Stay is what is known of one run on one spoke.
type Stay struct {
	// Served is true while the spoke gets the run's copies. Withheld is true once a plan gives the run no token.
	Served, Withheld bool
	OnHub            Standing

	// SpokeKnown is false while the rest says nothing.
	SpokeKnown bool
	// Running and Done are the twin's.
	Running, Done bool
	// Copied is true while the spoke has a copy with a token of this run.
	Copied bool
}

// Need decides what becomes of the run's tokens.
func (s Stay) Need() Need {
	switch {
	case s.Withheld, s.OnHub == Over:
		return Revoke
	case s.Served:
		return Supply
	// A spoke that is out of reach cannot have its copy withdrawn, so this is all that takes the token from it.
	case !s.SpokeKnown && s.OnHub == Recalled:
		return Revoke
	case !s.SpokeKnown, s.Running:
		return Keep
	case s.Done, s.OnHub == Recalled, !s.Copied:
		return Revoke
	default:
		return Keep
	}
}
