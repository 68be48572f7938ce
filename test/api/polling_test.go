//go:build unix

package api_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster"
)

// warmUp is enough round trips for a link to have credit and, where it can, a ring.
const warmUp = 300

// echoes make a group whose last rank returns what rank 0 sends it.
var echoes = map[string]func(*testing.T) *muster.Group{
	"to self":    func(t *testing.T) *muster.Group { return alone(t) },
	"to another": func(t *testing.T) *muster.Group { g, _ := withEcho(t); return g },
	"over tcp":   func(t *testing.T) *muster.Group { g, _ := withEcho(t, tcpOnly); return g },
}

func rally(ctx context.Context, g *muster.Group, peer, trips int) (err error) {
	buf := make([]byte, 8)
	for i := 0; i < trips && err == nil; i++ {
		err = thereAndBack(ctx, g, peer, buf)
	}
	return err
}

func TestSmallSendAndRecvIntoAllocateNothing(t *testing.T) {
	if raceDetector {
		t.Skip("this build reuses no memory, so that a use after release shows")
	}
	for name, join := range echoes {
		t.Run(name, func(t *testing.T) {
			ctx, g, buf := bounded(t), join(t), make([]byte, 8)
			peer := g.Size() - 1
			must(t, rally(ctx, g, peer, warmUp))
			equal(t, "allocations", testing.AllocsPerRun(200, func() { must(t, thereAndBack(ctx, g, peer, buf)) }), 0)
		})
	}
}

// Short messages go by ring or at once, and long ones take turns with them as streams.
func TestPolledMessagesOfEverySizeKeepTheirOrder(t *testing.T) {
	for name, join := range echoes {
		t.Run(name, func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			ctx, g, random := bounded(t), join(t), rand.New(rand.NewPCG(1, 2))
			peer, data := g.Size()-1, make([]byte, 256*kib)
			for i := range data {
				data[i] = byte(random.Uint32())
			}
			for range 500 {
				burst := make([][]byte, 1+random.IntN(6))
				for i := range burst {
					burst[i] = data[random.IntN(len(data)/2):][:random.IntN(len(data)/2>>random.IntN(16))]
					must(t, g.Send(ctx, peer, echoTag, burst[i]))
				}
				for _, want := range burst {
					must(t, recvExactly(ctx, g, peer, echoTag, want))
				}
			}
		})
	}
}

func TestPeerThatFailsInAQuickExchangeIsNamed(t *testing.T) {
	for _, how := range []string{"killed", "frozen"} {
		t.Run(how, func(t *testing.T) {
			if how == "frozen" && testing.Short() {
				t.Skip("it waits out a timeout")
			}
			ctx := bounded(t)
			g, echo := withEcho(t, impatient)
			must(t, rally(ctx, g, 1, warmUp))
			exchange := do(t, func() error { return rally(ctx, g, 1, 1<<30) })
			map[string]func(){"killed": echo.Kill, "frozen": echo.Pause}[how]()
			fails(t, exchange.err()).is(muster.ErrLost).blames(1)
		})
	}
}

func TestReceivesThatTimeOutWhilePollingLoseNothing(t *testing.T) {
	ctx := bounded(t)
	g, _ := withEcho(t)
	for i := range 2 * warmUp {
		must(t, g.Send(ctx, 1, echoTag, []byte{byte(i)}))
		hasty, cancel := context.WithTimeout(ctx, time.Duration(i%50)*time.Microsecond)
		if recvExactly(hasty, g, 1, echoTag, []byte{byte(i)}) != nil {
			must(t, recvExactly(ctx, g, 1, echoTag, []byte{byte(i)}))
		}
		cancel()
	}
}

// Under the race detector, this fails unless it sees that a receive follows its send.
func TestMessagesOrderMemoryBetweenRanksOfOneProcess(t *testing.T) {
	ctx, groups := form(t, 2)
	turns := 0
	each(t, groups, func(g *muster.Group) (err error) {
		for i := 0; i < 2*warmUp && err == nil; i++ {
			if i%2 == g.Rank() {
				turns++
				err = g.Send(ctx, 1-g.Rank(), 0, nil)
			} else {
				err = recvError(ctx, g, 1-g.Rank(), 0)
			}
		}
		return err
	})
	equal(t, "turns", turns, 2*warmUp)
}
