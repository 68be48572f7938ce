// Package ledger is the bookkeeping of a pool: which starts are alive, which seats they
// hold, how many more are wanted, and what each exit means. It has no clock.
package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// Config is the shape of a pool.
type Config struct {
	Size, Spares, Target int
	// Supplied pools fill the slots that are opened, and not Target plus Spares of their own.
	Supplied bool
}

// Start is one living member.
type Start struct {
	Number uint64
	Slot   int
	// Seat is the one that it last held, in Epoch. Both are AnyRank and 0 until it has had one.
	Seat  int
	Epoch uint64

	leaving  bool // its departure is planned
	released bool // and has been granted
}

// Ledger is the state of one pool.
type Ledger struct {
	cfg      Config
	starts   map[uint64]*Start
	bySlot   map[int]*Start
	open     map[int]bool // the slots of a supplied pool
	resting  map[int]bool // the slots that back off
	forgone  int          // starts that have ended, and are not to be replaced
	complete bool         // no start is alive that the ledger lacks
	planned  bool         // Plan has returned all that the root needs to know
	// seats are those that Seat has last returned. Nil stands for all.
	seats []int

	epoch
}

// epoch is what is known of the last one.
type epoch struct {
	number  uint64
	known   bool  // the root has said who is in it
	members int   // that are alive
	done    []int // the seats whose member has exited with nil
	broken  bool  // a member has ended otherwise
}

// New returns the ledger of a pool with no start yet.
func New(cfg Config) *Ledger {
	return &Ledger{
		cfg: cfg, complete: !cfg.Supplied,
		starts: map[uint64]*Start{}, bySlot: map[int]*Start{}, open: map[int]bool{}, resting: map[int]bool{},
	}
}

// Add records a start in a free slot.
func (l *Ledger) Add(number uint64, slot int) *Start {
	s := &Start{Number: number, Slot: slot, Seat: messages.AnyRank}
	l.starts[number], l.bySlot[slot], l.planned = s, s, false
	return s
}

// Adopt records the seat that a start has held under an earlier supervisor.
func (l *Ledger) Adopt(s *Start, seat int, number uint64) {
	if number == 0 {
		return
	}
	if s.Seat, s.Epoch = seat, number; number > l.number {
		l.epoch, l.seats = epoch{number: number}, []int{} // which differ from any
	}
	if l.Holds(s) {
		l.members++
	}
}

// Find returns a living start, or nil.
func (l *Ledger) Find(number uint64) *Start { return l.starts[number] }

// Holds reports whether a start has a seat in the last epoch.
func (l *Ledger) Holds(s *Start) bool { return s.Epoch != 0 && s.Epoch == l.number }

// Seat takes in an epoch. It returns the starts that have taken or lost a seat, by slot,
// and the epoch's seats if they differ from those before.
func (l *Ledger) Seat(m rootctl.Seated) (moved []*Start, resized []int) {
	before := l.epoch
	if m.Epoch != l.number { // or else a restarted root has found the group again
		l.epoch = epoch{number: m.Epoch}
	}
	l.known, l.members = true, 0
	seated := make(map[*Start]bool, len(m.Members))
	for _, holder := range m.Members {
		resized = append(resized, holder.Rank)
		s := l.starts[holder.Start]
		if s == nil {
			l.broken = l.broken || m.Epoch != before.number // it has ended as the epoch formed
			continue
		}
		if s.Epoch == 0 || s.Epoch != before.number || s.Seat != holder.Rank {
			moved = append(moved, s)
		}
		s.Seat, s.Epoch, seated[s] = holder.Rank, m.Epoch, true
		l.members++
	}
	for _, s := range l.starts {
		switch {
		case seated[s] || s.Epoch == 0:
		case s.Epoch == m.Epoch: // adopted, and out of touch with this root
			l.members++
		case s.Epoch == before.number:
			moved = append(moved, s)
		}
	}
	slices.SortFunc(moved, func(a, b *Start) int { return cmp.Compare(a.Slot, b.Slot) })
	if m.Epoch == before.number || l.seats == nil && len(resized) == l.cfg.Size || slices.Equal(l.seats, resized) {
		return moved, nil
	}
	l.seats = slices.Clone(resized)
	return moved, resized
}

// Resize sets the target. It asks for that many afresh, whoever was not replaced before.
func (l *Ledger) Resize(target int) { l.cfg.Target, l.forgone, l.planned = target, 0, false }

// Open has a supplied pool keep a start in a slot.
func (l *Ledger) Open(slot int) { l.open[slot] = true }

// Close undoes Open, and plans the departure of the slot's start.
func (l *Ledger) Close(slot int) {
	delete(l.open, slot)
	if s := l.bySlot[slot]; s != nil {
		s.leaving, l.planned = true, false
	}
}

// Complete records that no start is alive but those that were added.
func (l *Ledger) Complete() { l.complete, l.planned = true, false }

// Release records that a start is no longer needed, so that its exit is no failure.
func (l *Ledger) Release(s *Start) { s.leaving, s.released, l.planned = true, true, false }

// Rest keeps a slot empty until it is called again with false.
func (l *Ledger) Rest(slot int, resting bool) {
	if delete(l.resting, slot); resting {
		l.resting[slot] = true
	}
}

// Forgo records that the start which has ended in a slot is not to be replaced.
func (l *Ledger) Forgo(slot int) {
	delete(l.open, slot)
	l.forgone++
}

// Balance returns the slots in which to start members now. If too many wait for a seat,
// it plans the departure of those in the highest slots.
func (l *Ledger) Balance() (vacant []int) {
	free := func(slot int) bool { return l.bySlot[slot] == nil && !l.resting[slot] }
	if l.cfg.Supplied {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(l.open)), func(slot int) bool { return !free(slot) })
	}
	wanted, seated := l.cfg.Target+l.cfg.Spares-l.forgone, 0
	var waiting []int
	for _, s := range l.starts {
		switch {
		case s.leaving:
		case l.Holds(s):
			seated++
		default:
			waiting = append(waiting, s.Slot)
		}
	}
	// Members beyond the target are about to leave, and so stand for no spare.
	missing := wanted - min(seated, l.cfg.Target) - len(waiting)
	if missing < 0 {
		slices.Sort(waiting)
		for _, slot := range waiting[max(len(waiting)+missing, 0):] {
			l.Close(slot)
		}
	}
	for slot := 0; slot < l.cfg.Size+l.cfg.Spares && len(vacant) < missing-len(l.resting); slot++ {
		if free(slot) {
			vacant = append(vacant, slot)
		}
	}
	return vacant
}

// Plan returns what the root has to be told, and whether that has changed since the last call.
func (l *Ledger) Plan() (plan rootctl.Plan, changed bool) {
	if l.planned {
		return plan, false
	}
	l.planned = true
	plan = rootctl.Plan{Target: l.cfg.Target, Complete: l.complete, Living: slices.Sorted(maps.Keys(l.starts))}
	for _, number := range plan.Living {
		if l.starts[number].leaving {
			plan.Leaving = append(plan.Leaving, number)
		}
	}
	return plan, true
}

// Replan has Plan return the plan again, though the ledger has not changed.
func (l *Ledger) Replan() { l.planned = false }

// Left returns how many members the next epoch can count on, with those yet to be started.
func (l *Ledger) Left() (n int) {
	for _, s := range l.starts {
		if !s.released && (l.Holds(s) || !s.leaving) {
			n++
		}
	}
	if !l.cfg.Supplied {
		return max(n, l.cfg.Target+l.cfg.Spares-l.forgone)
	}
	for slot := range l.open {
		if l.bySlot[slot] == nil {
			n++
		}
	}
	return n
}

// Epoch returns the last one that is known to have formed.
func (l *Ledger) Epoch() uint64 { return l.number }
