package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank"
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
	resized struct {
		job  *Job
		size int
	}
	reported struct {
		job    *Job
		result *Result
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
	return supervisor.Worker(func(seat supervisor.Seat) (*actor.Props, rank.Config) {
		props := actor.PropsFromProducer(func() actor.Actor { return &trainer{job: job, seat: seat, report: report} })
		return props, rank.Config{FailureTimeout: failureTimeout}
	})
}

// scheduler starts jobs in order of arrival, each when there is a slot for every
// one of its ranks. A gang that got only some would hold them and do nothing. A job
// with a MinSize starts with that many, borrows the slots that are idle, and gives
// them back for the next job.
type scheduler struct {
	slots   int
	place   placer
	queue   []*Job
	running []*gang
}

type gang struct {
	job        *Job
	supervisor *actor.PID
	results    []*Result

	alive, target int
	// Until it has answered every Resize, it may start members up to the highest target.
	highest, unanswered int
}

// slots counts one that is given back until its member has exited.
func (g *gang) slots() int { return max(g.alive, g.target, g.highest) }

func fewest(job *Job) int { return int(cmp.Or(job.MinSize, job.Size)) }

func schedulerProps(slots int, place placer) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return &scheduler{slots: slots, place: place} })
}

func (s *scheduler) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *Job:
		s.submit(ctx, m)
	case cancel:
		s.cancel(ctx, m.job)
	case *Result:
		if g := s.gang(m.Job); g != nil {
			g.results = append(slices.DeleteFunc(g.results, func(r *Result) bool { return r.Rank == m.Rank }), m)
			ctx.Send(ctx.Parent(), reported{g.job, m})
		}
	default:
		if i := slices.IndexFunc(s.running, func(g *gang) bool { return g.supervisor.Equal(ctx.Sender()) }); i >= 0 {
			s.fromSupervisor(ctx, s.running[i])
		}
	}
}

func (s *scheduler) fromSupervisor(ctx actor.Context, g *gang) {
	switch m := ctx.Message().(type) {
	case messages.MemberStarted:
		g.alive++
	case messages.MemberExited:
		g.alive--
		s.admit(ctx)
	case messages.Reply:
		if g.unanswered--; g.unanswered == 0 {
			g.highest = 0
			s.admit(ctx)
		}
	case messages.Formed:
		ctx.Send(ctx.Parent(), formed{g.job, m.Epoch})
	case messages.Resized:
		ctx.Send(ctx.Parent(), resized{g.job, len(m.Seats)})
	case messages.Restarted:
		ctx.Send(ctx.Parent(), restarted{g.job, m.Cause})
	case messages.Verdict:
		ctx.Send(ctx.Parent(), finished{g.job, g.results, m.Restarts, m.Err})
		s.running = slices.DeleteFunc(s.running, func(other *gang) bool { return other == g })
		s.admit(ctx)
	}
}

func (s *scheduler) free() int {
	free := s.slots
	for _, g := range s.running {
		free -= g.slots()
	}
	return free
}

func (s *scheduler) submit(ctx actor.Context, job *Job) {
	var err error
	switch {
	case job.Size < 1 || int(job.Size) > s.slots:
		err = fmt.Errorf("size %d is out of range: want 1 to %d, the number of slots", job.Size, s.slots)
	case job.MinSize < 0 || job.MinSize > job.Size:
		err = fmt.Errorf("min_size %d is out of range: want 0 to %d, its size", job.MinSize, job.Size)
	case s.gang(job.Name) != nil || s.position(job.Name) >= 0:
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
		ctx.Send(ctx.Parent(), queued{job, s.free()})
	}
}

// admit lets no job overtake another, so that small ones cannot starve a large one.
func (s *scheduler) admit(ctx actor.Context) {
	for len(s.queue) > 0 && fewest(s.queue[0]) <= s.free() {
		job := s.queue[0]
		s.queue = s.queue[1:]
		pid := ctx.Spawn(supervisor.Props(supervisor.Config{
			Size: int(job.Size), MinSize: int(job.MinSize), Target: fewest(job),
			Member: s.place(job, ctx.Self()),
			Policy: supervisor.RestartFailed,
		}))
		s.running = append(s.running, &gang{job: job, supervisor: pid, target: fewest(job)})
		ctx.Send(ctx.Parent(), started{job})
	}
	s.lend(ctx)
}

// lend hands out the idle slots, oldest gang first, but for those that the next job needs.
func (s *scheduler) lend(ctx actor.Context) {
	spare := s.slots
	for _, g := range s.running {
		spare -= fewest(g.job)
	}
	if len(s.queue) > 0 && fewest(s.queue[0]) <= spare {
		spare -= fewest(s.queue[0])
	}
	for _, g := range s.running {
		borrowed := min(spare, int(g.job.Size)-fewest(g.job))
		spare -= borrowed
		if target := min(fewest(g.job)+borrowed, g.slots()+s.free()); target != g.target {
			g.highest, g.target = max(g.highest, g.target), target
			g.unanswered++
			ctx.Request(g.supervisor, messages.Resize{Target: target})
		}
	}
}

func (s *scheduler) cancel(ctx actor.Context, name string) {
	if g := s.gang(name); g != nil {
		ctx.Send(g.supervisor, messages.EndJob{}) // its slots are free at the verdict
	} else if i := s.position(name); i >= 0 {
		ctx.Send(ctx.Parent(), finished{job: s.queue[i], err: context.Canceled})
		s.queue = slices.Delete(s.queue, i, i+1)
		s.admit(ctx)
	}
}

func (s *scheduler) gang(name string) *gang {
	if i := slices.IndexFunc(s.running, func(g *gang) bool { return g.job.Name == name }); i >= 0 {
		return s.running[i]
	}
	return nil
}

func (s *scheduler) position(name string) int {
	return slices.IndexFunc(s.queue, func(job *Job) bool { return job.Name == name })
}
