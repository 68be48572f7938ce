package rank

import (
	"cmp"
	"os"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// Config describes one rank. The zero value of every field after Size is a
// sound default. Fields mean what they do in muster.Config.
type Config struct {
	ID         messages.ID
	Rank, Size int

	MinSize        int
	VacancyTimeout time.Duration
	StuckTimeout   time.Duration

	StartID        string
	Handlers       map[string]messages.Handler
	Proxy          *actor.PID
	SplitShare     bool
	Host           string
	FailureTimeout time.Duration
	// JoinTimeout bounds the first joining. It is 10 minutes if zero, but a spare
	// then waits without limit.
	JoinTimeout  time.Duration
	MaxMessage   int
	MaxUnmatched int
	Logger       zerolog.Logger
	Net          netio.Settings
	Endpoint     *Endpoint
}

func (c *Config) check() *messages.Error {
	switch {
	case c.Size < 1 || c.Size > limits.Size:
		return fault.Invalid("size %d is out of range: want 1 to %d", c.Size, limits.Size)
	case (c.Rank < 0 || c.Rank >= c.Size) && c.Rank != messages.AnyRank:
		return fault.OutOfRange(c.Rank, c.Size)
	case c.MinSize < 0 || c.MinSize > c.Size:
		return fault.Invalid("MinSize is %d: want 1 to Size, which is %d", c.MinSize, c.Size)
	case c.VacancyTimeout < 0 || c.StuckTimeout < 0:
		return fault.Invalid("VacancyTimeout and StuckTimeout must not be negative")
	case c.ID.Addr() == "":
		return errNoID()
	case c.JoinTimeout < 0 || c.MaxMessage < 0 || c.MaxUnmatched < 0:
		return fault.Invalid("JoinTimeout, MaxMessage and MaxUnmatched must not be negative")
	case len(c.Host) > limits.Name:
		return fault.Invalid("the host name is longer than %d bytes", limits.Name)
	case c.Endpoint != nil && c.Endpoint.shared == nil:
		return fault.Invalid("the shared endpoint does not come from NewEndpoint")
	case c.Endpoint != nil && c.Endpoint.shared.ID() != c.ID:
		return fault.Invalid("the shared endpoint belongs to another job, %v", c.Endpoint.shared.ID())
	}
	for method, handler := range ordered.All(c.Handlers) {
		if handler == nil {
			return fault.Invalid("the handler for %q is nil", method)
		}
	}
	return nil
}

func (c *Config) fillDefaults() {
	if c.Host == "" {
		c.Host, _ = os.Hostname() // without a name, all ranks count as one host
	}
	c.Host = fault.Text(c.Host)
	c.FailureTimeout = cmp.Or(c.FailureTimeout, limits.FailureTimeout)
	c.MinSize = cmp.Or(c.MinSize, c.Size)
	c.VacancyTimeout = cmp.Or(c.VacancyTimeout, limits.VacancyTimeout)
	c.MaxMessage = cmp.Or(c.MaxMessage, limits.Message)
	c.MaxUnmatched = cmp.Or(c.MaxUnmatched, limits.Unmatched)
}

func (c *Config) claim() joining.Claim {
	return joining.Claim{
		Wants: c.Rank, Seats: c.Size, MinSize: c.MinSize,
		VacancyTimeout: c.VacancyTimeout, StuckTimeout: c.StuckTimeout, FailureTimeout: c.FailureTimeout,
	}
}

// logger names the rank, unless its seat may change.
func (c *Config) logger() zerolog.Logger {
	if c.Rank == messages.AnyRank {
		return c.Logger
	}
	return c.Logger.With().Int("rank", c.Rank).Logger()
}
