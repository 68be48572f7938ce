package roster_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// tolerantCrowd takes every effect that a frame can have.
type tolerantCrowd struct{ *crowd }

func (tolerantCrowd) Aborted(messages.Aborted)             {}
func (tolerantCrowd) Unresponsive(messages.Unresponsive)   {}
func (tolerantCrowd) Absent(rootctl.Absent)                {}
func (tolerantCrowd) Needed(rootctl.Needed)                {}
func (tolerantCrowd) Released(rootctl.Released)            {}
func (tolerantCrowd) Evicted(rootctl.Evicted, roster.Addr) {}

// FuzzFramesFromRanks holds that no frames make a root panic, or form an epoch that is
// out of shape. Each has its sender's endpoint for a field number, and an empty one
// closes that link.
func FuzzFramesFromRanks(f *testing.F) {
	rejoin := &wire.CheckIn{Size: 3, MinSize: 2, AnySeat: true, Incarnation: 1, Since: 1, Epoch: 1, Members: []uint32{0, 3}, Place: &wire.Place{Endpoint: 1, Level: 2}}
	late := &wire.CheckIn{Size: 3, MinSize: 2, Incarnation: 5, HeardOf: &wire.Lineage{Epoch: 4, Id: 9, Members: []uint32{1, 3}}, Place: &wire.Place{Endpoint: 5, Level: 2}}
	var all []byte
	for i, frame := range []*wire.Frame{
		{Body: &wire.Frame_CheckIn{CheckIn: rejoin}},
		{Body: &wire.Frame_Evict{Evict: &wire.Evict{}}},
		{Body: &wire.Frame_Busy{Busy: &wire.Busy{}}},
		{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}},
		{Body: &wire.Frame_CheckIn{CheckIn: late}},
		{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true, Finished: true}}},
		{},
	} {
		one := protowire.AppendBytes(protowire.AppendTag(nil, protowire.Number(1+i%5), protowire.BytesType), wire.Append(nil, frame))
		all = append(all, one...)
		f.Add(one, false)
	}
	f.Add(all, false)
	f.Add(all, true)
	f.Fuzz(func(t *testing.T, frames []byte, newRoot bool) {
		c := newCrowd(3, 2)
		if c.roster = roster.New(tolerantCrowd{c}, 0); !newRoot {
			c.gather(t, 4)
		}
		for len(frames) > 0 {
			sender, _, n := protowire.ConsumeTag(frames)
			encoded, m := protowire.ConsumeBytes(frames[max(n, 0):])
			frame := &wire.Frame{}
			if n < 0 || m < 0 || proto.Unmarshal(encoded, frame) != nil || frame.GetCheckIn().GetSize() > 64 {
				return
			}
			frames = frames[n+m:]
			c.play(uint64(sender), frame)
			if seats := c.seated.Members; !slices.IsSortedFunc(seats, func(a, b rootctl.Holder) int { return a.Rank - b.Rank }) || seats != nil && seats[0].Rank < 0 {
				t.Fatalf("epoch %d has the members %v", c.seated.Epoch, seats)
			}
		}
	})
}

// play delivers a frame in the epoch that its sender knows, and lets what follows happen.
func (c *crowd) play(endpoint uint64, frame *wire.Frame) {
	if frame.GetEpochId() == 0 && frame.GetCheckIn() == nil {
		frame.EpochId = c.last[endpoint].GetEpochId()
	}
	if frame.GetBody() == nil {
		c.dies(endpoint)
	} else {
		c.roster.Handle(roster.Addr{Endpoint: endpoint, Port: 1}, frame, c.now)
	}
	c.now = c.now.Add(2 * time.Hour)
	c.roster.Tick(c.now)
	for endpoint, round := range ordered.All(c.pings) {
		c.from(endpoint, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: round}}})
	}
}
