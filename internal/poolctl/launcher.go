package poolctl

// ExactLimit is a supervisor.Member for which a Config.MaxRestarts of zero means none.
type ExactLimit interface{ ExactLimit() }

// Exclusive is a supervisor.Member whose root has a well-known address. A process that
// comes there with another size is turned away, and takes no member with it.
type Exclusive interface{ OwnsRoot() }

// Charged tells the parent of a [Supplier]'s supervisor how many incidents count against
// the limit by now, whether or not they have led to a restart.
type Charged struct{ Incidents int }

// A launcher tells by the Note of a messages.MemberExited why its supervisor has killed it.
const (
	FrozenNote  = "killed because it had stopped responding"
	EvictedNote = "evicted: " // and the cause
)
