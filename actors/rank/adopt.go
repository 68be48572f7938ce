package rank

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// onEarlyFrame handles a frame of an epoch that this rank has no table for. Its
// port is new for each joining, so any such frame shows that it is a member.
func (r *rank) onEarlyFrame(f *mesh.Frame) {
	j, forming := r.joining, f.Header.GetEpochId()
	if forming == 0 {
		return
	}
	if j.forming != forming {
		tables.release(r, j.forming)
		j.forming, j.fetchAt = forming, time.Now().Add(r.forSize(fetchTimeout))
		if j.cause != nil { // it has given up too late, and has no time for neighbours
			j.fetchAt = time.Now()
		}
		r.wakeBy(j.fetchAt)
	}
	formed, isNews := f.Header.GetTable(), f.Header.GetFormed() != nil
	if formed == nil && !isNews {
		j.early = append(j.early, f)
	}
	t, fetch := tables.use(r, forming, formed == nil && !isNews)
	if t == nil && formed != nil {
		decoded, err := table.Decode(f.Payload, formed.GetEpoch(), r.cfg.Size, r.cfg.ID.Addr())
		if err != nil {
			r.failJoin(fault.New(messages.ErrRejected, nil, "cannot read the table of ranks: %v", err))
			return
		}
		t = tables.share(r, forming, decoded)
	}
	if t != nil {
		r.adopt(forming, t)
	} else if fetch {
		r.answerStranger(f, &wire.Frame{Body: &wire.Frame_WantTable{WantTable: &wire.WantTable{}}})
	}
}

func (r *rank) adoptShared(forming uint64) {
	if r.joining == nil || r.joining.forming != forming {
		return
	}
	if t, _ := tables.use(r, forming, false); t != nil {
		r.adopt(forming, t)
	}
}

func (r *rank) fetchTableFromRoot(now time.Time) {
	j := r.joining
	j.fetchAt = now.Add(r.forSize(fetchTimeout))
	r.wakeBy(j.fetchAt)
	if t, fetch := tables.use(r, j.forming, r.root.up); t != nil {
		r.adopt(j.forming, t)
	} else if fetch {
		r.toRoot(&wire.Frame{EpochId: j.forming, Body: &wire.Frame_WantTable{WantTable: &wire.WantTable{}}}, nil)
	}
}

// adopt begins an epoch.
func (r *rank) adopt(forming uint64, t *table.Table) {
	early := r.joining.early
	r.dropPrevious()
	r.spares = spares{} // they refer to the last epoch
	e := newEpoch(r, forming, t)
	r.joining, r.epoch, r.lastEpoch, r.lastWord = nil, e, t.Epoch, nil
	r.since = t.Members[r.cfg.Rank].Since
	r.log.Post(r.log.Info().Uint64("epoch", t.Epoch).Int("size", r.cfg.Size), "joined")

	world := e.view(messages.World)
	r.tellParent(messages.Ready{Rank: r.cfg.Rank, Epoch: t.Epoch})
	for _, q := range r.pending {
		if _, waits := q.task.(awaiting); waits {
			r.answer(q, messages.Reply{Group: world.describe()})
		}
	}
	for _, event := range early {
		switch m := event.(type) {
		case *mesh.Frame:
			r.onFrame(m)
		case *mesh.Down:
			r.onDown(m)
		}
	}
	e.mend(world.group)
}

func (r *rank) dropPrevious() {
	if e := r.previous; e != nil {
		e.port.Detach()
		tables.release(r, e.forming)
		r.previous = nil
	}
}
