package checkpoint

import "slices"

// share is the parts of one checkpoint that a rank holds, by number.
type share struct {
	label
	parts map[int][]byte
}

// memory is what one rank holds and knows. A checkpoint leaves it only when all ranks
// hold the next, so between calls it has one, or two after a failure.
type memory struct {
	shares []*share
	free   [][]byte // the buffers of the checkpoint before, for the next
	lent   []*share // one for each such buffer that the disk still reads, and so is not yet free

	// highest is the highest sequence number that this rank has heard of.
	highest uint64
	// history is shared by Stores that have saved together. A group whose Stores are all
	// new starts another, whose numbers say nothing about those of a rank that was away.
	history uint32
	// unsettled is set from hold to settle. A call that fails in between leaves it set,
	// since other ranks may have seen that call succeed.
	unsettled bool
	// abandoned is a Save that failed before hold, and so has succeeded nowhere.
	abandoned name
	gaps      gaps // what has been passed over
	// loss says what is missing, from an ErrGone until the next checkpoint.
	loss string
}

// follow takes in what the group knows. What belongs to another history is forgotten.
func (m *memory) follow(history uint32, highest uint64) {
	if m.history != 0 && m.history != history {
		*m = memory{loss: "the job started over while the ranks that held it were away"}
	}
	m.history, m.highest = history, highest
}

func (m *memory) find(n name) *share {
	if i := slices.IndexFunc(m.shares, func(s *share) bool { return s.Name == n }); i >= 0 {
		return m.shares[i]
	}
	return nil
}

// hold adds a share, or puts it in place of one with the same name, before the ranks
// agree that all have theirs. If the group has no history yet, random starts one.
func (m *memory) hold(s *share, random uint64) {
	m.shares = append(slices.DeleteFunc(m.shares, func(old *share) bool { return old.Name == s.Name }), s)
	m.unsettled = true
	if m.history == 0 {
		m.history = uint32(random) | 1
	}
}

// settle drops every share but one, which may be nil. It keeps their buffers for reuse,
// but not before the disk has finished with them.
func (m *memory) settle(kept *share, d *disk) {
	dropped := slices.Concat(m.shares, m.lent)
	m.lent = nil
	for _, s := range dropped {
		for part, buf := range s.parts {
			switch {
			case s == kept:
			case d.reads(s.Name, part):
				m.lent = append(m.lent, &share{s.label, map[int][]byte{part: buf}})
			default:
				m.free = append(m.free, buf)
			}
		}
	}
	m.shares, m.unsettled, m.abandoned = nil, false, name{}
	if kept != nil {
		m.shares, m.loss = []*share{kept}, ""
	}
}

// trim drops the oldest free buffers, until no more are free or lent than are in use.
func (m *memory) trim(inUse int) {
	m.free = slices.Delete(m.free, 0, min(max(len(m.free)+len(m.lent)-inUse, 0), len(m.free)))
}

// buffer returns n bytes of any content. Fresh memory would cost more than the copy
// that fills it.
func (m *memory) buffer(n int) []byte {
	best := -1
	for i, buf := range m.free {
		if cap(buf) >= n && cap(buf)-n <= n/8 && (best < 0 || cap(buf) < cap(m.free[best])) {
			best = i
		}
	}
	if best < 0 {
		m.free = slices.Delete(m.free, 0, min(1, len(m.free))) // to make room
		return make([]byte, n)
	}
	buf := m.free[best]
	m.free = slices.Delete(m.free, best, best+1)
	return buf[:n]
}
