package groups

import (
	"slices"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
)

// Lose takes in a loss that this rank has found.
func (s *Set) Lose(cause *wire.Cause) { s.spreadLoss(s.noteLoss(cause)) }

// noteLoss returns the peer that a cause has newly put out of reach, which may be
// this rank itself, or nil.
func (s *Set) noteLoss(cause *wire.Cause) *peers.Peer {
	if cause.GetKind() != wire.Cause_LOST {
		return nil
	}
	blamed := fault.Blamed(cause, s.Peers.Table.Seats)
	if len(blamed) == 2 { // a broken link, of which this rank may be one end
		blamed = slices.DeleteFunc(blamed, s.Peers.IsMe)
	}
	if len(blamed) != 1 || !s.Peers.Has(blamed[0]) || s.Peers.Get(blamed[0]).Loss != nil {
		return nil
	}
	p := s.Peers.Get(blamed[0])
	p.Loss = cause
	s.news.Push(News{What: PeerLost, Peer: p})
	return p
}

// spreadLoss poisons the groups in which a lost peer is a contact. Only contacts
// are sure to know whether it had closed the group; the others hear from them.
func (s *Set) spreadLoss(p *peers.Peer) {
	if p == nil {
		return
	}
	s.each(func(g *Group) {
		if g.Watches(p.Seat) && !g.HasClosed(p.Seat) {
			g.Poison(p.Loss)
		}
		g.note(watching | closing)
	})
}

// Abandon leaves the epoch without closing: every group is poisoned for the peers,
// and closed for the caller.
func (s *Set) Abandon(cause *wire.Cause) {
	s.farewell = cause
	s.PoisonAll(cause, ErrClosed())
	s.each(func(g *Group) {
		g.remove()
		g.announce(Closed)
	})
}

// RejoinCause is what peers that are still in the epoch are told when this rank
// rejoins. It keeps the blame where it belongs.
func (s *Set) RejoinCause() *wire.Cause {
	me := s.Peers.Me()
	if s.firstLoss == nil {
		return fault.Lost(me, "it left to rejoin")
	}
	if s.firstLoss.GetKind() == wire.Cause_RESIZING {
		return s.firstLoss
	}
	blamed := fault.Blamed(s.firstLoss, s.Peers.Table.Seats)
	return fault.Cause(wire.Cause_LOST, blamed, "%s; %s then left to rejoin", s.firstLoss.GetText(), fault.Who(me))
}

// AnswerLate tells a peer why this rank has abandoned the epoch. Key is that of the
// group that the peer has asked about, or 0.
func (s *Set) AnswerLate(p *peers.Peer, key uint64) {
	key = max(key, WorldKey)
	cause := s.former.get(key)
	if cause == nil {
		cause = s.farewell
	}
	s.sendPoison(p, key, cause)
}

// maxFormer bounds the closed splits whose poison is remembered. A peer that asks
// about an older one is told that it has been closed.
const maxFormer = 256

// formerPoisons has the poisons of the world and of the latest splits to be closed.
type formerPoisons struct {
	byKey  map[uint64]*wire.Cause
	splits []uint64 // oldest first
}

func (f *formerPoisons) get(key uint64) *wire.Cause { return f.byKey[key] }

func (f *formerPoisons) put(key uint64, cause *wire.Cause) {
	if f.byKey == nil {
		f.byKey = map[uint64]*wire.Cause{}
	}
	if f.byKey[key] = cause; key == WorldKey {
		return
	}
	if f.splits = append(f.splits, key); len(f.splits) > maxFormer {
		delete(f.byKey, f.splits[0])
		f.splits = f.splits[1:]
	}
}
