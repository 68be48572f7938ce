package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// maxNotes bounds the lines that are kept for a node that is away.
const maxNotes = 256

// coordinator is the supervisor's Member in a job across hosts. It turns starts
// and stops into orders, and reports into exits.
type coordinator struct {
	changed bell
	cancel  context.CancelCauseFunc
	records *records

	mu        sync.Mutex
	job       job
	nodes     []nodeState
	lives     []*remoteLife // by rank; nil where none runs
	started   int           // the latest attempt of any
	port      masterPort
	interrupt *interrupt
	outcome   *outcome
	// inherited holds, by rank, what became of the processes that an earlier
	// coordinator started. The supervisor's first start adopts them.
	inherited map[int]lifeReport
}

type nodeState struct {
	instance   string
	first, end int // its ranks
	stale      bool
	notes      []string
	stacks     []stacks
	history    *history.Cursor
}

type remoteLife struct {
	order
	coordinator *coordinator
	node        int
	sent        bool // the node may have started it
	spared      bool // set before the exit
	exit        func(error)
}

// coordinate starts the job's supervisor, or takes the place of one that died.
func (l *launcher) coordinate(known job, hellos []hello) *coordinator {
	ctx, cancel := context.WithCancelCause(context.Background())
	c := &coordinator{changed: newBell(), cancel: cancel, records: l.records, job: known, lives: make([]*remoteLife, known.size()), inherited: map[int]lifeReport{}}
	for node, h := range hellos {
		first, end := known.span(node)
		c.nodes = append(c.nodes, nodeState{instance: h.Instance, first: first, end: end})
		for rank := first; rank < end && known.RootPort != 0; rank++ {
			c.inherited[rank] = lifeReport{Rank: rank, Attempt: -1, Exited: true, Other: lostWith(node)}
			if known.Done.Has(rank) {
				c.inherited[rank] = lifeReport{Rank: rank, Attempt: -1, Exited: true}
			}
		}
		for _, life := range h.Report.Lives {
			c.inherited[life.Rank] = life
		}
	}
	c.job.Name = cmp.Or(known.Name, history.NewName())
	l.records.SetJob(c.job.Name)
	id, err := l.placeRoot(&c.job)
	if err != nil {
		c.end(failure("the job's root: %s", plain(err)))
		return c
	}
	cfg := l.gang(known.size(), c, l.rootConfig(id))
	cfg.PriorRestarts, cfg.PriorFinish, cfg.Root.LastEpoch = known.Restarts, known.Finished, known.Epoch
	judged := map[int]bool{} // ranks whose exit the history has already
	if known.Resting {
		// The new supervisor inherits the failure too, and charges that restart again.
		cfg.PriorRestarts--
		for rank, life := range c.inherited {
			judged[rank] = life.Exited && life.Attempt >= 0
		}
	}
	story := chronicle{publish: c.publish, maxRestarts: l.MaxRestarts, epoch: known.Epoch, size: cfg.Size, restarts: known.Restarts}
	story.begin()
	go func() {
		verdict := supervisor.Run(ctx, nil, cfg, func(event any) {
			if exit, ok := event.(messages.MemberExited); ok && judged[exit.Rank] {
				delete(judged, exit.Rank)
			} else {
				story.observe(event)
			}
			switch e := event.(type) {
			case messages.Formed:
				c.formed(e.Epoch)
			case messages.Finished:
				c.finished()
			case messages.MemberEvicted:
				c.evicted(e)
			case messages.Restarted:
				c.restarted(e, restartLine(e, l.MaxRestarts))
			}
		})
		story.blamed(verdict.Culprit)
		c.end(judge(verdict))
	}()
	return c
}

// lostWith is the exit of a rank whose launcher has been replaced. The rank is still
// running if that launcher was only stopped or cut off.
func lostWith(node int) *remoteError {
	return &remoteError{Text: fmt.Sprintf("died with the launcher of node %d", node), Code: codeFailed, abandoned: true}
}

// Start implements supervisor.Member.
func (c *coordinator) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	life := &remoteLife{order: order{Rank: seat.Rank, Attempt: seat.Attempt, StartID: seat.StartID}, coordinator: c, exit: exit}
	for seat.Rank >= c.nodes[life.node].end {
		life.node++
	}
	c.lives[seat.Rank] = life
	if seat.Attempt >= c.job.Restarts && c.job.Resting {
		c.job.Resting = false
		c.touchAll()
	}
	c.job.Restarts, c.started = max(c.job.Restarts, seat.Attempt), max(c.started, seat.Attempt)
	if last, adopt := c.inherited[seat.Rank]; adopt {
		delete(c.inherited, seat.Rank)
		life.Attempt, life.sent = last.Attempt, true
		c.update(last)
		return life
	}
	if c.job.Done.Has(seat.Rank) { // only RestartAll runs a finished rank again, and then all of them
		c.setDone(nil)
		c.touchAll()
	}
	var err error
	if life.MasterPort, err = c.port.of(seat.Attempt); err != nil {
		c.exited(life, err)
	}
	c.touch(life.node)
	return life
}

func (l *remoteLife) Stop() { l.change(func(o *order) { o.Stop = true }) }
func (l *remoteLife) Kill() { l.change((*order).kill) }

// KillFrozen implements process.Freezable.
func (l *remoteLife) KillFrozen() { l.change((*order).killFrozen) }

// Spared implements process.Freezable.
func (l *remoteLife) Spared() bool { return l.spared }

func (l *remoteLife) change(edit func(*order)) {
	l.coordinator.mu.Lock()
	defer l.coordinator.mu.Unlock()
	edit(&l.order)
	l.coordinator.touch(l.node)
}

func (c *coordinator) setDone(ranks ranges.Set) {
	c.job.Done = ranks
	c.job.Version++
}

func (c *coordinator) touch(node int) {
	c.nodes[node].stale = true
	c.changed.ring()
}

func (c *coordinator) touchAll() {
	for node := range c.nodes {
		c.touch(node)
	}
}

func (c *coordinator) exited(life *remoteLife, err error) {
	c.lives[life.Rank] = nil
	if err == nil && !life.order.Stop {
		c.setDone(c.job.Done.Union(ranges.Of(life.Rank)))
		if life.node == 0 { // or else its own launcher remembers, and the news can wait
			c.touchAll()
		}
	}
	life.exit(err)
}

func (c *coordinator) update(r lifeReport) {
	if _, waiting := c.inherited[r.Rank]; waiting {
		c.inherited[r.Rank] = r
	} else if life := c.lives[r.Rank]; life != nil && r.Exited && r.Attempt == life.Attempt {
		life.spared = r.Spared
		c.exited(life, r.err())
	}
}

func (c *coordinator) take(node int, r report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, life := range r.Lives {
		if life.Rank >= c.nodes[node].first && life.Rank < c.nodes[node].end {
			c.update(life)
		}
	}
	if r.Interrupt != nil && c.interrupt == nil {
		c.interrupt = r.Interrupt
		c.cancel(*r.Interrupt)
		c.touchAll()
	}
}

// welcome begins an epoch. The ranks of launchers that have been replaced fail
// first, because what the others will report follows from that.
func (c *coordinator) welcome(hellos []hello) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node, h := range hellos {
		n := &c.nodes[node]
		for _, life := range c.lives[n.first:n.end] {
			if life != nil && life.sent && h.Instance != n.instance {
				c.exited(life, lostWith(node))
			}
		}
		n.instance, n.history = h.Instance, h.History
		c.touch(node)
	}
}

func (c *coordinator) publish(e history.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Publish(e)
	for node := range c.nodes {
		if c.nodes[node].history != nil {
			c.touch(node)
		}
	}
}

func (c *coordinator) formed(epoch uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job.Epoch = epoch
	c.touchAll()
}

func (c *coordinator) finished() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job.Finished = true
	c.touchAll()
}

func (c *coordinator) restarted(r messages.Restarted, line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job.Restarts = max(c.job.Restarts, r.Attempt)
	c.job.Resting = c.started < c.job.Restarts
	c.note(line)
}

func (c *coordinator) evicted(e messages.MemberEvicted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node := range c.nodes {
		if n := &c.nodes[node]; e.Member.Rank >= n.first && e.Member.Rank < n.end {
			n.stacks = append(n.stacks, stacksOf(e))
		}
	}
	c.note(evictionLines(e)...)
}

func (c *coordinator) note(lines ...string) {
	for node := range c.nodes {
		if n := &c.nodes[node]; len(n.notes) < maxNotes {
			n.notes = append(n.notes, lines...)
		}
	}
	c.touchAll()
}

func (c *coordinator) end(o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcome = new(c.records.seal(o))
	c.port.release()
	c.touchAll()
}

// orders returns what a node should be told, if that has changed.
func (c *coordinator) orders(node int) (o orders, changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &c.nodes[node]
	if !n.stale {
		return orders{}, false
	}
	o = orders{Job: c.job, Notes: n.notes, Stacks: n.stacks, Interrupt: c.interrupt, Outcome: c.outcome}
	n.stale, n.notes, n.stacks = false, nil, nil
	if o.History, n.stale = c.records.Read(n.history); n.stale {
		o.Outcome = nil // the node would leave without the rest
		c.changed.ring()
	}
	for _, life := range c.lives[n.first:n.end] {
		if life != nil {
			life.sent = true
			o.Lives = append(o.Lives, life.order)
		}
	}
	return o, true
}

func (c *coordinator) sendOrders(ctx context.Context, g *muster.Group) {
	c.changed.each(ctx, func() error {
		for node := range g.Size() {
			if o, changed := c.orders(node); changed {
				if err := send(ctx, g, node, tagOrders, o); err != nil && !errors.Is(err, muster.ErrPeerClosed) {
					return err
				}
			}
		}
		return nil
	})
}

func (c *coordinator) takeReports(ctx context.Context, g *muster.Group) {
	for {
		r, node, err := receive[report](ctx, g, muster.AnyRank, tagReport)
		if err != nil {
			if _, fromGroup := errors.AsType[*muster.Error](err); !fromGroup {
				g.Abort(fmt.Errorf("the report of node %d: %w", node, err))
			}
			return
		}
		c.take(node, r)
	}
}
