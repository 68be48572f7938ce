package launch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// The launchers of a job form a group, in which each node is a rank. Every node
// has an agent that runs its processes. Node 0 also has the coordinator, which
// runs the job's one supervisor and its root.
//
// Each epoch begins with an all-gather of hellos. Then the coordinator sends
// orders and the agents send reports. Both state all that the sender wants or
// knows rather than what has changed, so a message that is lost with its epoch
// needs no retry, and a new coordinator learns the job from the hellos.
const (
	tagOrders = iota
	tagReport
)

type hello struct {
	Instance string // differs each time that a launcher is started
	Rules    rules
	Ranks    int
	Job      job // zero until the first orders
	Report   report
	Relay    *netio.Address
	History  *history.Cursor // nil if it keeps none
}

// rules must be the same on every node.
type rules struct {
	Policy      supervisor.Policy
	MaxRestarts int
}

// job is what outlives the coordinator.
type job struct {
	Name     string // for the history
	RootPort int
	Restarts int
	// Resting is set while the last restart has been charged, but has started nobody yet.
	Resting bool
	Epoch   uint64 // the ranks' last
	Ranks   []int  // by node
	// Finished is set once a Run has finished. No rank may then be replaced by itself.
	Finished bool
	// Done are the ranks that have exited with 0. Their own launcher may be replaced too.
	Done ranges.Set
	// Version rises with each change of Done.
	Version int
}

// possible reports whether that many launchers can have these numbers of ranks.
func (j job) possible(nodes int) bool {
	return len(j.Ranks) == nodes && slices.Min(j.Ranks) >= 1 && slices.Max(j.Ranks) <= min(maxRanks, limits.Size/nodes)
}

// span returns the ranks of a node, from first up to but excluding end.
func (j job) span(node int) (first, end int) {
	for _, n := range j.Ranks[:node] {
		first += n
	}
	return first, first + j.Ranks[node]
}

func (j job) size() int {
	_, end := j.span(len(j.Ranks) - 1)
	return end
}

type orders struct {
	Job   job
	Lives []order
	// Unlike the rest, each of these is sent once.
	Notes   []string // to print
	Stacks  []stacks
	History *history.Page
	// Interrupt lets each launcher end by itself, should another be lost meanwhile.
	Interrupt *interrupt
	Outcome   *outcome
}

type order struct {
	Rank, Attempt int
	StartID       string
	MasterPort    int
	Stop, Kill    bool
	// Frozen counts the times that the rank has stopped responding, while that is the
	// only reason for Kill. A debugger may then excuse it.
	Frozen int
}

func (o *order) kill() { o.Kill, o.Frozen = true, 0 }

func (o *order) killFrozen() {
	if !o.Kill || o.Frozen > 0 {
		o.Kill, o.Frozen = true, o.Frozen+1
	}
}

type report struct {
	Lives     []lifeReport // each rank's last, those that have ended in order of exit
	Interrupt *interrupt
}

type lifeReport struct {
	Rank, Attempt int
	Exited        bool
	Spared        bool // see process.Freezable
	Exit          *messages.ExitError
	Other         *remoteError
}

func (r lifeReport) err() error {
	switch {
	case r.Exit != nil:
		return r.Exit
	case r.Other != nil:
		return r.Other
	}
	return nil
}

// remoteError is a failure on another node that is not a process's exit.
type remoteError struct {
	Text        string
	Code        int
	CannotStart bool
	abandoned   bool
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Is(target error) bool {
	return e.CannotStart && target == messages.ErrCannotStart || e.abandoned && target == rootctl.ErrAbandoned
}

func exitReport(o order, where string, err error) lifeReport {
	r := lifeReport{Rank: o.Rank, Attempt: o.Attempt, Exited: true}
	var isExit bool
	if r.Exit, isExit = errors.AsType[*messages.ExitError](err); err != nil && !isExit {
		r.Other = &remoteError{Text: fmt.Sprintf("on %s %v", where, err), Code: exitCode(err), CannotStart: errors.Is(err, messages.ErrCannotStart)}
	}
	return r
}

func send[T orders | report](ctx context.Context, g *muster.Group, to, tag int, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return g.Send(ctx, to, tag, data)
}

func receive[T orders | report](ctx context.Context, g *muster.Group, from, tag int) (message T, node int, err error) {
	m, err := g.Recv(ctx, from, tag)
	if err == nil {
		err = json.Unmarshal(m.Data, &message)
	}
	return message, m.From, err
}

func greet(ctx context.Context, g *muster.Group, mine hello) ([]hello, error) {
	data, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	parts, err := g.AllGather(ctx, data)
	hellos := make([]hello, len(parts))
	for node, part := range parts {
		err = errors.Join(err, json.Unmarshal(part, &hellos[node]))
	}
	return hellos, err
}

// agree returns the job that the hellos describe, or how they contradict each other.
func agree(hellos []hello) (job, error) {
	var known job
	for _, h := range hellos {
		if j := h.Job; j.Ranks != nil { // some may have missed the last orders
			known.Name, known.RootPort, known.Ranks = cmp.Or(j.Name, known.Name), j.RootPort, j.Ranks
			known.Restarts, known.Epoch = max(j.Restarts, known.Restarts), max(j.Epoch, known.Epoch)
			known.Finished = known.Finished || j.Finished
			if j.Version > known.Version {
				known.Done, known.Version = j.Done, j.Version
			}
		}
	}
	known.Resting = resting(hellos, known.Restarts)
	ranks := make([]int, len(hellos))
	for node, h := range hellos {
		ranks[node] = h.Ranks
		if h.Rules != hellos[0].Rules {
			return job{}, fmt.Errorf("nodes 0 and %d differ in --restart or --max-restarts", node)
		}
		if node < len(known.Ranks) && h.Ranks != known.Ranks[node] {
			return job{}, fmt.Errorf("node %d had %d ranks and has returned with -n %d", node, known.Ranks[node], h.Ranks)
		}
	}
	if known.Ranks = ranks; !known.possible(len(hellos)) {
		return job{}, errors.New("a node's number of ranks makes no sense")
	}
	known.Done = ranges.FromWire(known.Done, known.size())
	return known, nil
}

// resting reports whether the job is still in the back-off of that restart, by all accounts.
func resting(hellos []hello, restarts int) (is bool) {
	for _, h := range hellos {
		started := slices.ContainsFunc(h.Report.Lives, func(life lifeReport) bool { return life.Attempt >= restarts })
		if started || h.Job.Restarts == restarts && !h.Job.Resting {
			return false
		}
		is = is || h.Job.Resting
	}
	return is
}

// A bell wakes the goroutine that sends a state, however often that has changed.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// each calls do now and after each ring, until it fails or ctx ends.
func (b bell) each(ctx context.Context, do func() error) {
	for do() == nil {
		select {
		case <-b:
		case <-ctx.Done():
			return
		}
	}
}
