// Package table holds where the ranks of one epoch are.
package table

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Table never changes, so all ranks in a process share one.
//
// A seat is what a process claims, and what frames and errors name it by. A number
// is a member's index in one epoch, and so its rank in the world group.
type Table struct {
	Epoch   uint64
	Encoded []byte
	// Seats is how many the job has.
	Seats int
	// Members and Layout go by number. Members ascend by seat, which is their Rank.
	Members []messages.Member
	Layout  *schedule.Layout
	// Held is the set of the members' seats.
	Held ranges.Set
	// Level is the lowest protocol level among the members, and Oldest the seat of
	// one that has it.
	Level  wire.Level
	Oldest int
	// Crowd is the most ranks that share an IP address, and so a machine's cores.
	// Hosts would not tell: a program may name them as it likes.
	Crowd int

	wire  *wire.Table
	hosts []int // by place

	indexOnce sync.Once
	byPort    map[portKey]int // to seats
}

type portKey struct {
	endpoint uint64
	port     uint32
}

// Encode returns the table of ranks whose check-ins came from those ports. Held has
// their seats, or is nil if they fill the job.
func Encode(checkIns []*wire.CheckIn, ports []uint32, held ranges.Set, elastic bool) []byte {
	t := &wire.Table{Port: ports, Held: held, Elastic: elastic}
	type key struct {
		endpoint uint64
		host     string
	}
	index := map[key]uint32{}
	for _, in := range checkIns {
		k := key{in.GetPlace().GetEndpoint(), in.GetPlace().GetHost()}
		i, seen := index[k]
		if !seen {
			i = uint32(len(t.Places))
			index[k] = i
			t.Places = append(t.Places, in.GetPlace())
		}
		t.Place, t.Since = append(t.Place, i), append(t.Since, in.GetSince())
	}
	encoded, _ := proto.Marshal(t) // its text came out of a protobuf, so is valid
	return encoded
}

// Decode reads the table of a job with that many seats, whose root is at rootAddr.
func Decode(encoded []byte, epoch uint64, seats int, rootAddr string) (*Table, error) {
	w := &wire.Table{}
	if err := proto.Unmarshal(encoded, w); err != nil {
		return nil, err
	}
	held := ranges.Of().Complement(seats)
	if w.Held != nil {
		held = ranges.FromWire(w.Held, seats)
	}
	size := held.Len()
	if size == 0 || len(w.Place) != size || len(w.Port) != size || len(w.Since) != size {
		return nil, errors.New("the table has the wrong size")
	}
	t := &Table{Epoch: epoch, Encoded: encoded, Seats: seats, Held: held, Level: wire.OwnLevel, Members: make([]messages.Member, size), wire: w}
	places := make([]messages.Member, len(w.Places))
	hostIndex := map[string]int{}
	rootHost, _, _ := net.SplitHostPort(rootAddr)
	for i, p := range w.Places {
		places[i] = MemberAt(p)
		if p.GetBesideRoot() {
			_, port, _ := net.SplitHostPort(places[i].Addr)
			places[i].Addr = net.JoinHostPort(rootHost, port)
		}
		if _, seen := hostIndex[p.GetHost()]; !seen {
			hostIndex[p.GetHost()] = len(hostIndex)
		}
		t.hosts = append(t.hosts, hostIndex[p.GetHost()])
	}
	ranksAt := make([]int, len(places))
	for number, seat := range held.Ranks() {
		place := w.Place[number]
		if int(place) >= len(places) {
			return nil, errors.New("the table names a place that it does not have")
		}
		ranksAt[place]++
		t.Members[number] = places[place]
		t.Members[number].Rank, t.Members[number].Since = seat, w.Since[number]
		if level := wire.LevelOf(w.Places[place].GetLevel()); level < t.Level {
			t.Level, t.Oldest = level, seat
		}
	}
	ranksByIP := map[string]int{}
	for i, place := range places {
		ip, _, _ := net.SplitHostPort(place.Addr)
		ranksByIP[ip] += ranksAt[i]
		t.Crowd = max(t.Crowd, ranksByIP[ip])
	}
	t.Layout = schedule.NewLayout(size, t.Host)
	return t, nil
}

// MemberAt returns the fields of a Member that its place decides.
func MemberAt(p *wire.Place) messages.Member {
	return messages.Member{Host: fault.Text(p.GetHost()), PID: int(p.GetPid()), Addr: fault.Text(p.GetAddr())}
}

// Elastic reports whether an epoch of the job may form without a claim by number on each seat.
func (t *Table) Elastic() bool { return t.wire.GetElastic() }

// Number returns the number of the member that holds a seat, if any does.
func (t *Table) Number(seat int) (number int, held bool) {
	if seat >= 0 && seat < len(t.Members) && t.Members[seat].Rank == seat {
		return seat, true
	}
	return slices.BinarySearchFunc(t.Members, seat, func(m messages.Member, seat int) int { return cmp.Compare(m.Rank, seat) })
}

// SeatAt returns the seat of the member at a port of an endpoint, if there is one. It is
// how a rank that has claimed any seat learns which it has got.
func (t *Table) SeatAt(endpoint uint64, port uint32) (seat int, found bool) {
	t.indexOnce.Do(func() {
		t.byPort = make(map[portKey]int, len(t.Members))
		for number, m := range t.Members {
			place, port := t.Where(number)
			t.byPort[portKey{place.GetEndpoint(), port}] = m.Rank
		}
	})
	seat, found = t.byPort[portKey{endpoint, port}]
	return seat, found
}

// Host returns a value that is equal for the numbers of members on one host.
func (t *Table) Host(number int) int { return t.hosts[t.wire.Place[number]] }

// Where returns the endpoint of the member with that number, and its port there.
func (t *Table) Where(number int) (*wire.Place, uint32) {
	return t.wire.Places[t.wire.Place[number]], t.wire.Port[number]
}
