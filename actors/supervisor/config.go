package supervisor

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/messages"
)

// Policy says who is restarted when a member fails.
type Policy int

const (
	// RestartAll stops every member and then starts them all again. It is safe
	// for any program, and does the work again even if that had finished.
	RestartAll Policy = iota
	// RestartFailed replaces only the members that fail. The others must rejoin,
	// as muster.Run does. Once the work has finished, a failure ends the gang.
	RestartFailed
	// RestartNever replaces nobody. The first failure ends the gang, unless that is a
	// pool which still has MinSize members.
	RestartNever
)

// The defaults of Config.
const (
	DefaultMaxRestarts = 3
	DefaultBackoff     = 100 * time.Millisecond
	DefaultGrace       = 10 * time.Second
)

// Config describes a gang. The zero value of every field after Member is a sound
// default.
type Config struct {
	// Size is the number of seats.
	Size int
	// Member starts each rank, and each replacement.
	Member Member

	// MinSize lets the gang go on with as few members as that. With MinSize or Spares the
	// gang is a pool: every Seat.Rank is AnyRank, and Policy must not be RestartAll.
	MinSize int
	// Spares is how many more members wait to take a vacant seat. Under RestartFailed,
	// one that does is replaced by a new spare.
	Spares int
	// Target is how many seats to fill, from MinSize to Size, until a messages.Resize
	// says otherwise. The default is Size.
	Target int
	// VacancyTimeout and StuckTimeout go to each member in its Seat, and mean what they
	// do in muster.Config. A member that is evicted as stuck is killed.
	VacancyTimeout, StuckTimeout time.Duration

	// Policy is RestartAll by default.
	Policy Policy
	// MaxRestarts is how many incidents the whole gang may recover from. Failures
	// that follow from another, before the group has formed again, are free. Zero
	// means DefaultMaxRestarts: to allow none, use RestartNever. A pool counts its
	// incidents under that policy too.
	MaxRestarts int
	// RestartWindow is how long an incident counts against MaxRestarts. By default
	// it counts for ever.
	RestartWindow time.Duration
	// PriorRestarts is how many the gang has had under an earlier supervisor. They
	// count against MaxRestarts, and Seat.Attempt starts from them.
	PriorRestarts int
	// PriorFinish says that an earlier supervisor has reported messages.Finished.
	// RestartFailed then replaces nobody.
	PriorFinish bool
	// Backoff delays the restart of a member that causes a second incident in a
	// row within a minute of its start. It doubles with each further one, up to
	// six times.
	Backoff time.Duration
	// Grace is the time between a member's Stop and its Kill. A member that the
	// group holds responsible first gets half as long to exit by itself. Under
	// RestartFailed it is also the time to exit or rejoin once others have exited
	// over an abort.
	Grace time.Duration
	// Drain keeps the group of a cancelled gang usable while the members stop, so
	// that they can save their work together. By default it is aborted at once.
	Drain bool
	// Root configures the gang's root. Unless it has an address, an ID or
	// interfaces, the root listens on loopback.
	Root root.Config
}

func (c *Config) check() *messages.Error {
	switch {
	case c.Size < 1 || c.Size > limits.Size:
		return fault.Invalid("size %d is out of range: want 1 to %d", c.Size, limits.Size)
	case c.Member == nil:
		return fault.Invalid("Member is nil")
	case c.Policy < RestartAll || c.Policy > RestartNever:
		return fault.Invalid("policy %d is unknown", c.Policy)
	case c.MaxRestarts < 0 || c.PriorRestarts < 0 || c.RestartWindow < 0 || c.Backoff < 0 || c.Grace < 0:
		return fault.Invalid("MaxRestarts, PriorRestarts, RestartWindow, Backoff and Grace must not be negative")
	case c.VacancyTimeout < 0 || c.StuckTimeout < 0:
		return fault.Invalid("VacancyTimeout and StuckTimeout must not be negative")
	case c.MinSize < 0 || c.MinSize > c.Size:
		return fault.Invalid("MinSize is %d: want 1 to Size, which is %d", c.MinSize, c.Size)
	case c.Spares < 0 || c.Spares > limits.Size:
		return fault.Invalid("Spares is %d: want 0 to %d", c.Spares, limits.Size)
	case c.pooled() && c.Policy == RestartAll:
		return fault.Invalid("MinSize and Spares do not go with RestartAll, the default Policy: use RestartFailed or RestartNever")
	}
	return c.checkTarget("Target", cmp.Or(c.Target, c.Size))
}

func (c *Config) checkTarget(name string, target int) *messages.Error {
	if target < c.minSize() || target > c.Size {
		return fault.Invalid("%s is %d: want MinSize to Size, which is %d to %d", name, target, c.minSize(), c.Size)
	}
	return nil
}

func (c *Config) minSize() int { return cmp.Or(c.MinSize, c.Size) }

func (c *Config) pooled() bool {
	_, supplied := c.Member.(poolctl.Supplier)
	return supplied || c.MinSize > 0 || c.Spares > 0
}

func (c *Config) fillDefaults() {
	if _, exact := c.Member.(poolctl.ExactLimit); !exact {
		c.MaxRestarts = cmp.Or(c.MaxRestarts, DefaultMaxRestarts)
	}
	c.Backoff = cmp.Or(c.Backoff, DefaultBackoff)
	c.Grace = cmp.Or(c.Grace, DefaultGrace)
	if c.Root.Listen == "" && c.Root.ID.Addr() == "" && c.Root.Net.Listen == "" && c.Root.Net.Interfaces == "" {
		c.Root.Listen = "127.0.0.1:0"
	}
}
