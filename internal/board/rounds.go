package board

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/muster/muster/internal/pool"
)

// Rounds is one rank's way through the rounds. No method blocks: one that reports false
// is called again later, after polling or [Rounds.Sleep].
type Rounds struct {
	memory
	bell *bell
	me   int

	round   uint64 // the last that this rank has posted
	label   Label  // of that
	horizon uint64 // every rank has posted this one
	// The wait under way is for the ranks from next up to end to post awaited.
	awaited   uint64
	next, end int
	forAll    bool
	allLook   bool // it is in HasAll, as every rank that posts will be
	conflict  *Conflict
}

// Conflict is a slot that disagrees with this rank's.
type Conflict struct {
	Rank         int
	Theirs, Mine Label
}

// The race detector cannot see the order that shared memory gives to ranks in one
// process. In its builds, they also touch this.
var raceOrder atomic.Uint64

// Round returns the last round that this rank has posted.
func (r *Rounds) Round() uint64 { return r.round }

// Large returns the size of the largest area.
func (r *Rounds) Large() int { return r.areas.size }

// Area returns the memory of a round. All ranks must ask for the same size.
func (r *Rounds) Area(round uint64, size int) []byte { return r.areas.of(round, size) }

// Notice is Area for the memory that a Claim gives to one rank.
func (r *Rounds) Notice(round uint64, size int) []byte { return r.notices.of(round, size) }

// Claim is Room for the next round's notice. If another rank has claimed that, a Conflict
// shows once it has posted.
func (r *Rounds) Claim(label Label, size int) bool {
	if !r.room(size, largeNotices) {
		return false
	}
	next := r.round + 1
	claim := &r.claims[next%depth]
	if old := claim.Load(); old/MaxRanks != next && claim.CompareAndSwap(old, next*MaxRanks+uint64(r.me)) {
		return true
	}
	other := int(claim.Load()%MaxRanks) % len(r.desks)
	if r.await(next, other, other+1); r.posted(other, next) && r.conflict == nil {
		r.conflict = &Conflict{other, r.slotsOf(next)[other].label, label}
	}
	return false
}

// InSlot returns the Inline bytes of a rank.
func (r *Rounds) InSlot(round uint64, rank int) []byte { return r.slotsOf(round)[rank].inline[:] }

// Length returns what a rank has given to Post in this round.
func (r *Rounds) Length(rank int) uint64 { return r.slotsOf(r.round)[rank].length }

// Room reports whether this rank may write its slot of the next round, and that round's
// area if it has the given size.
func (r *Rounds) Room(size int) bool { return r.room(size, largeAreas) }

func (r *Rounds) room(size int, large uint64) bool {
	next := r.round + 1
	switch {
	case size > Small && next >= r.horizon+large:
		return r.allHavePosted(next - large + 1)
	case next >= r.horizon+depth: // waiting for more than it must saves a look at every slot in every round
		return r.allHavePosted(next - depth/2)
	}
	return true
}

// Post begins the next round, for which there must be Room.
func (r *Rounds) Post(label Label, length int) {
	if pool.Scramble {
		raceOrder.Add(1)
	}
	r.round++
	slots := r.slotsOf(r.round)
	s := &slots[r.me]
	if len(slots) == 2 { // fetch the other slot while this one is being claimed
		slots[1-r.me].round.Load()
	}
	r.label, s.label, s.length = label, label, uint64(length)
	s.round.Store(r.round)
	r.ring(&r.desks[r.me].sleepers)
}

// HasAll reports whether every rank has posted this round, with this rank's label.
func (r *Rounds) HasAll() bool {
	if !r.allHavePosted(r.round) {
		r.allLook = true
		return false
	}
	r.ring(&r.untilAll[r.round%2])
	return true
}

// Has is HasAll for one rank.
func (r *Rounds) Has(rank int) bool {
	r.await(r.round, rank, rank+1)
	return r.arrived()
}

// Agrees is for a rank that does not wait for all. It reports false if a neighbour has
// posted another label. Of two neighbours the later sees the earlier, so no conflict is missed.
func (r *Rounds) Agrees() bool {
	for _, rank := range [...]int{r.me - 1, r.me + 1} {
		if rank >= 0 && rank < len(r.desks) && r.posted(rank, r.round) {
			r.check(rank)
		}
	}
	return r.conflict == nil
}

// Conflict returns the first that this rank has seen, or nil. After one, no wait ends.
func (r *Rounds) Conflict() *Conflict { return r.conflict }

func (r *Rounds) allHavePosted(round uint64) bool {
	if r.awaited != round || !r.forAll {
		r.await(round, 0, len(r.desks))
	}
	if !r.arrived() {
		return false
	}
	r.horizon = round
	return true
}

func (r *Rounds) await(round uint64, first, end int) {
	r.awaited, r.next, r.end, r.forAll, r.allLook = round, first, end, end-first == len(r.desks), false
}

func (r *Rounds) arrived() bool {
	slots := r.slotsOf(r.awaited)
	for ; r.next < r.end; r.next++ {
		if slots[r.next].round.Load() < r.awaited || r.awaited == r.round && !r.check(r.next) {
			return false
		}
	}
	if pool.Scramble {
		raceOrder.Add(1)
	}
	return r.conflict == nil
}

func (r *Rounds) posted(rank int, round uint64) bool {
	return r.slotsOf(round)[rank].round.Load() >= round
}

// check is for a rank that has posted this round.
func (r *Rounds) check(rank int) bool {
	if label := r.slotsOf(r.round)[rank].label; label != r.label && r.conflict == nil {
		r.conflict = &Conflict{rank, label, r.label}
	}
	return r.conflict == nil
}

// Awaited returns the ranks that the last wait still lacks, and the round that they
// have yet to post.
func (r *Rounds) Awaited() (ranks []int, round uint64) {
	for rank := r.next; rank < r.end; rank++ {
		if !r.posted(rank, r.awaited) {
			ranks = append(ranks, rank)
		}
	}
	return ranks, r.awaited
}

// Sleep has the bell rung when the last wait may be over. It reports false if it is
// over already, or if there is a Conflict.
func (r *Rounds) Sleep() bool {
	for rank := range r.desks {
		if r.round > 0 && r.posted(rank, r.round) && !r.check(rank) {
			return false
		}
	}
	// The last to post a round that all wait for finds it complete, and rings. In any
	// other wait nobody else looks, so the sleeper picks a rank.
	if r.allLook {
		r.untilAll[r.round%2].add(r.me)
		return !r.arrived()
	}
	ranks, round := r.Awaited()
	if len(ranks) == 0 {
		return false
	}
	rank := ranks[rand.IntN(len(ranks))] // whatever the order of arrival, that makes about log N wakings
	r.desks[rank].sleepers.add(r.me)
	return !r.posted(rank, round)
}

func (s *sleepers) add(rank int) { s[rank/64].Or(1 << (rank % 64)) }

// ring takes one sleeper at a time, so that those who have been woken can help.
func (r *Rounds) ring(s *sleepers) {
	for i := range (len(r.desks) + 63) / 64 {
		for word := s[i].Load(); word != 0; word = s[i].Load() {
			if s[i].CompareAndSwap(word, word&(word-1)) {
				r.bell.ring(64*i + bits.TrailingZeros64(word))
			}
		}
	}
}
