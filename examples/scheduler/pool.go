package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// Remote notices a worker that dies, but not one that freezes. Counting probes
// rather than time blames no worker for a pause of this process.
const (
	probeInterval = 500 * time.Millisecond
	maxUnanswered = 6
)

// onWorkers runs ranks on the given worker actors, in other processes.
func onWorkers(system *actor.ActorSystem, workers []*actor.PID) placer {
	pid := system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor {
		return &pool{workers: slices.Clone(workers), placed: map[uint64]*placement{}, unanswered: map[string]int{}}
	}))
	return func(job *Job, report *actor.PID) supervisor.Member { return remoteMember{pid, job, report} }
}

// remoteMember is a kind of supervisor.Member of our own.
type remoteMember struct {
	pool   *actor.PID
	job    *Job
	report *actor.PID
}

func (m remoteMember) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	p := &placement{remoteMember: m, system: ctx.ActorSystem(), seat: seat, exit: exit}
	ctx.Send(m.pool, p)
	return p
}

// placement is one rank on a worker.
type placement struct {
	remoteMember
	system *actor.ActorSystem
	seat   supervisor.Seat
	exit   func(error)

	// These belong to the pool.
	id     uint64
	worker *actor.PID
}

type halt struct {
	*placement
	kill bool
}

func (p *placement) Stop() { p.system.Root.Send(p.pool, halt{p, false}) }

// Kill does not wait for the worker, which may be frozen.
func (p *placement) Kill() {
	p.system.Root.Send(p.pool, halt{p, true})
	p.exit(errors.New("killed"))
}

// pool puts each rank on the least busy worker, and reports how it ends. It is
// the only actor here that talks to workers.
type pool struct {
	workers []*actor.PID
	placed  map[uint64]*placement
	lastID  uint64
	// unanswered counts probes, by the worker's address.
	unanswered map[string]int
}

type probeDue struct{}

func (p *pool) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		for _, worker := range p.workers {
			ctx.Watch(worker)
		}
		p.probe(ctx)
	case probeDue:
		p.probe(ctx)
	case *actor.Touched:
		delete(p.unanswered, m.Who.GetAddress())
	case *placement:
		p.place(ctx, m)
	case halt:
		if p.placed[m.id] != nil {
			ctx.Send(m.worker, &Halt{Id: m.id, Kill: m.kill})
		}
	case *Result:
		for _, rank := range p.placed {
			if rank.job.Name == m.Job {
				ctx.Send(rank.report, m)
				break
			}
		}
	case *Exited:
		if m.Error == "" {
			p.end(m.Id, nil)
		} else {
			p.end(m.Id, errors.New(m.Error))
		}
	case *actor.Terminated:
		p.drop(ctx, m.Who)
	}
}

func (p *pool) probe(ctx actor.Context) {
	for _, worker := range slices.Clone(p.workers) {
		if p.unanswered[worker.Address]++; p.unanswered[worker.Address] > maxUnanswered {
			p.drop(ctx, worker)
		} else {
			ctx.Request(worker, &actor.Touch{}) // which every actor answers
		}
	}
	if len(p.workers) > 0 {
		root, self := ctx.ActorSystem().Root, ctx.Self()
		time.AfterFunc(probeInterval, func() { root.Send(self, probeDue{}) })
	}
}

// drop gives up a worker for good, and fails its ranks.
func (p *pool) drop(ctx actor.Context, worker *actor.PID) {
	p.workers = slices.DeleteFunc(p.workers, worker.Equal)
	for _, id := range p.ranksOn(worker) {
		ctx.Send(worker, &Halt{Id: id, Kill: true}) // in case it wakes
		p.end(id, fmt.Errorf("lost its worker at %s", worker.Address))
	}
}

func (p *pool) place(ctx actor.Context, rank *placement) {
	if len(p.workers) == 0 {
		rank.exit(fmt.Errorf("%w: no worker is left", messages.ErrCannotStart))
		return
	}
	p.lastID++
	rank.id = p.lastID
	rank.worker = slices.MinFunc(p.workers, func(a, b *actor.PID) int { return len(p.ranksOn(a)) - len(p.ranksOn(b)) })
	p.placed[rank.id] = rank
	ctx.Request(rank.worker, &Place{
		Id: rank.id, Job: rank.job,
		Token: rank.seat.ID.Token(), Rank: int32(rank.seat.Rank), Attempt: int32(rank.seat.Attempt), StartId: rank.seat.StartID,
	})
}

func (p *pool) end(id uint64, err error) {
	if rank := p.placed[id]; rank != nil {
		delete(p.placed, id)
		rank.exit(err)
	}
}

func (p *pool) ranksOn(worker *actor.PID) []uint64 {
	return slices.DeleteFunc(slices.Collect(maps.Keys(p.placed)), func(id uint64) bool { return !p.placed[id].worker.Equal(worker) })
}
