package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster"
)

// Save makes a checkpoint of every rank's part, and copies this rank's. Parts may have
// any lengths, even above MaxMessage. All ranks give the same step, which is only a
// label: it may repeat or fall, and the latest Save is what counts.
//
// Once Save has returned nil on any rank, Restore gives this checkpoint or a later one
// after the loss of fewer than Copies ranks, or hosts if the group has that many. A Save
// that fails leaves the one before it whole.
//
// With a Dir, the checkpoint is then written in the background, unless some rank is still
// writing an earlier one. A write that has failed fails the next Save, on every rank.
func (s *Store) Save(ctx context.Context, g *muster.Group, step uint64, part []byte) error {
	return s.collective(g, "save", func() error {
		writeErr := s.disk.failure()
		opened, err := s.open(ctx, g, fmt.Sprint("Save of step ", step), writeErr)
		if err != nil {
			if errors.Is(err, writeErr) {
				s.disk.err = nil // it is reported once
			}
			return err
		}
		if opened.unsettled {
			// No Restore has followed a failure. Decide what is left, rather than hold a third.
			_, _, err := s.restore(ctx, opened, func([]int) (lo, hi int) { return 0, 0 })
			if err != nil && !errors.Is(err, ErrNone) && !errors.Is(err, ErrGone) {
				return err
			}
			opened.writing = true // what is left may be on its way to the disk
		}
		return s.save(ctx, opened, step, part)
	})
}

func (s *Store) save(ctx context.Context, opened opening, step uint64, part []byte) error {
	c, m := s.channel, &s.memory
	me, size := c.group.Rank(), c.group.Size()
	m.highest++
	next := &share{label{name{m.highest, opened.random}, step, size}, map[int][]byte{}}
	m.abandoned = next.Name // every rank notes this before any gets past the next collective
	lengths, err := c.lengths(ctx, len(part))
	if err != nil {
		return err
	}

	t := newTransfer()
	for _, holder := range s.placement.ring(me)[1:] {
		t.send(holder, part)
	}
	for _, owner := range s.owners {
		next.parts[owner] = m.buffer(int(lengths[owner]))
		t.receive(owner, next.parts[owner])
	}
	if err := c.move(ctx, t); err != nil {
		return err
	}

	m.abandoned = name{}
	m.hold(next, opened.random)
	if err = c.agree(ctx, nil); err == nil {
		m.settle(next, &s.disk)
	}
	// Copied last, this rank's own part reuses the memory of the checkpoint before. It is
	// needed after an error too, since other ranks may have had none.
	next.parts[me] = m.buffer(len(part))
	copy(next.parts[me], part)
	m.trim(len(next.parts))
	if err == nil {
		s.disk.queue(next, []int{me}, m.gaps)
		if !opened.writing { // all ranks skip the same ones, or none might ever be whole
			s.disk.start()
		}
	}
	return err
}
