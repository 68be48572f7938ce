package main

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

const (
	// batch is how many samples the ranks divide among themselves at each step.
	batch = 24
	// failureTimeout is longer than a pool takes to drop a frozen worker, so that the
	// replacement of a silent rank is not placed beside it.
	failureTimeout = 5 * time.Second
)

// trainer is one member of a gang. At each step it adds the sum of all ranks'
// shares to a total, as data-parallel training adds gradients to a model.
type trainer struct {
	job    *Job
	seat   supervisor.Seat
	report *actor.PID

	rank  *actor.PID
	world messages.Group
	// then takes the reply to the request under way. There is only ever one, so
	// requests need no IDs to tell them apart.
	then func(actor.Context)

	step, total int64
}

// wantTotal is what a total comes to if no step is lost or repeated, whatever the sizes.
func wantTotal(steps int64) int64 { return batch * (batch + 1) / 2 * steps * (steps + 1) / 2 }

func (t *trainer) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case messages.Work:
		t.rank, t.world = ctx.Sender(), m.Group
		t.catchUp(ctx)
	case messages.Reply:
		if m.Err != nil {
			ctx.Send(ctx.Parent(), messages.WorkDone{Err: m.Err}) // after a loss, Work comes again
		} else {
			t.then(ctx)
		}
	case proxy.Call: // "total" is the only method
		ctx.Respond(proxy.Result{Reply: binary.BigEndian.AppendUint64(nil, uint64(t.total))})
	}
}

func (t *trainer) ask(ctx actor.Context, request any, then func(actor.Context)) {
	t.then = then
	ctx.Request(t.rank, request)
}

// catchUp begins each epoch. A newcomer knows nothing, and a survivor may have
// missed the last step. Whoever is behind calls a rank that is furthest, whose total
// cannot change meanwhile: its next step needs all of them.
func (t *trainer) catchUp(ctx actor.Context) {
	size := int64(len(t.world.Members))
	furthest := []int64{t.step*size + int64(t.world.Rank)}
	t.ask(ctx, messages.AllReduce{Values: messages.NumbersOf(furthest), Op: messages.Max}, func(ctx actor.Context) {
		step, holder := furthest[0]/size, int(furthest[0]%size)
		if step == t.step {
			t.resume(ctx)
			return
		}
		t.ask(ctx, messages.Call{To: holder, Method: "total"}, func(ctx actor.Context) {
			t.step, t.total = step, int64(binary.BigEndian.Uint64(ctx.Message().(messages.Reply).Data))
			t.resume(ctx)
		})
	})
}

// resume reports where the epoch begins, so that the scheduler's client can check it.
func (t *trainer) resume(ctx actor.Context) {
	ctx.Send(t.report, t.result())
	t.train(ctx)
}

func (t *trainer) result() *Result {
	return &Result{Job: t.job.Name, Rank: int32(t.world.Rank), Steps: t.step, Total: t.total, Epoch: t.world.Epoch}
}

func (t *trainer) train(ctx actor.Context) {
	if t.job.Steps > 0 && t.step == t.job.Steps {
		ctx.Send(t.report, t.result())
		ctx.Send(ctx.Parent(), messages.WorkDone{})
		return
	}
	step := t.step + 1
	if step == t.job.PanicStep && t.world.Rank == int(t.job.PanicRank) && t.seat.Attempt == 0 {
		panic(fmt.Sprintf("a bug in step %d", step))
	}
	share := []int64{0}
	for sample := t.world.Rank + 1; sample <= batch; sample += len(t.world.Members) {
		share[0] += step * int64(sample)
	}
	t.ask(ctx, messages.AllReduce{Values: messages.NumbersOf(share), Op: messages.Sum}, func(ctx actor.Context) {
		t.step, t.total = step, t.total+share[0]
		t.ask(ctx, messages.AllowResize{}, t.train)
	})
}
