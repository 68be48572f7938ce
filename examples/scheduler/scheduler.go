package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

const maxQueued = 1000

// A scheduler accepts a *Job, or a cancel with the name of one.
type cancel struct{ job string }

// What a scheduler tells its parent. Each job ends with one finished.
type (
	queued struct {
		job  *Job
		free int
	}
	started struct{ job *Job }
	formed  struct {
		job   *Job
		epoch uint64
	}
	restarted struct {
		job   *Job
		cause messages.MemberExited
	}
	finished struct {
		job      *Job
		results  []*Result
		restarts int
		err      error
	}
)

// A placer decides where the ranks of a job run. They send their Result to report.
type placer func(job *Job, report *actor.PID) supervisor.Member

// here runs ranks as actors beneath their supervisor.
func here(job *Job, report *actor.PID) supervisor.Member {
	return supervisor.Actor(func(seat supervisor.Seat) *actor.Props {
		return actor.PropsFromProducer(func() actor.Actor { return &trainer{job: job, seat: seat, report: report} })
	})
}

// scheduler starts jobs in order of arrival, each when there is a slot for every
// one of its ranks. A gang that got only some would hold them and do nothing.
type scheduler struct {
	slots, free int
	place       placer
	queue       []*Job
	running     map[string]*gang // by the job's name
}

type gang struct {
	job        *Job
	supervisor *actor.PID
	results    []*Result
}

func schedulerProps(slots int, place placer) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor {
		return &scheduler{slots: slots, free: slots, place: place, running: map[string]*gang{}}
	})
}

func (s *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *Job:
		s.submit(ctx, m)
	case cancel:
		s.cancel(ctx, m.job)
	case *Result:
		if g := s.running[m.Job]; g != nil {
			g.results = append(slices.DeleteFunc(g.results, func(r *Result) bool { return r.Rank == m.Rank }), m)
		}
	case messages.Formed, messages.Restarted, messages.Verdict:
		for _, g := range s.running {
			if g.supervisor.Equal(ctx.Sender()) {
				s.fromSupervisor(ctx, g)
				break
			}
		}
	}
}

func (s *scheduler) fromSupervisor(ctx actor.Context, g *gang) {
	switch m := ctx.Message().(type) {
	case messages.Formed:
		ctx.Send(ctx.Parent(), formed{g.job, m.Epoch})
	case messages.Restarted:
		ctx.Send(ctx.Parent(), restarted{g.job, m.Cause})
	case messages.Verdict:
		ctx.Send(ctx.Parent(), finished{g.job, g.results, m.Restarts, m.Err})
		delete(s.running, g.job.Name)
		s.free += int(g.job.Size)
		s.admit(ctx)
	}
}

func (s *scheduler) submit(ctx actor.Context, job *Job) {
	var err error
	switch {
	case job.Size < 1 || int(job.Size) > s.slots:
		err = fmt.Errorf("size %d is out of range: want 1 to %d, the number of slots", job.Size, s.slots)
	case s.running[job.Name] != nil || s.position(job.Name) >= 0:
		err = errors.New("another job has this name")
	case len(s.queue) == maxQueued:
		err = fmt.Errorf("%d jobs are waiting already", maxQueued)
	}
	if err != nil {
		ctx.Send(ctx.Parent(), finished{job: job, err: err})
		return
	}
	s.queue = append(s.queue, job)
	if s.admit(ctx); len(s.queue) > 0 {
		ctx.Send(ctx.Parent(), queued{job, s.free})
	}
}

// admit lets no job overtake another, so that small ones cannot starve a large one.
func (s *scheduler) admit(ctx actor.Context) {
	for len(s.queue) > 0 && int(s.queue[0].Size) <= s.free {
		job := s.queue[0]
		s.queue = s.queue[1:]
		s.free -= int(job.Size)
		pid := ctx.Spawn(supervisor.Props(supervisor.Config{
			Size:   int(job.Size),
			Member: s.place(job, ctx.Self()),
			Policy: supervisor.RestartFailed,
		}))
		s.running[job.Name] = &gang{job: job, supervisor: pid}
		ctx.Send(ctx.Parent(), started{job})
	}
}

func (s *scheduler) cancel(ctx actor.Context, name string) {
	if g := s.running[name]; g != nil {
		ctx.Send(g.supervisor, messages.EndJob{}) // its slots are free at the verdict
	} else if i := s.position(name); i >= 0 {
		ctx.Send(ctx.Parent(), finished{job: s.queue[i], err: context.Canceled})
		s.queue = slices.Delete(s.queue, i, i+1)
		s.admit(ctx)
	}
}

func (s *scheduler) position(name string) int {
	return slices.IndexFunc(s.queue, func(job *Job) bool { return job.Name == name })
}
