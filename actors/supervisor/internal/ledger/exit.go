package ledger

// Exit is what the end of a start means.
type Exit int

// The kinds of Exit.
const (
	// Done is an exit with nil.
	Done Exit = iota
	// Dismissed is that of a start which the gang no longer needed.
	Dismissed
	// Gone is that of a member whose machine has left, or was lost.
	Gone
	// Failed is a start's own failure.
	Failed
)

// Remove records the end of a start, which has failed or not by its own account.
func (l *Ledger) Remove(s *Start, failed bool) Exit {
	delete(l.starts, s.Number)
	delete(l.bySlot, s.Slot)
	l.planned = false
	exit := Done
	switch {
	case s.released, s.leaving && s.Epoch == 0:
		exit = Dismissed
	case failed && s.leaving:
		exit = Gone
	case failed:
		exit = Failed
	case !s.leaving:
		l.Forgo(s.Slot)
	}
	if l.Holds(s) {
		if l.members--; exit == Done {
			l.done = append(l.done, s.Seat)
		} else if exit != Dismissed {
			l.broken = true
		}
	}
	return exit
}

// Done returns the seats of the last epoch whose members have exited with nil.
func (l *Ledger) Done() []int { return l.done }

// Broken reports whether a member of the last epoch has ended in any other way.
func (l *Ledger) Broken() bool { return l.broken }

// Empty reports whether no start is alive, and no slot backs off.
func (l *Ledger) Empty() bool { return len(l.starts)+len(l.resting) == 0 }

// Over reports whether the gang is through: every member of the last epoch has ended,
// and some with their work done. It is a success if that was all of them.
func (l *Ledger) Over() (over, success bool) {
	if l.number == 0 { // members need not form a group
		over = !l.cfg.Supplied && len(l.starts) == 0 && l.Left() <= 0
		return over, over
	}
	over = l.members == 0 && len(l.done) > 0 && (l.complete || l.known)
	return over, over && !l.broken
}
