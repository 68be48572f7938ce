package peers_test

import (
	"testing"

	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

func TestPeersGoBySeatAndNeverByNumber(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "aba", Me: 20})
	for _, seat := range []int{-1, 0, 1, 2, 10, 15, 20, 30, 40} {
		if r.Peers.Has(seat) {
			r.Logf("%s, on host %d, endpoint %d, me: %v", r.Peers.Who(seat), r.Peers.Host(seat), r.Peers.Endpoint(seat), r.Peers.IsMe(seat))
		}
	}
	r.Expect(`
		rank 10 (a pid 10), on host 0, endpoint 10, me: false
		rank 20 (b pid 20), on host 1, endpoint 20, me: true
		rank 30 (a pid 30), on host 0, endpoint 30, me: false`)

	watch := &wire.Frame{Body: &wire.Frame_Watch{Watch: &wire.Watch{}}}
	r.Peers.Send(r.Peers.Get(30), mesh.Low, r.World.Key, watch)
	r.Expect("to 30 in world (low): watch")
	if watch.GetRank() != 20 {
		t.Errorf("the frame is from %d, want seat 20", watch.GetRank())
	}
}

func TestOnlyTheHolderOfASeatSpeaksForIt(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "abc"})
	const id = parttest.EpochID
	port := parttest.Port(20)
	for name, c := range map[string]struct {
		link  int
		frame *wire.Frame
	}{
		"another epoch":    {20, &wire.Frame{Rank: 20, From: port, EpochId: id + 1}},
		"another port":     {20, &wire.Frame{Rank: 20, From: port + 1, EpochId: id}},
		"another endpoint": {30, &wire.Frame{Rank: 20, From: port, EpochId: id}},
		"its number":       {20, &wire.Frame{Rank: 1, From: port, EpochId: id}},
		"a vacant seat":    {20, &wire.Frame{Rank: 15, From: port, EpochId: id}},
	} {
		if p := r.Peers.Sender(r.Link(c.link), c.frame); p != nil {
			t.Errorf("a frame with %s is taken for seat %d's", name, p.Seat)
		}
	}
	if p := r.Peers.Sender(r.Link(20), &wire.Frame{Rank: 20, From: port, EpochId: id}); p != r.Peers.Get(20) {
		t.Errorf("got %+v, want seat 20", p)
	}
}

func TestAskingForTheTableIsNotBeingInTheEpoch(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	p := r.Peers.Get(20)
	if p.Hear(r.Link(20), &wire.Frame{Body: &wire.Frame_WantTable{WantTable: &wire.WantTable{}}}); p.Heard {
		t.Error("a peer with no table counts as heard")
	}
	r.Peers.SendTable(p)
	r.Expect("to 20: table epoch=1 + " + parttest.Data(r.Peers.Table.Encoded))

	p.OutOfTouch, p.Suspected = true, true
	if r.From(20); !p.Heard || !p.OutOfTouch {
		t.Errorf("a frame from a suspect leaves %+v", p)
	}
	p.Suspected = false
	if r.From(20); p.OutOfTouch {
		t.Error("a frame leaves the peer out of touch")
	}
}

func TestMissingPortDisconnectsOnlyItsPeer(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "abbbc"})
	shared := r.Link(20)
	r.From(20)
	r.From(50)
	r.Peers.Get(30).Link, r.Peers.Get(40).Link = shared, shared
	for _, port := range []uint32{parttest.Port(30), 0, 0} {
		var seats []int
		for _, p := range r.Peers.Disconnect(shared, port) {
			seats = append(seats, p.Seat)
		}
		r.Logf("port %d: %v", port, seats)
	}
	r.Expect(`
		port 1030: [30]
		port 0: [20 40]
		port 0: []`)
}
