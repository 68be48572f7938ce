package mesh

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

// A rally is two processes that take turns to send a few frames, and poll for a random
// part of each wait. So frames keep meeting a poller that starts or stops, and one that
// is left in a ring stalls the rally.
type rally struct {
	Token string
	Peer  Address
	Seed  uint64
	Turns int
}

func init() { programs["rally"] = joinRally }

func joinRally(c *testjob.Child) error {
	var r rally
	argErr := c.Arg(&r)
	id, err := messages.ParseID(r.Token)
	if err = errors.Join(argErr, err); err != nil {
		return err
	}
	e, err := NewEndpoint(Config{ID: id, FailureTimeout: time.Hour})
	if err != nil {
		return err
	}
	events := make(chan Event, 4096)
	e.Attach(func(event Event) { events <- event })
	l := e.Link(r.Peer)
	l.SendNow(Low, numbered(0), nil) // shows the other side its link
	byRing, err := r.play(l, events, 0)
	c.Say("by ring", byRing)
	return errors.Join(err, e.Close())
}

// play returns how many bytes this side has sent by ring.
func (r rally) play(l *Link, events chan Event, side int) (byRing uint64, err error) {
	script, whim := rand.New(rand.NewPCG(r.Seed, 2)), rand.New(rand.NewPCG(r.Seed, uint64(side)))
	data, p, n := noise(2*MaxInline), poller(), 0
	for turn := range r.Turns {
		for range 1 + script.IntN(1+script.IntN(8)) {
			n++
			payload := data[script.IntN(MaxInline):][:script.IntN(MaxInline>>script.IntN(14))]
			if turn%2 == side {
				if l.Send(Low, dataFrame(n), payload); whim.IntN(8) == 0 {
					l.Send(Urgent, heartbeat(), nil)
				}
				continue
			}
			polls := whim.IntN(1 << whim.IntN(12))
			p.Expect(l)
			p.Poll(func() bool { polls--; return polls < 0 || len(events) > 0 })
			select {
			case event := <-events:
				if f, ok := event.(*Frame); !ok || f.Header.GetRank() != uint32(n) || !bytes.Equal(f.Payload, payload) {
					return 0, fmt.Errorf("in place of frame %d came %.200s", n, fmt.Sprint(event))
				}
			case <-time.After(testjob.Patience):
				return 0, fmt.Errorf("frame %d never came", n)
			}
		}
		if l.out.mu.Lock(); l.out.ring != nil {
			byRing = l.out.ring.tail
		}
		l.out.mu.Unlock()
	}
	return byRing, nil
}

func TestOrderHoldsAcrossRingAndSocketBetweenProcesses(t *testing.T) {
	turns := 5000
	if testing.Short() {
		turns /= 5
	}
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Setenv("GOMAXPROCS", fmt.Sprint(1+seed%2))
			root := newRootStation(t)
			s := root.peer(Config{})
			r := rally{root.ID().Token(), s.at, seed, turns}
			other := testjob.Start(t, "rally", r)
			ours, err := r.play(nextEvent[*Frame](s).Link, s.events, 1)
			noError(t, err)
			theirs, err := strconv.Atoi(other.Expect("by ring"))
			noError(t, err)
			if other.Wait(); ours+uint64(theirs) == 0 {
				t.Error("no frame went by ring")
			}
			t.Logf("%d and %d bytes went by ring", ours, theirs)
		})
	}
}
