package joining

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// The root sends a large table to a few ranks only. Those contact their neighbours,
// who ask for it in return, and so on. If that stalls for fetchTimeout, a rank asks
// the root.
const fetchTimeout = time.Second

// WantTable returns the frame that asks for the table.
func WantTable() *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_WantTable{WantTable: &wire.WantTable{}}}
}

// OnEarlyFrame takes in a frame of an epoch that this rank has no table for, and
// reports whether to ask its sender for that. The rank's port is new for each
// attempt, so any such frame shows that it is a member.
func (j *Joiner) OnEarlyFrame(f *mesh.Frame) (ask bool) {
	a, id := j.attempt, f.Header.GetEpochId()
	if id == 0 {
		return false
	}
	if a.epochID != id {
		j.Tables.Release(a.epochID)
		a.epochID = id
		if j.Clock.After(&a.fetchTimer, a.forSize(fetchTimeout)); a.cause != nil {
			j.Clock.After(&a.fetchTimer, 0) // it has given up too late, and has no time for neighbours
		}
	}
	formed := f.Header.GetTable()
	fromMember := formed == nil && f.Header.GetFormed() == nil
	if fromMember {
		a.early = append(a.early, f)
	}
	t, ask := j.Tables.use(id, fromMember, j.Clock.Now())
	if t == nil && formed != nil {
		decoded, err := table.Decode(f.Payload, formed.GetEpoch(), j.Seats, j.RootAddr)
		if err != nil {
			j.fail(fault.New(messages.ErrRejected, nil, "cannot read the table of ranks: %v", err))
			return false
		}
		t = j.Tables.share(id, decoded)
	}
	a.adopt(t)
	return ask
}

// OfferTable answers a root that asks for the table of the rank's last epoch.
func (j *Joiner) OfferTable(epochID uint64, t *table.Table) {
	j.Root.Send(&wire.Frame{EpochId: epochID, Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: t.Epoch}}}, t.Encoded)
}

// OnEarlyDown keeps the failure of a link in its place among the early frames.
func (j *Joiner) OnEarlyDown(down *mesh.Down) {
	if a := j.attempt; len(a.early) > 0 {
		a.early = append(a.early, down)
	}
}

// OnTableShared takes in that another rank has put an epoch's table in the cache.
func (j *Joiner) OnTableShared(epochID uint64) {
	if a := j.attempt; a != nil && a.epochID == epochID {
		t, _ := j.Tables.use(epochID, false, j.Clock.Now())
		a.adopt(t)
	}
}

func (a *attempt) fetchFromRoot() {
	j := a.joiner
	j.Clock.After(&a.fetchTimer, a.forSize(fetchTimeout))
	t, ask := j.Tables.use(a.epochID, j.Root.up, j.Clock.Now())
	if a.adopt(t); ask {
		frame := WantTable()
		frame.EpochId = a.epochID
		j.Root.Send(frame, nil)
	}
}

// forgetEpoch drops what has come of an epoch that the rank will not enter.
func (a *attempt) forgetEpoch() {
	a.joiner.Tables.Release(a.epochID)
	a.joiner.Clock.Stop(&a.fetchTimer)
	a.epochID, a.early = 0, nil
}

// adopt ends the attempt, unless the table is nil.
func (a *attempt) adopt(t *table.Table) {
	if t == nil {
		return
	}
	j := a.joiner
	if j.last.elastic = t.Elastic(); j.last.elastic && a.strayed { // it learns only now that it had to
		a.changePort()
		j.Root.cameUp = j.Root.up
		return
	}
	seat, held := j.Wants, true
	if seat == messages.AnyRank {
		seat, held = t.SeatAt(j.last.endpoint, j.Root.port)
	}
	number, listed := t.Number(seat)
	if !held || !listed {
		j.fail(fault.New(messages.ErrRejected, nil, "the table of epoch %d does not have this rank", t.Epoch))
		return
	}
	j.Seat, j.Root.seat, j.final, j.last.heardOf = seat, seat, nil, nil
	j.Identity.Since, j.Identity.Last, j.last.id, j.last.members = t.Members[number].Since, t.Epoch, a.epochID, t.Held
	if j.last.elastic && (t.Epoch > 1 || number == 0) { // one is enough where nobody is carried over
		j.Root.Send(&wire.Frame{EpochId: a.epochID, Body: &wire.Frame_Adopted{Adopted: &wire.Adopted{}}}, nil)
	}
	j.news.Formed = &Epoch{ID: a.epochID, Table: t, Early: a.early}
	a.end()
}
