package proxies_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/quiet"
	"github.com/muster/muster/messages"
)

var handlers = map[string]messages.Handler{"wait": func(ctx context.Context, _ int, _ []byte) ([]byte, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}}

// live runs a rank that does nothing but start calls, and stop all of its proxies.
// It returns how many results each call had.
func live(start func(*proxies.Set) []uint64) map[uint64]int {
	var set *proxies.Set
	results, stopped := map[uint64]int{}, make(chan struct{})
	awaited := 0
	quiet.System(nil).Root.Spawn(mailbox.Direct(mailbox.Props(func() actor.Actor {
		return actor.ReceiveFunc(func(ctx actor.Context) {
			switch m := ctx.Message().(type) {
			case *actor.Started:
				set = proxies.New(ctx, mailbox.Of(ctx.ActorSystem(), ctx.Self()), proxies.Config{Handlers: handlers})
				for _, id := range start(set) {
					results[id] = 0
				}
				awaited = len(results)
				set.StopAll()
			case proxies.Result:
				results[m.ID]++
				awaited--
			case *actor.Terminated:
				set.OnTerminated(m.Who)
			case *actor.Stopping:
				return
			case *actor.Stopped:
				close(stopped)
				return
			}
			if awaited == 0 && set.Idle() {
				ctx.Stop(ctx.Self())
			}
		})
	}, nil)))
	<-stopped
	return results
}

func TestEachCallHasOneResult(t *testing.T) {
	results := live(func(set *proxies.Set) []uint64 {
		split := set.Spawn()
		cancelled, cutShort := set.Call(set.Main(), 0, "wait", nil), set.Call(split, 0, "wait", nil)
		set.Cancel(cancelled)
		set.Cancel(cancelled)
		set.Stop(split)
		set.Stop(split)
		return []uint64{cancelled, cutShort, set.Call(split, 0, "wait", nil), set.Call(set.Main(), 0, "unknown", nil), set.Stacks()}
	})
	if len(results) != 5 {
		t.Errorf("5 calls have results for the IDs %v", results)
	}
	for id, count := range results {
		if count != 1 {
			t.Errorf("call %d has %d results", id, count)
		}
	}
}

// The time for each proxy should not depend on their number.
func BenchmarkProxyWithACall(b *testing.B) {
	for _, count := range []int{400, 4000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				live(func(set *proxies.Set) (ids []uint64) {
					for range count {
						ids = append(ids, set.Call(set.Spawn(), 0, "wait", nil))
					}
					return ids
				})
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/proxy")
		})
	}
}
