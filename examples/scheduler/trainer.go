package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// trainer is one member of a gang. At each step it adds the sum of all ranks'
// shares to a total, as data-parallel training adds gradients to a model.
type trainer struct {
	job    *Job
	seat   supervisor.Seat
	report *actor.PID

	rank *actor.PID
	// then takes the reply to the request under way. There is only ever one, so
	// requests need no IDs to tell them apart.
	then func(actor.Context)

	epoch       uint64
	step, total int64
}

// failureTimeout is longer than a pool takes to drop a frozen worker, so that the
// replacement of a silent rank is not placed beside it.
const failureTimeout = 5 * time.Second

// leaveID marks the last request, whose error cannot undo a finished job.
const leaveID messages.RequestID = 1

// wantTotal is what a job's total comes to if no step is lost or repeated.
func wantTotal(job *Job) int64 {
	size := int64(job.Size)
	return size * (size + 1) / 2 * job.Steps * (job.Steps + 1) / 2
}

func (t *trainer) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		t.rank = ctx.Spawn(rank.Props(rank.Config{
			ID: t.seat.ID, Rank: t.seat.Rank, Size: t.seat.Size, StartID: t.seat.StartID, FailureTimeout: failureTimeout,
			Proxy: ctx.Self(), // so peers read its state with no lock
		}))
		t.ask(ctx, messages.Join{}, t.catchUp)
	case proxy.Call: // "total" is the only method
		ctx.Respond(proxy.Result{Reply: binary.BigEndian.AppendUint64(nil, uint64(t.total))})
	case messages.Ready:
		t.epoch = m.Epoch
	case messages.Reply:
		switch {
		case m.ID == leaveID, errors.Is(m.Err, messages.ErrFinished) && t.epoch > 0: // a latecomer fails
			ctx.Stop(ctx.Self()) // which tells the supervisor that the work is done
		case errors.Is(m.Err, messages.ErrLost):
			t.ask(ctx, messages.Rejoin{}, t.catchUp)
		case m.Err != nil:
			ctx.Send(ctx.Parent(), messages.Fail{Err: m.Err})
		default:
			t.then(ctx)
		}
	}
}

// HandleFailure makes a panic of the rank actor a failure of this member.
func (t *trainer) HandleFailure(_ *actor.ActorSystem, self actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	self.EscalateFailure(reason, message)
}

func (t *trainer) ask(ctx actor.Context, request any, then func(actor.Context)) {
	t.then = then
	ctx.Request(t.rank, request)
}

// catchUp begins each epoch. A replacement knows nothing, and a survivor may have
// missed the last step. Whoever is behind calls a rank that is furthest, whose total
// cannot change meanwhile: its next step needs all of them.
func (t *trainer) catchUp(ctx actor.Context) {
	size := int64(t.seat.Size)
	furthest := []int64{t.step*size + int64(t.seat.Rank)}
	t.ask(ctx, messages.AllReduce{Values: messages.NumbersOf(furthest), Op: messages.Max}, func(ctx actor.Context) {
		step, holder := furthest[0]/size, int(furthest[0]%size)
		if step == t.step {
			t.train(ctx)
			return
		}
		t.ask(ctx, messages.Call{To: holder, Method: "total"}, func(ctx actor.Context) {
			t.step, t.total = step, int64(binary.BigEndian.Uint64(ctx.Message().(messages.Reply).Data))
			t.train(ctx)
		})
	})
}

func (t *trainer) train(ctx actor.Context) {
	if t.job.Steps > 0 && t.step == t.job.Steps {
		// The result goes out first: after Finish, nobody could take this rank's place.
		ctx.Send(t.report, &Result{Job: t.job.Name, Rank: int32(t.seat.Rank), Total: t.total, Epoch: t.epoch})
		t.ask(ctx, messages.Finish{}, t.leave)
		return
	}
	step := t.step + 1
	if step == t.job.PanicStep && t.seat.Rank == int(t.job.PanicRank) && t.seat.Attempt == 0 {
		panic(fmt.Sprintf("a bug in step %d", step))
	}
	share := []int64{step * int64(t.seat.Rank+1)}
	t.ask(ctx, messages.AllReduce{Values: messages.NumbersOf(share), Op: messages.Sum}, func(ctx actor.Context) {
		t.step, t.total = step, t.total+share[0]
		t.train(ctx)
	})
}

func (t *trainer) leave(ctx actor.Context) {
	ctx.Request(t.rank, messages.Leave{ID: leaveID})
}
