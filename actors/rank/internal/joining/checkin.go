package joining

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Claim is what a rank asks of the root.
type Claim struct {
	// Wants is one of Seats, or AnyRank.
	Wants, Seats, MinSize int

	VacancyTimeout, StuckTimeout, FailureTimeout time.Duration
}

// elastic reports whether an epoch may form without a claim by number on each seat.
func (c Claim) elastic() bool { return c.Wants == messages.AnyRank || c.MinSize < c.Seats }

// needs returns the protocol level that the settings need, of the root and of all members.
func (c Claim) needs() wire.Level {
	if c.elastic() || c.StuckTimeout > 0 {
		return 2
	}
	return 0
}

// lastEpoch is what a root needs to know in order to carry an elastic job on.
type lastEpoch struct {
	id       uint64
	members  ranges.Set
	endpoint uint64 // the rank's own
	root     uint64 // where the rank has last checked in
	moves    uint32 // from one root to another
	heardOf  *wire.Lineage
	// elastic is set if that epoch's table says so. Spares alone make a job elastic, which a
	// rank with a number cannot tell from its own settings.
	elastic bool
}

// maxFormerPorts bounds those that a check-in lists.
const maxFormerPorts = 16

// CheckIn tells the root all that it needs to know, since it may be a new one. The
// id is that of the epoch which the rank is in, or 0.
func (j *Joiner) CheckIn(epochID uint64) {
	if err := j.NeedRootLevel(j.needs(), "MinSize, AnyRank or StuckTimeout"); err != nil {
		j.refusedBy(err)
		return
	}
	address, err := j.Network.Listen()
	if err != nil && j.attempt != nil {
		j.fail(fault.New(err, j.Blame(), "cannot listen: %v", err))
		return
	}
	id := &j.Identity
	j.last.endpoint = address.Endpoint
	in := &wire.CheckIn{
		Size: uint32(j.Seats), Incarnation: id.Incarnation, Since: id.Since, Epoch: id.Last, NeedsLevel: uint32(id.Needs),
		Start: j.Start.Number(), Finished: j.Start.Finished(), StuckTimeoutNs: int64(j.StuckTimeout), FailureTimeoutNs: int64(j.FailureTimeout),
		Place: &wire.Place{
			Endpoint: address.Endpoint, Addr: fault.Text(address.HostPort), BesideRoot: address.BesideRoot,
			Host: id.Host, Pid: int64(id.PID), Level: uint32(wire.OwnLevel),
		},
	}
	j.noteRoot()
	if a := j.attempt; a != nil {
		in.FormerPorts, in.HeardOf = a.formerPorts, j.last.heardOf
	}
	if in.LastEpochId, in.Moves = j.last.id, j.last.moves; j.elastic() || j.last.elastic {
		in.MinSize, in.AnySeat, in.Members = uint32(j.MinSize), j.Wants == messages.AnyRank, j.last.members
		in.VacancyTimeoutNs = int64(j.VacancyTimeout)
	}
	j.Root.sendAs(j.Seat, &wire.Frame{EpochId: epochID, Body: &wire.Frame_CheckIn{CheckIn: in}}, nil)
}

// noteRoot counts a move to another root. A rank that has claimed a seat there must
// never enter an epoch of the root before, or both could carry the job on. So it gives
// up the port that the earlier one may have put in an epoch.
func (j *Joiner) noteRoot() {
	root := j.Root.link.Remote()
	if j.last.root != 0 && j.last.root != root {
		j.last.moves++
	}
	if a := j.attempt; a != nil {
		if a.root != 0 && a.root != root {
			a.strayed, a.confirmed = a.strayed || a.confirmed || j.SharesEndpoint, false
		}
		if a.root = root; a.strayed && (j.elastic() || j.last.elastic) {
			a.changePort()
		}
	}
	j.last.root = root
}

// Confirm answers a root's ping. One that has a round comes before any epoch forms.
func (j *Joiner) Confirm(round uint64) {
	if j.attempt != nil && round != 0 {
		j.attempt.confirmed = true
	}
	j.Root.Send(&wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: round}}}, nil)
}

func (a *attempt) changePort() {
	j := a.joiner
	a.forgetEpoch()
	a.formerPorts = append(a.formerPorts[:min(len(a.formerPorts), maxFormerPorts-1)], j.Root.port)
	j.Network.DropPort()
	j.Root.port, a.strayed = j.Network.NewPort(), false
}

// NeedRootLevel returns an error if the root is known to be below a protocol level.
func (j *Joiner) NeedRootLevel(level wire.Level, what string) *messages.Error {
	if j.Root.up && j.Root.link.Level() < level {
		return fault.New(messages.ErrRejected, nil, "the root at %s runs an older release of muster: it has protocol level %d, and %s needs %d",
			j.RootAddr, j.Root.link.Level(), what, level)
	}
	return nil
}

// refusedBy is for a root that will not have this rank. One that is in an epoch goes on
// without it: some other job may have taken its address over.
func (j *Joiner) refusedBy(err *messages.Error) {
	if j.attempt != nil {
		j.noNextEpoch(err)
	} else {
		j.Log.Post(j.Log.Warn().Err(err), "the root does not take this rank back")
	}
}
