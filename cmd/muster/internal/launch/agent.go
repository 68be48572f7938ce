package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
)

var errSenselessOrders = errors.New("the orders of node 0 make no sense")

// agent carries out the coordinator's orders on one node.
type agent struct {
	*launcher
	instance string
	changed  bell
	job      job
	lives    map[int]*agentLife // each rank's last

	mu    sync.Mutex
	state report
}

type agentLife struct {
	order
	child *child
}

func newAgent(l *launcher) *agent {
	return &agent{launcher: l, instance: rand.Text(), changed: newBell(), lives: map[int]*agentLife{}}
}

func (a *agent) hello() hello {
	return hello{Instance: a.instance, Rules: rules{a.policy(), a.MaxRestarts}, Ranks: a.Ranks.Max, Job: a.job, Report: a.report(), History: a.records.Cursor()}
}

func (a *agent) report() report {
	a.mu.Lock()
	defer a.mu.Unlock()
	return report{slices.Clone(a.state.Lives), a.state.Interrupt}
}

func (a *agent) record(life lifeReport) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state.Lives = slices.DeleteFunc(a.state.Lives, func(r lifeReport) bool { return r.Rank == life.Rank })
	a.state.Lives = append(a.state.Lives, life)
	if life.Exited {
		a.changed.ring()
	}
}

// interrupted asks the coordinator to cancel the job.
func (a *agent) interrupted(i interrupt) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state.Interrupt = &i
	a.changed.ring()
}

func (a *agent) sendReports(ctx context.Context, g *muster.Group) {
	a.changed.each(ctx, func() error { return send(ctx, g, 0, tagReport, a.report()) })
}

// obey carries out orders until the job or the epoch ends.
func (a *agent) obey(ctx context.Context, g *muster.Group) (outcome, error) {
	for {
		o, _, err := receive[orders](ctx, g, 0, tagOrders)
		if err != nil {
			return outcome{}, err
		}
		a.takeNews(o.Notes, o.History, o.Stacks, o.Interrupt)
		if o.Outcome != nil {
			return *o.Outcome, nil
		}
		if err := a.carryOut(o); err != nil {
			return outcome{}, err
		}
	}
}

func (a *agent) carryOut(o orders) error {
	id, err := a.jobID(o.Job.RootPort)
	if err != nil {
		return err
	}
	if !o.Job.possible(a.Nodes.Max) {
		return errSenselessOrders
	}
	size := o.Job.size()
	first, end := o.Job.span(a.NodeRank)
	if slices.ContainsFunc(o.Lives, func(want order) bool { return want.Rank < first || want.Rank >= end }) {
		return errSenselessOrders
	}
	a.job = o.Job
	a.list(id, size)
	for _, want := range o.Lives {
		life := a.lives[want.Rank]
		if life == nil || life.Attempt < want.Attempt {
			life = &agentLife{}
			a.lives[want.Rank] = life
			a.record(lifeReport{Rank: want.Rank, Attempt: want.Attempt})
			seat := supervisor.Seat{ID: id, Rank: want.Rank, Size: size, Attempt: want.Attempt, StartID: want.StartID, Slot: want.Rank - first}
			at := layout{Node: a.NodeRank, Nodes: a.Nodes.Max, MasterPort: want.MasterPort, Restarts: want.Attempt}
			started := make(chan *child, 1)
			life.child = a.host.start(seat, at, func(err error) {
				r := exitReport(want, fmt.Sprint("node ", a.NodeRank), err)
				r.Spared = (<-started).Spared()
				a.record(r)
			})
			started <- life.child
		}
		life.child.obey(life.order, want)
		life.order = want
	}
	return nil
}
