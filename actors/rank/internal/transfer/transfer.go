// Package transfer moves data between ranks, and keeps a receiver's memory within
// its budget without ever making a socket's reader wait.
//
// A sender with enough credit sends eagerly: the body goes with its envelope. One
// without goes by rendezvous: it sends only the envelope, and the receiver pulls the
// body when a receive matches it or the budget for unexpected messages has room.
//
// The owner of a transfer hears of its end only from FollowUp, never from within a
// call of its own.
package transfer

import (
	"iter"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
)

// streamKey names a body that does not travel inside its envelope's frame.
type streamKey struct {
	link   peers.Link
	stream uint64
}

// A body that was paused goes again as another stream, so that what is left of the
// earlier one cannot be taken for it. The attempt fills the stream's upper bits.
const attemptShift = 48

func (k streamKey) attempt(n uint16) uint64 { return k.stream | uint64(n)<<attemptShift }

func keyOfBody(link peers.Link, stream uint64) streamKey {
	return streamKey{link, stream & (1<<attemptShift - 1)}
}

func handover(key streamKey, step wire.Handover_Step) *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_Handover{Handover: &wire.Handover{Stream: key.stream, Step: step}}}
}

// underWay indexes unfinished transfers by stream and by group. Its zero value is empty.
type underWay[T any] struct {
	byStream map[streamKey]*T
	byGroup  map[*groups.Group]map[*T]uint64 // with their numbers
	added    uint64
}

func (u *underWay[T]) add(key streamKey, g *groups.Group, transfer *T) {
	if u.byStream == nil {
		u.byStream, u.byGroup = map[streamKey]*T{}, map[*groups.Group]map[*T]uint64{}
	}
	if u.byGroup[g] == nil {
		u.byGroup[g] = map[*T]uint64{}
	}
	u.added++
	u.byStream[key], u.byGroup[g][transfer] = transfer, u.added
}

// of yields a group's transfers, oldest first.
func (u *underWay[T]) of(g *groups.Group) iter.Seq2[*T, uint64] {
	numbers := u.byGroup[g]
	return ordered.By(numbers, func(transfer *T) uint64 { return numbers[transfer] })
}

func (u *underWay[T]) remove(key streamKey, g *groups.Group, transfer *T) {
	delete(u.byStream, key)
	delete(u.byGroup[g], transfer)
}

// perPeer returns a peer's element of a slice, which it lengthens if need be.
func perPeer[T any](all *[]T, p *peers.Peer) *T {
	if p.Index >= len(*all) {
		*all = append(*all, make([]T, p.Index+1-len(*all))...)
	}
	return &(*all)[p.Index]
}
