package parttest

import (
	"fmt"
	"testing"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
)

// EpochID is that of every test's epoch, whose number is 1.
const EpochID = 77

// Seat returns the seat of the member with a number: 10, 20, 30 and so on. No seat is
// then a number too, so a part that takes one for the other fails its tests.
func Seat(number int) int { return 10 * (number + 1) }

// Port returns the port of a seat's holder, whose pid and endpoint are the seat itself.
func Port(seat int) uint32 { return uint32(1000 + seat) }

// Encode returns a table as the root sends it, with a member for each letter of hosts.
// The one in the seat old, if any, is of the first release. The job has as many
// seats as the next member's would be.
func Encode(hosts string, old int) []byte {
	var checkIns []*wire.CheckIn
	var ports []uint32
	var held ranges.Set
	for number, host := range hosts {
		seat := Seat(number)
		place := &wire.Place{Endpoint: uint64(seat), Addr: fmt.Sprint(string(host), ":", seat), Host: string(host), Pid: int64(seat)}
		if seat != old {
			place.Level = uint32(wire.OwnLevel)
		}
		checkIns, ports = append(checkIns, &wire.CheckIn{Place: place, Since: 1}), append(ports, Port(seat))
		held = held.Union(ranges.Of(seat))
	}
	return table.Encode(checkIns, ports, held, false)
}

func sparseTable(t testing.TB, hosts string, old int) *table.Table {
	decoded, err := table.Decode(Encode(hosts, old), 1, Seat(len(hosts)), "root:1")
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}
