package matching_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/messages"
)

const budget = 320 << 10

// The lengths go inside a frame, on credit, within the budget, and beyond it.
var lengths = []int{9, 17_000, 100_000, budget}

// exchange has one rank send to another, while both cancel and close at random.
type exchange struct {
	t        *testing.T
	random   *rand.Rand
	from, to *end

	// Message n has tag n, is filled with n, and is the sender's request n.
	sent, buffers map[messages.RequestID][]byte
	lengths       []int
	receives      int
	received      []int
	// excused counts the bytes of sends that succeeded although they were cancelled.
	excused int
}

func TestRandomCancelsAndClosesLoseNothingAndKeepToTheBudget(t *testing.T) {
	seeds := 300
	if testing.Short() {
		seeds = 30
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			x := &exchange{t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), sent: map[messages.RequestID][]byte{}, buffers: map[messages.RequestID][]byte{}}
			x.from, x.to = connect(wireUp(t, parttest.Job{Hosts: "ab"}), wireUp(t, parttest.Job{Hosts: "ab", Me: 20, Budget: budget}))
			x.run()
		})
	}
}

func (x *exchange) run() {
	for _, e := range []*end{x.from, x.to} {
		e.OnNews = func(news groups.News) {
			if news.What == groups.AllClosed {
				e.Groups.SayGoodbye(false, nil)
			}
		}
	}
	closing := []*end{nil, x.from, x.to}[x.random.IntN(3)]
	steps, odds := 10+x.random.IntN(150), 8<<x.random.IntN(3)
	closeAt := steps - 1 - x.random.IntN(10)
	for i := range steps {
		if i == closeAt && closing != nil {
			closing.World.Close()
		}
		x.collect()
		x.act(odds)
	}
	x.cancelReceives()
	if x.checkBudget(); closing != nil && closing.Groups.World() != nil {
		x.t.Fatal("Close waits for a receive that may never come")
	}
	for more := true; more && x.to.World.Healthy(); {
		before := len(x.received)
		x.recv()
		x.drain()
		more = len(x.received) > before
	}
	x.drain()
	x.checkDelivery(closing == x.to)
}

// act makes each kind of call once in so many times. Otherwise it moves a frame.
func (x *exchange) act(odds int) {
	switch n := x.random.IntN(odds); {
	case n == 0 && x.from.World.Healthy():
		length := lengths[x.random.IntN(len(lengths))]
		x.lengths = append(x.lengths, length)
		data := bytes.Repeat([]byte{byte(len(x.lengths))}, length)
		x.sent[x.from.send(1, len(x.lengths), data)] = data
	case n == 1 && x.to.World.Healthy():
		x.recv()
	case n == 2 && len(x.lengths) > 0:
		id := messages.RequestID(1 + x.random.IntN(len(x.lengths)))
		_, waited := x.sent[id]
		x.from.Cancel(id)
		if x.from.Take(); waited && x.from.Replies[id].Err == nil {
			x.excused += x.lengths[id-1]
		}
	case n == 3 && x.receives > 0:
		x.to.Cancel(messages.RequestID(x.receives - x.random.IntN(min(x.receives, 2))))
	case n%2 == 0:
		x.from.step(x.random)
	default:
		x.to.step(x.random)
	}
}

func (x *exchange) recv() {
	var buf []byte
	if x.receives++; x.random.IntN(2) == 0 {
		buf = make([]byte, slices.Max(lengths))
	}
	x.buffers[x.to.recv(0, anyTag, buf)] = buf
}

// collect takes in the answers, and overwrites the buffers that are the callers' again.
func (x *exchange) collect() {
	x.from.Take()
	x.to.Take()
	for id, data := range x.sent {
		if _, answered := x.from.Replies[id]; answered {
			clear(data)
			delete(x.sent, id)
		}
	}
	for id, buf := range x.buffers {
		reply, answered := x.to.Replies[id]
		if !answered {
			continue
		}
		if m := reply.Message; reply.Err == nil {
			if x.received = append(x.received, m.Tag); len(m.Data) != x.lengths[m.Tag-1] || bytes.Count(m.Data, []byte{byte(m.Tag)}) != len(m.Data) {
				x.t.Fatalf("message %d is damaged", m.Tag)
			}
		}
		clear(buf)
		delete(x.buffers, id)
	}
}

func (x *exchange) drain() {
	for x.collect(); x.from.step(x.random) || x.to.step(x.random); {
		x.collect()
	}
}

func (x *exchange) cancelReceives() {
	for range x.random.IntN(30) { // a receive may be cancelled late in the other rank's Close
		x.from.step(x.random)
		x.to.step(x.random)
	}
	for id := range x.receives {
		x.to.Cancel(messages.RequestID(id + 1))
		x.collect()
	}
	x.drain()
}

func (x *exchange) checkBudget() {
	held := 0
	for in := range x.to.incoming {
		if in.From != nil { // else it has been released
			held += len(in.Data)
		}
	}
	if held > budget+x.excused || x.to.link.Expected() > 0 {
		x.t.Errorf("the receiver holds %d bytes, of which %d are excused, and expects %d bodies", held, x.excused, x.to.link.Expected())
	}
}

// checkDelivery compares the messages that were received with the sends that succeeded.
func (x *exchange) checkDelivery(receiverClosed bool) {
	if len(x.sent) > 0 {
		x.t.Errorf("%d sends still wait", len(x.sent))
	}
	for tag := 1; tag <= len(x.lengths); tag++ {
		err, times := x.from.Replies[messages.RequestID(tag)].Err, 0
		for _, received := range x.received {
			if received == tag {
				times++
			}
		}
		if times > 1 || err != nil && times > 0 || err == nil && times == 0 && !receiverClosed {
			x.t.Errorf("message %d was received %d times, and its send returned %v", tag, times, err)
		}
	}
}
