package netio

import (
	"container/list"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxUnproved is the limit for one endpoint.
	maxUnproved = 1024
	// descriptorShare keeps all the endpoints of a process to a quarter of its
	// descriptors, so that silent connections leave the job what it needs.
	descriptorShare = 4

	// While there is no room, a connection has this long for its hello, which a
	// real dialer sends at once, and this long for its proof.
	helloGrace = 100 * time.Millisecond
	proofGrace = time.Second
)

// unprovedInProcess is for all endpoints that use the system's sockets, since
// they draw on the same descriptors.
var unprovedInProcess unprovedSet

// unprovedSet bounds the accepted connections that have not yet proved the secret.
type unprovedSet struct {
	mu      sync.Mutex
	byAge   list.List // of *unproved, oldest first
	byOwner map[*Endpoint]int
}

type unproved struct {
	owner     *Endpoint
	socket    net.Conn
	since     time.Time
	saidHello atomic.Bool
	element   *list.Element // nil once it has left the set
}

func (s *unprovedSet) add(owner *Endpoint, socket net.Conn) *unproved {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byOwner == nil {
		s.byOwner = map[*Endpoint]int{}
	}
	s.byOwner[owner]++
	u := &unproved{owner: owner, socket: socket, since: time.Now()}
	u.element = s.byAge.PushBack(u)
	return u
}

// remove reports whether u was still in the set, and so has not been dropped.
func (s *unprovedSet) remove(u *unproved) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u.element == nil {
		return false
	}
	s.unlink(u)
	return true
}

func (s *unprovedSet) unlink(u *unproved) {
	s.byAge.Remove(u.element)
	u.element = nil
	if s.byOwner[u.owner]--; s.byOwner[u.owner] == 0 {
		delete(s.byOwner, u.owner)
	}
}

// makeRoom reports whether an endpoint may accept another connection.
func (s *unprovedSet) makeRoom(owner *Endpoint) bool {
	s.mu.Lock()
	own, all := s.byOwner[owner], s.byAge.Len()
	s.mu.Unlock()
	if own >= maxUnproved {
		return s.dropOverdue(owner)
	}
	if limit, known := descriptorLimit(); known && uint64(all) > limit/descriptorShare {
		return s.dropOverdue(nil)
	}
	return true
}

// dropOverdue closes the oldest connection whose grace is over, and reports
// whether there was one. A nil owner is any.
func (s *unprovedSet) dropOverdue(owner *Endpoint) bool {
	u := s.takeOverdue(owner)
	if u != nil {
		_ = u.socket.Close()
	}
	return u != nil
}

func (s *unprovedSet) takeOverdue(owner *Endpoint) *unproved {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for element := s.byAge.Front(); element != nil; element = element.Next() {
		u := element.Value.(*unproved)
		age := now.Sub(u.since)
		if age < helloGrace {
			break
		}
		if (owner == nil || owner == u.owner) && (age >= proofGrace || !u.saidHello.Load()) {
			s.unlink(u)
			return u
		}
	}
	return nil
}
