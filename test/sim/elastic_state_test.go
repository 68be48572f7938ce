package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

// A mark is the step that a checkpoint is saved with: its epoch's number, and then the
// step within that. So a later one is greater. 0 stands for no checkpoint.
type mark uint64

func markOf(epoch uint64, step int) mark { return mark(epoch<<32 | uint64(step)) }
func (m mark) epoch() uint64             { return uint64(m >> 32) }
func (m mark) String() string {
	return fmt.Sprintf("the checkpoint of epoch %d, step %d", m.epoch(), uint32(m))
}

// part returns what one of so many ranks saves. Some are empty.
func (m mark) part(rank, size int) []byte {
	d := newDice(uint64(m), uint64(rank), uint64(size))
	data := make([]byte, pick(d, 0, d.scale(2<<10), d.scale(2<<10), d.scale(100<<10)))
	fillWithNoise(data, d.Uint64())
	return data
}

// keepState recovers at an epoch's first step, and saves at some of the others.
func (w *worker) keepState(ctx context.Context, g *muster.Group, step int) error {
	switch {
	case w.store == nil:
		return nil
	case step == 0:
		if err := w.restore(ctx, g); err != nil {
			return err
		}
		w.obey(afterRestore, g)
		return w.catchUp(ctx, g)
	case step > 2 && step%4 != 0:
		return nil
	}
	w.obey(beforeSave, g)
	m := markOf(g.Epoch(), step)
	w.progress = m
	part := m.part(g.Rank(), g.Size())
	defer clear(part) // Save has copied it
	err := w.call(fmt.Sprint("save ", m), func() error { return w.store.Save(ctx, g, uint64(m), part) })
	if err == nil {
		w.judge(func(l *ledger) { l.state.secure(w.epoch, m) })
	}
	return err
}

func (w *worker) restore(ctx context.Context, g *muster.Group) error {
	var parts, lo, hi int
	step, data, err := w.store.Restore(ctx, g, func(sizes []int) (int, int) {
		total := 0
		for _, size := range sizes {
			total += size
		}
		parts, lo, hi = len(sizes), total*g.Rank()/g.Size(), total*(g.Rank()+1)/g.Size()
		return lo, hi
	})
	m, none := mark(step), errors.Is(err, checkpoint.ErrNone)
	w.fleet.note(w.String(), "restores %v: %v", m, err)
	if err != nil && !none && !errors.Is(err, checkpoint.ErrGone) {
		return err
	}
	var whole []byte
	for rank := range parts {
		whole = append(whole, m.part(rank, parts)...)
	}
	w.judge(func(l *ledger) {
		if err == nil && (hi > len(whole) || !bytes.Equal(data, whole[lo:hi])) {
			l.violate("checkpoints", "%v: bytes %d to %d of %v are not those that were saved", w, lo, hi, m)
		}
		l.checkRestored(w, m, none)
	})
	return nil
}

// catchUp checks that all get the state that goes with one step, which is no earlier
// than any survivor's.
func (w *worker) catchUp(ctx context.Context, g *muster.Group) error {
	stateAt := func(m mark) []byte { return fmt.Appendf(nil, "%020d", uint64(m)) }
	before, step, state := w.progress, uint64(w.progress), stateAt(w.progress)
	err := checkpoint.CatchUp(ctx, g, &step, state)
	w.progress = mark(step)
	w.judge(func(l *ledger) {
		e := w.epoch
		switch {
		case !bytes.Equal(state, stateAt(w.progress)), err != nil && w.progress != before,
			err == nil && w.since < e.number && w.progress < before,
			err == nil && e.caughtUp != nil && *e.caughtUp != w.progress:
			l.violate("checkpoints", "%v catches up from %d to %d in %v, with state %s: %v", w, before, step, e, state, err)
		case err == nil:
			e.caughtUp = new(w.progress)
		}
	})
	return err
}

// stateFaults strike where a checkpoint is weakest, which faults at random times hardly do.
var stateFaults = []elasticFault{
	{"a lost machine", (*fleet).loseMachine},
	{"a crash in a Save", (*fleet).crashInSave},
	{"a crash in a Save", (*fleet).crashInSave},
	{"a lost machine after a Restore", (*fleet).loseMachineAfterRestore},
}

func (f *fleet) crashInSave(living []*worker) bool {
	w, writes := pick(f.dice, living...), 1+f.dice.IntN(12)
	w.orders[beforeSave] = func(*muster.Group) {
		f.locked(func() { w.strike(forever) })
		w.CrashAtWrite(writes)
	}
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+2*failureTimeout)
	return true
}

// loseMachineAfterRestore leaves only the copies that a Restore has mended.
func (f *fleet) loseMachineAfterRestore(living []*worker) bool {
	pick(f.dice, living...).kill()
	pick(f.dice, living...).orders[afterRestore] = func(*muster.Group) {
		f.locked(func() {
			if living := f.living(); len(living) > 0 {
				f.loseMachine(living)
			}
		})
	}
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+3*failureTimeout)
	return true
}

// savedState is what the job's checkpoints have promised.
type savedState struct {
	// safe is the latest that a Save or Restore has returned, which was in safeIn.
	safe   mark
	safeIn *epochRecord
	// blank is set if that was a Restore which found nothing, and so passed nothing over.
	blank bool
}

func (s *savedState) secure(e *epochRecord, m mark) {
	if s.safeIn == nil || e.number > s.safeIn.number || e == s.safeIn && m > s.safe {
		s.safe, s.safeIn, s.blank = m, e, false
	}
}

// checkRestored takes the result of a Restore: a mark, or else 0 with ErrNone or ErrGone.
func (l *ledger) checkRestored(w *worker, m mark, none bool) {
	e, s := w.epoch, &l.state
	if e.restored != nil {
		if *e.restored != m {
			l.violate("checkpoints", "%v restores %v in %v, and another rank %v", w, m, e, *e.restored)
		}
		return
	}
	e.restored = &m
	defer func() { s.blank = s.blank || none && s.safeIn == e }()
	if l.beganAgain || s.safeIn == nil || s.safeIn.number >= e.number || s.safeIn.run != e.run {
		s.secure(e, m)
		return // the epochs' numbers say nothing of their order
	}
	survivors := l.survivors(s.safeIn, e)
	switch {
	case m < s.safe && l.outlives(s.safeIn, survivors):
		l.violate("checkpoints", "%v was safe in %v, of which %v survive, but %v restores %v", s.safe, s.safeIn, survivors, e, m)
	case none && s.safe != 0 && len(survivors) > 0:
		l.violate("checkpoints", "%v gets ErrNone, though %v know of %v", e, survivors, s.safe)
	case !s.blank && m > s.safe && m.epoch() < s.safeIn.number && len(survivors) > 0:
		l.violate("checkpoints", "%v restores %v, which %v has passed over", e, m, s.safeIn)
	case m != 0:
		l.total.count("checkpoints restored")
	case !none:
		l.total.count("checkpoints lost to too many failures")
	}
	s.secure(e, m)
}

// survivors returns the members of an epoch that have been in each one up to a later.
func (l *ledger) survivors(from, to *epochRecord) []*worker {
	return slices.DeleteFunc(slices.Clone(from.workers), func(w *worker) bool {
		rank := slices.Index(to.workers, w)
		return rank < 0 || to.members[rank].Since > from.number
	})
}

// outlives reports whether an epoch has lost fewer ranks, or fewer hosts, than there are copies.
func (l *ledger) outlives(e *epochRecord, survivors []*worker) bool {
	hosts, failedHosts := map[*machine]bool{}, map[*machine]bool{}
	for _, w := range e.workers {
		if hosts[w.machine] = true; !slices.Contains(survivors, w) {
			failedHosts[w.machine] = true
		}
	}
	failed := len(e.workers) - len(survivors)
	return failed < min(l.copies, len(e.workers)) || len(failedHosts) < l.copies && len(hosts) >= l.copies
}
