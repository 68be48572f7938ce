package collectives

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/loan"
	"github.com/muster/muster/internal/wire"
)

const (
	boardLevel wire.Level = 2
	// A view gets a board at its offerAt'th collective, so that one which is hardly used has none.
	offerAt = 4
	// maxBoards bounds those of one rank. Further views keep to the links.
	maxBoards = 16
	// attachTimeout is how long a board waits for a rank that may not be able to reach it.
	attachTimeout = 5 * time.Second
)

// sharing is the life of a view's board: offering it, attaching to it, lending it, and
// closing it. A view has one only if all its ranks are on one host. Its methods do
// nothing if it is nil.
type sharing struct {
	order     *order
	loan      *loan.Loan
	board     *board.Board // nil before the offer, and after the end
	tried     bool
	smallPart int // of its exchange, which a caller may have
	// open is set from the first collective that the board takes.
	open    bool
	settle  clock.Timer
	current boardRun
}

// share returns the view's sharing, or nil if it can have no board.
func (o *order) share() *sharing {
	v := o.view
	if size := len(v.Members); o.sharing == nil && size > 1 && size <= board.MaxRanks &&
		v.Layout.OneHost() && o.Peers.Table.Level >= boardLevel && v.Group.Healthy() {
		s := &sharing{order: o}
		s.loan = loan.New(loan.Config{Planner: o.newPlanner(), Pacers: &o.pacers, Tally: o.Requests.Tally, Group: v.Label(), Wake: o.wake})
		s.current.sharing, s.current.recheck.Fire, s.settle.Fire = s, o.noteReady, s.stopWaiting
		o.sharing = s
	}
	return o.sharing
}

// Loan returns what a blocking caller may run the view's collectives on, or nil.
func (c *Runner) Loan(v *groups.View) *loan.Loan {
	if s := c.order(v).share(); s != nil {
		return s.loan
	}
	return nil
}

// offerBoard is for a rank that is about to enter a collective.
func (o *order) offerBoard() {
	if v := o.view; v.Rank != 0 || o.entered+1 < offerAt || o.share() == nil || o.sharing.tried || len(o.boards) == maxBoards {
		return
	}
	// The link says whether the ranks really share a machine, and may use what it offers.
	if neighbour := o.Peers.Known(o.view.Seat(1)); neighbour != nil && neighbour.Link != nil && neighbour.Link.IsLocal() {
		b, offer, err := board.Create(o.sharing.config())
		o.sharing.adopt(b, offer, err)
	}
}

// OnBoard takes in the offer of a board.
func (c *Runner) OnBoard(g *groups.Group, local bool, offer *wire.Board) {
	v := g.View(offer.GetView())
	v.Learn(offer.GetMembers())
	if s := c.order(v).share(); s != nil && !s.tried && local && len(c.boards) < maxBoards {
		at := board.Offer{ID: offer.GetId(), PID: int(offer.GetPid()), FD: int(offer.GetFd())}
		b, err := board.Attach(at, s.config())
		s.adopt(b, at, err)
	}
}

func (s *sharing) config() board.Config {
	o := s.order
	return board.Config{Rank: o.view.Rank, Size: len(o.view.Members), Entered: o.entered, Wake: o.wake}
}

// adopt passes the offer down the tree, if this rank has attached.
func (s *sharing) adopt(b *board.Board, offer board.Offer, err error) {
	o, v := s.order, s.order.view
	if s.tried = true; err != nil {
		o.log.Post(o.log.Debug().Err(err).Str("group", v.Name()), "shared memory is out of reach, so collectives keep to sockets")
		return
	}
	s.board, o.boards = b, append(o.boards, s)
	s.loan.Use(b)
	s.smallPart = s.loan.Exchange.SmallPart()
	s.stopIfWorkDone()
	o.pacers.SetRanks(o.Peers.Table.Crowd)
	o.clock.After(&s.settle, attachTimeout)
	frame := &wire.Board{View: v.Key, Members: v.InGroup, Id: offer.ID, Pid: uint32(offer.PID), Fd: uint32(offer.FD)}
	_, children := v.Layout.Relatives(v.Rank)
	for _, seat := range v.Seats(children) {
		if to, _ := v.Group.Reach(seat); to != nil {
			o.Peers.Tell(to.Peer, v.Group.Key, &wire.Frame{Body: &wire.Frame_Board{Board: frame}})
		}
	}
}

func (s *sharing) stopWaiting() {
	if !s.board.Settle() {
		s.end()
	}
}

// takes reports whether the collective with that number is on the board, which the first
// such one opens.
func (s *sharing) takes(number uint64) bool {
	if s == nil || s.board == nil {
		return false
	}
	if o := s.order; !s.open && s.board.Takes(number) {
		s.open = true
		o.clock.Stop(&s.settle)
		o.log.Post(o.log.Debug().Str("group", o.view.Name()).Uint64("from", number), "collectives use shared memory")
	}
	return s.open
}

// recall takes the board back from the callers, counts the collectives that they have
// entered, and reports whether it is at home.
func (s *sharing) recall() bool {
	if s == nil || !s.open {
		return true
	}
	home := s.loan.Recall()
	s.order.entered = s.entered()
	return home
}

func (s *sharing) entered() uint64 { return max(s.order.entered, s.loan.Entered()) }

// lend is for a view that has no collective under way.
func (s *sharing) lend() {
	if s != nil && s.open && !s.loan.Lent() && s.order.view.Group.Healthy() && s.order.quit == nil && s.recall() {
		s.loan.Lend(s.order.entered)
	}
}

// stop tells the other ranks not to wait for this one, because of the one in a seat.
func (s *sharing) stop(seat int) {
	if s != nil && s.board != nil {
		if rank := s.order.view.RankOf(seat); rank >= 0 {
			s.board.Stop(rank)
		}
	}
}

func (s *sharing) end() {
	if s == nil || s.board == nil {
		return
	}
	o := s.order
	s.recall()
	o.clock.Stop(&s.settle)
	o.clock.Stop(&s.current.recheck)
	s.loan.End()
	s.board, s.open = nil, false
	o.boards = slices.DeleteFunc(o.boards, func(other *sharing) bool { return other == s })
}

// OnWake takes in that some board's bell has rung, or that a caller has given one back.
func (c *Runner) OnWake() {
	for _, s := range c.boards {
		s.order.noteReady()
	}
}

// OnWorkDone takes in that this rank will enter no collective but the world's last.
func (c *Runner) OnWorkDone() {
	c.workDone = true
	for _, s := range c.boards {
		s.stopIfWorkDone()
	}
}

func (s *sharing) stopIfWorkDone() {
	if o := s.order; o.workDone && !o.isWorld() {
		s.stop(o.Peers.Seat)
	}
}

// OnLoan reports whether a caller is in a collective on a lent board, which has no request.
func (c *Runner) OnLoan() bool {
	return slices.ContainsFunc(c.boards, func(s *sharing) bool { return s.loan.Held() })
}
