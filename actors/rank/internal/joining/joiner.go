// Package joining gets a rank into each epoch: it keeps the link to the root, checks
// in, obtains the table of members, and knows when no further epoch can form.
package joining

import (
	"errors"
	"os"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/random"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Network is the rank's endpoint.
type Network interface {
	// RootLink returns the link to the root, and whether it is up. If it is not, an
	// attempt to connect is under way.
	RootLink() (link RootLink, up bool)
	Listen() (mesh.Address, error)
	// NewPort attaches a port, to which nothing of an earlier epoch is addressed.
	NewPort() uint32
	// DropPort detaches the newest.
	DropPort()
}

// Identity is who a member is, whichever seat it holds. It lasts as long as the
// rank's state does.
type Identity struct {
	Incarnation uint64
	Host        string
	PID         int
	// Since and Last are its first and its latest epoch, or 0.
	Since, Last uint64
	// Needs is the highest protocol level that it has relied on, or 0.
	Needs wire.Level
}

// NewIdentity returns that of a member which has been in no epoch.
func NewIdentity(host string) Identity {
	return Identity{Incarnation: random.Uint64(), Host: host, PID: os.Getpid()}
}

// Config is what a Joiner works with.
type Config struct {
	Identity Identity
	// Start outlasts the Identity: it is the same for each Run of a program or script.
	Start starts.Start
	Claim
	RootAddr string
	// SharesEndpoint is set if another rank may answer the root's pings for this one.
	SharesEndpoint bool

	Network Network
	Tables  *TableUser
	Clock   *clock.Clock
	Log     *logging.Log
}

// Joiner is the state that a rank needs from one epoch to the next.
type Joiner struct {
	Config
	Root Root

	// Seat is the one that the rank holds or has last held, or AnyRank before its first.
	Seat int

	last    lastEpoch
	attempt *attempt // nil in an epoch
	// final says why no further epoch can form, if that is known.
	final *messages.Error
	news  News
}

// News is what has happened since it was last taken.
type News struct {
	// RootUp asks for a CheckIn.
	RootUp bool
	Formed *Epoch
	// Failed ends the rank.
	Failed *messages.Error
}

// Epoch is one that has formed with this rank in it.
type Epoch struct {
	ID    uint64
	Table *table.Table
	// Early is what came for the epoch before its table did.
	Early []mesh.Event
}

// New returns a joiner that has not begun.
func New(cfg Config) *Joiner {
	j := &Joiner{Config: cfg, Seat: cfg.Wants, Root: Root{network: cfg.Network, clock: cfg.Clock}}
	j.RelyOn(cfg.needs())
	j.Root.retry.Fire = j.Root.dial
	return j
}

// RelyOn notes a protocol level that later epochs must have too.
func (j *Joiner) RelyOn(level wire.Level) { j.Identity.Needs = max(j.Identity.Needs, level) }

// TakeNews returns the news, and reports whether there is any.
func (j *Joiner) TakeNews() (News, bool) {
	news := j.news
	news.RootUp = j.Root.cameUp
	j.news, j.Root.cameUp = News{}, false
	return news, news != News{}
}

// Member returns this rank as errors name it.
func (j *Joiner) Member() messages.Member {
	return messages.Member{Rank: j.Seat, Host: j.Identity.Host, PID: j.Identity.PID}
}

// Blame returns the Ranks of an error that is this rank's own.
func (j *Joiner) Blame() []int {
	if j.Seat == messages.AnyRank {
		return nil
	}
	return []int{j.Seat}
}

// Begin starts to join the next epoch, unless it is known that none can form. A
// timeout of 0 is the default.
func (j *Joiner) Begin(timeout time.Duration) {
	switch {
	case j.final == nil:
	case j.Root.up && errors.Is(j.final, messages.ErrPeerClosed) && !j.Finished():
		timeout = lastPoll // see OnPeerClosed
	default:
		j.fail(j.final)
		return
	}
	j.attempt = newAttempt(j, timeout)
	j.Root.seat, j.Root.port, j.Root.missingSince = j.Wants, j.Network.NewPort(), time.Time{}
	j.Root.dial()
}

// OnRootDown takes in the end of a link to the root, and reports whether that was
// the one in use.
func (j *Joiner) OnRootDown(link RootLink, down *mesh.Down) bool {
	if link != j.Root.link || down.Remote != 0 {
		return false
	}
	if j.Root.up {
		j.Log.Post(j.Log.Debug().Err(down.Err), "lost the root")
	}
	if j.attempt == nil {
		j.Root.onDown(down.Err, lastRetry/10) // most often the job is just ending
		return true
	}
	switch j.Root.onDown(down.Err, firstRetry); {
	case down.Reason == mesh.Rejected:
		j.fail(fault.New(messages.ErrRejected, nil, "rejected by the root at %s: %v", j.RootAddr, down.Err))
	case down.Reason == mesh.Local:
		j.fail(fault.New(messages.ErrNoRoot, j.Blame(), "%s cannot reach the root: %v", fault.Who(j.Member()), down.Err))
	case j.attempt.cause != nil:
		j.fail(j.attempt.err())
	default:
		j.attempt.setSpare(false)
	}
	return true
}

// OnRefusal takes in that the root forms no epoch with this rank, and returns why.
func (j *Joiner) OnRefusal(refusal *wire.Refusal) *messages.Error {
	err := fault.OfRefusal(refusal, j.Seats)
	switch refusal.GetKind() {
	case wire.Refusal_REJECTED:
		j.refusedBy(err)
		return err
	case wire.Refusal_ABORTED, wire.Refusal_EVICTED:
		j.final = err
	}
	j.noNextEpoch(err)
	return err
}

// OnFinished takes in that every rank's work is done.
func (j *Joiner) OnFinished() { j.noNextEpoch(fault.OfRefusal(fault.Finished(), j.Seats)) }

// OnPeerClosed takes in that a member has closed the world group. The root gets a
// moment to give its own reason, since the peer may have closed because the job was ended.
func (j *Joiner) OnPeerClosed(peer messages.Member) {
	j.OnPeerStranded(fault.NoNextEpoch(peer).GetCause())
}

// OnPeerStranded is OnPeerClosed for a member that could not rejoin itself. The blame
// stays with the rank that was the reason.
func (j *Joiner) OnPeerStranded(why *wire.Cause) {
	if j.final != nil {
		return
	}
	err := fault.OfRefusal(&wire.Refusal{Kind: wire.Refusal_CLOSED, Cause: why}, j.Seats)
	if j.attempt == nil || !j.Root.up {
		j.noNextEpoch(err)
		return
	}
	j.final = err
	j.Clock.After(&j.attempt.deadline, lastPoll)
}

func (j *Joiner) noNextEpoch(err *messages.Error) {
	if j.final == nil || errors.Is(err, messages.ErrFinished) {
		j.final = err
	}
	if j.attempt != nil {
		j.fail(err)
	}
}

// Finished reports whether every rank's work is known to be done.
func (j *Joiner) Finished() bool { return j.final != nil && errors.Is(j.final, messages.ErrFinished) }

// Evicted reports whether the seat is known to be another process's.
func (j *Joiner) Evicted() bool { return j.final != nil && errors.Is(j.final, messages.ErrEvicted) }

func (j *Joiner) fail(err *messages.Error) {
	if j.news.Failed == nil {
		j.news.Failed = err
	}
}

// Stop frees the seat of a rank that still waits, and leaves no timer set.
func (j *Joiner) Stop() {
	if a := j.attempt; a != nil {
		j.Tables.Release(a.epochID)
		a.freeSeat() // a shared endpoint stays connected, so the root would not notice
		a.end()
	}
	j.Clock.Stop(&j.Root.retry)
	j.Root.link, j.Root.up, j.Root.cameUp, j.news = nil, false, false, News{}
}
