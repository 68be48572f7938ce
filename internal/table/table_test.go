package table_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const rootAddr = "head:7000"

func TestRoundTrip(t *testing.T) {
	shared := &wire.Place{Endpoint: 1, Addr: "192.0.2.1:5", Host: "a", Pid: 10}
	besideRoot := &wire.Place{Endpoint: 2, Addr: "127.0.0.1:6", Host: "b\n", Pid: 20, BesideRoot: true}
	encoded := table.Encode([]*wire.CheckIn{{Place: shared, Since: 1}, {Place: besideRoot, Since: 3}, {Place: shared, Since: 2}}, []uint32{1, 1, 2}, nil, false)
	got, err := table.Decode(encoded, 3, 3, rootAddr)
	if err != nil {
		t.Fatal(err)
	}
	want := []messages.Member{
		{Rank: 0, Host: "a", PID: 10, Addr: "192.0.2.1:5", Since: 1},
		{Rank: 1, Host: `b\n`, PID: 20, Addr: "head:6", Since: 3},
		{Rank: 2, Host: "a", PID: 10, Addr: "192.0.2.1:5", Since: 2},
	}
	if !slices.Equal(got.Members, want) || !slices.Equal(got.Layout.SameHost(0), []int{0, 2}) {
		t.Errorf("got %+v, with %v on rank 0's host", got.Members, got.Layout.SameHost(0))
	}
	if got.Crowd != 2 {
		t.Errorf("%d ranks share a machine, want 2", got.Crowd)
	}
	if place, port := got.Where(2); place.GetEndpoint() != 1 || port != 2 {
		t.Errorf("rank 2 is at port %d of %v", port, place)
	}
}

func TestDecodeRefusesWhatNoRootSends(t *testing.T) {
	one := []*wire.Place{{}}
	for name, w := range map[string]*wire.Table{
		"no ranks":      {Places: one},
		"no ports":      {Places: one, Place: []uint32{0}, Since: []uint64{1}},
		"unknown place": {Places: one, Place: []uint32{1}, Port: []uint32{1}, Since: []uint64{1}},
	} {
		encoded, err := proto.Marshal(w)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := table.Decode(encoded, 1, 1, rootAddr); err == nil {
			t.Errorf("a table with %s passes", name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	places := []*wire.CheckIn{{Place: &wire.Place{Endpoint: 1, Addr: "192.0.2.1:5", Level: 2}}, {Place: &wire.Place{Endpoint: 2, BesideRoot: true}}}
	f.Add(table.Encode(places, []uint32{1, 1}, nil, false), uint8(2))
	f.Add(table.Encode(places, []uint32{1, 1}, ranges.Of(1, 4), true), uint8(6))
	f.Fuzz(func(t *testing.T, encoded []byte, seats uint8) {
		got, err := table.Decode(encoded, 1, int(seats), rootAddr)
		if err != nil {
			return
		}
		for number, m := range got.Members {
			place, port := got.Where(number)
			again, held := got.Number(m.Rank)
			if _, found := got.SeatAt(place.GetEndpoint(), port); !held || !found || again != number || m.Rank >= int(seats) ||
				!slices.Contains(got.Layout.SameHost(number), number) {
				t.Errorf("member %d is %+v, whose seat leads to %d", number, m, again)
			}
		}
	})
}
