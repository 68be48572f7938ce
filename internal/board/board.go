package board

import (
	"math/rand/v2"
	"os"
	"slices"

	"github.com/muster/muster/internal/shm"
)

// Offer is how the other ranks find a board.
type Offer struct {
	ID      uint64
	PID, FD int
}

// Config describes one rank's place at a board.
type Config struct {
	Rank, Size int
	// Entered counts the collectives that the rank has begun so far, all by sockets.
	Entered uint64
	// Wake is called, on a goroutine of the board's, when the rank's bell rings.
	Wake func()
}

// Board is one rank's view of the memory. It is safe for concurrent use, but for Close
// and its Rounds.
type Board struct {
	Rounds
	mapping []byte
	offered int // the descriptor, or -1
}

// Create makes a board, with its caller attached.
func Create(cfg Config) (*Board, Offer, error) {
	id := rand.Uint64()
	mapping, fd, err := shm.Create(id, sizeFor(cfg.Size))
	if err != nil {
		return nil, Offer{}, err
	}
	b := &Board{mapping: mapping, offered: fd}
	if err := b.attach(id, cfg); err != nil {
		return nil, Offer{}, err
	}
	return b, Offer{id, os.Getpid(), fd}, nil
}

// Attach joins the board that another rank has created.
func Attach(offer Offer, cfg Config) (*Board, error) {
	mapping, err := shm.Open(offer.PID, offer.FD, offer.ID, sizeFor(cfg.Size), true)
	if err != nil {
		return nil, err
	}
	b := &Board{mapping: mapping, offered: -1}
	if err := b.attach(offer.ID, cfg); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Board) attach(id uint64, cfg Config) (err error) {
	b.memory, b.me = divide(b.mapping, cfg.Size), cfg.Rank
	if b.bell, err = openBell(id, cfg.Rank, cfg.Wake); err != nil {
		b.Close()
		return err
	}
	b.Takes(cfg.Entered) // it cannot open without this rank
	b.attached.Add(1)
	return nil
}

// Close frees this rank's view. Nothing may be under way.
func (b *Board) Close() {
	if b.withdrawOffer(); b.bell != nil {
		b.bell.close()
	}
	shm.Unmap(b.mapping)
	*b = Board{}
}

func (b *Board) withdrawOffer() {
	if b.offered >= 0 {
		shm.Close(b.offered)
		b.offered = -1
	}
}

// Ranks attach at different times, and must all change from sockets to the board at the
// same collective. The word that settles it holds the highest number that any rank has
// begun by sockets, and one of these once that is final.
const (
	opened    = 1 << 63
	abandoned = 1 << 62
)

// Takes reports whether the collective with that number runs on the board. All ranks
// get the same answer, and once it is yes, so it is for all later ones.
func (b *Board) Takes(number uint64) bool {
	for {
		switch word := b.opening.Load(); {
		case word&(opened|abandoned) != 0:
			b.withdrawOffer()
			return word&opened != 0 && number > word&^opened
		case b.complete():
			b.opening.CompareAndSwap(word, word|opened)
		case number <= word || b.opening.CompareAndSwap(word, number):
			return false
		}
	}
}

func (b *Board) complete() bool { return int(b.attached.Load()) == len(b.desks) }

// Settle stops waiting for ranks to attach, and reports whether all have. If not, the
// board takes nothing, on any rank.
func (b *Board) Settle() bool {
	for {
		switch word := b.opening.Load(); {
		case word&(opened|abandoned) != 0:
			b.withdrawOffer()
			return word&opened != 0
		case b.complete():
			b.opening.CompareAndSwap(word, word|opened)
		default:
			b.opening.CompareAndSwap(word, word|abandoned)
		}
	}
}

// NoteEntered tells the others of a collective that this rank may not get to post soon.
func (b *Board) NoteEntered(number uint64) { b.desks[b.me].entered.Store(number) }

// Behind returns the ranks that have not posted a round.
func (b *Board) Behind(round uint64) (ranks []int) {
	for rank := range b.desks {
		if !b.posted(rank, round) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// Absent returns the ranks that have not entered a collective, whose first round is given.
func (b *Board) Absent(number, round uint64) []int {
	return slices.DeleteFunc(b.Behind(round), func(rank int) bool { return b.desks[rank].entered.Load() >= number })
}

// Stop says that nobody should wait for a further post of this rank, because a rank has
// closed or finished its work. That may be this one.
func (b *Board) Stop(because int) {
	b.desks[b.me].stoppedBy.Store(uint64(because) + 1)
	b.stopped.Store(true)
	b.ring(&b.desks[b.me].sleepers)
	b.ring(&b.untilAll[0])
	b.ring(&b.untilAll[1])
}

// AnyStopped reports whether some rank has called Stop.
func (b *Board) AnyStopped() bool { return b.stopped.Load() }

// StoppedBy returns the rank whose closing keeps another from posting a round, if any does.
func (b *Board) StoppedBy(rank int, round uint64) (because int, stopped bool) {
	by := b.desks[rank].stoppedBy.Load() // first, since a rank's last post comes before it
	return int(by) - 1, by > 0 && by <= uint64(len(b.desks)) && !b.posted(rank, round)
}
