package launch

import (
	"net"
	"slices"
	"sync"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// slots runs the processes that a head has ordered from a worker. Its methods need the
// worker's lock.
type slots struct {
	host    *host
	id      messages.ID
	terms   terms
	mu      *sync.Mutex
	changed bell

	lives  []*slotLife // by slot, the last; nil before the first
	exits  []*slotLife // those of lives that have ended, in that order
	orders []lifeOrder
	closed bool
	// The head is offered a MASTER_PORT for the next attempt, while the last keeps its own.
	offered, taken masterPort
}

type slotLife struct {
	lifeState
	child *child
}

func newSlots(h *host, id messages.ID, t terms, mu *sync.Mutex, changed bell) *slots {
	return &slots{host: h, id: id, terms: t, mu: mu, changed: changed, lives: make([]*slotLife, t.slots())}
}

// carryOut starts a process only when the one before it in its slot has ended.
func (s *slots) carryOut(orders []lifeOrder) {
	if s.closed {
		return
	}
	s.orders = nil
	wanted, taken := map[string]bool{}, make([]bool, len(s.lives))
	for _, o := range orders {
		if o.Slot >= 0 && o.Slot < len(taken) && !taken[o.Slot] { // two in a slot would start each other for ever
			s.orders, wanted[o.StartID], taken[o.Slot] = append(s.orders, o), true, true
		}
	}
	for _, life := range s.running() {
		if !wanted[life.Order.StartID] {
			life.child.KillNow()
		}
	}
	s.startOrdered()
}

func (s *slots) startOrdered() {
	for _, want := range s.orders {
		life := s.lives[want.Slot]
		if life == nil || life.Order.StartID != want.StartID && life.End.Exited {
			life = s.start(want)
		}
		if life.Order.StartID == want.StartID {
			if life.child.sit(want.Seat) {
				s.host.changed.ring()
			}
			life.child.obey(life.Order.order, want.order)
			life.Order = want
		}
	}
}

// dropOrders forgets those that wait for a slot, which the next head may not want.
func (s *slots) dropOrders() { s.orders = nil }

// close is for a worker that ends. Nothing is started from then on.
func (s *slots) close() { s.orders, s.closed = nil, true }

func (s *slots) start(want lifeOrder) *slotLife {
	seat := supervisor.Seat{ID: s.id, Rank: want.Rank, Size: want.Size, Attempt: want.Attempt, StartID: want.StartID, Slot: want.Slot}
	if s.terms.pooled() {
		seat.MinSize = s.terms.Nodes.Min * s.terms.Ranks
	}
	if want.Rank == 0 && want.Layout.MasterPort == s.offered.port {
		s.taken.release()
		s.taken, s.offered = s.offered, masterPort{}
	}
	s.exits = slices.DeleteFunc(s.exits, func(old *slotLife) bool { return old.Order.Slot == want.Slot })
	life := &slotLife{lifeState: lifeState{Order: lifeOrder{order: order{StartID: want.StartID}}}}
	s.lives[want.Slot] = life
	life.child = s.host.start(seat, want.Layout, func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		life.End = exitReport(want.order, s.host.name, err)
		life.End.Spared = life.child.Spared()
		s.exits = append(s.exits, life)
		s.changed.ring()
		s.startOrdered()
	})
	life.Started = life.child.started
	s.changed.ring()
	return life
}

// offeredPort returns 0 if none is free, or needed.
func (s *slots) offeredPort() (port int) {
	if !s.terms.pooled() {
		port, _ = s.offered.of(0) // the head says so if it needs this one
	}
	return port
}

func (s *slots) running() []*slotLife {
	return slices.DeleteFunc(slices.Clone(s.lives), func(life *slotLife) bool { return life == nil || life.End.Exited })
}

func (s *slots) busy() bool {
	return slices.ContainsFunc(s.lives, func(life *slotLife) bool { return life != nil && !life.End.Exited })
}

func (s *slots) states() (states []lifeState) {
	for _, life := range slices.Concat(s.running(), s.exits) {
		states = append(states, life.lifeState)
	}
	return states
}

func (s *slots) notePIDs() {
	for _, life := range s.lives {
		if life != nil && life.PID != int(life.child.pid.Load()) {
			life.PID = int(life.child.pid.Load())
			s.changed.ring()
		}
	}
}

// stop reports whether any process was still to be asked.
func (s *slots) stop() (asked bool) {
	for _, life := range s.running() {
		asked = life.child.ask() || asked
	}
	return asked
}

// cutOff kills every process, and reports whether any was left.
func (s *slots) cutOff() (killed bool) {
	for _, life := range s.running() {
		killed, life.CutOff = killed || !life.CutOff, true
		life.child.KillNow()
	}
	return killed
}

// masterAddr returns the host of a worker as the others reach it, or "" for the root's.
func masterAddr(worker identity) string {
	if worker.Address.BesideRoot {
		return ""
	}
	host, _, _ := net.SplitHostPort(worker.Address.HostPort) // netio has made it
	return host
}
