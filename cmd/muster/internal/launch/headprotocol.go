package launch

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/netio"
)

// Where machines come and go, the launchers form no group. Each is a worker, with one
// link to the head: the process of muster root --nodes, which has the job's supervisor
// and root. The head speaks first. After that each side states all that it wants or
// knows whenever that changes, so nothing needs a retry. Workers also keep the head's
// memory, from which another head takes the job over.

// terms must be the same for every worker. The head has them from the first.
type terms struct {
	Nodes                        Span
	Ranks, Spares                int // of each worker
	Restart                      string
	MaxRestarts                  int
	Grace, NodeTimeout           time.Duration
	VacancyTimeout, StuckTimeout time.Duration
	FailureTimeout               time.Duration
}

func (t terms) slots() int { return t.Ranks + t.Spares }

// possible reports whether a launcher's flags can give these terms.
func (t terms) possible(nodes int) bool {
	_, known := policies[t.Restart]
	return known && t.Ranks >= 1 && t.Ranks <= limits.Size/nodes && t.Spares >= 0 && t.Spares <= maxRanks-t.Ranks
}

// pooled reports whether the ranks change their group's size, and not the launchers.
func (t terms) pooled() bool { return t.Restart != restartAll }

// differ returns the first setting in which two terms differ, as each would give it.
func (t terms) differ(other terms) (mine, theirs string) {
	list := func(t terms) []string {
		return []string{
			fmt.Sprint("-n ", t.Ranks), fmt.Sprint("--spares ", t.Spares), "--restart " + t.Restart,
			fmt.Sprint("--max-restarts ", t.MaxRestarts), fmt.Sprint("--grace ", t.Grace), fmt.Sprint("--node-timeout ", t.NodeTimeout),
			fmt.Sprint("--vacancy-timeout ", t.VacancyTimeout), fmt.Sprint("--stuck-timeout ", t.StuckTimeout),
			fmt.Sprint("MUSTER_FAILURE_TIMEOUT=", t.FailureTimeout),
		}
	}
	others := list(other)
	for i, setting := range list(t) {
		if setting != others[i] {
			return setting, others[i]
		}
	}
	return "", ""
}

// identity names one start of a worker.
type identity struct {
	Instance string
	Host     string
	PID      int
	Address  netio.Address // of its host, as other hosts reach that
	// Reachable is set by a head that has reached it there. Only then does a refusal mean
	// that it has exited, and not that a firewall or another network is in the way.
	Reachable bool
}

func (i identity) String() string { return fmt.Sprintf("%s pid %d", i.Host, i.PID) }

// memory is all that a head knows beyond the workers' own processes.
type memory struct {
	Job string // random; empty until a head has begun the job
	// Reign counts the heads that have had the job, and Version the changes under each.
	Reign, Version int
	// Roster has the workers of the last epoch, or of the last attempt by their node ranks.
	Roster   []identity
	Epoch    uint64
	Finished bool
	Charged  int      // incidents
	Lost     []string // for the verdict

	// These are for --restart all. Running is set until the last attempt is being ended.
	Attempt int
	Running bool
	Layout  layout
}

// possible reports whether the roster names no worker twice, and none that the job has no room for.
func (m *memory) possible(t terms, nodes int) bool {
	if t.pooled() { // a worker may hold as little as one seat
		nodes *= t.Ranks
	}
	named := map[string]bool{}
	for _, who := range m.Roster {
		named[who.Instance] = true
	}
	return len(named) == len(m.Roster) && len(named) <= nodes
}

func (m *memory) newerThan(other *memory) bool {
	return slices.Compare([]int{m.Reign, m.Version}, []int{other.Reign, other.Version}) > 0
}

// workerReport is all that a worker says.
type workerReport struct {
	// Inquiry comes from muster status instead, which wants a census.
	Inquiry bool

	Identity identity
	Terms    terms
	// These are only in the first report on a link. History is nil if the worker keeps none.
	Memory  *memory
	History *history.Cursor
	// Moves counts the times that it has come to another head than the one before.
	Moves      int
	Lives      []lifeState
	MasterPort int // is free for the next attempt
	Leaving    bool
	Interrupt  *interrupt
}

// headOrders is all that a head says.
type headOrders struct {
	Head string // differs each time that one is started
	// Memory is nil until this head has the job. Until then a worker keeps its processes.
	Memory *memory
	// Lives has the last of each slot. A worker kills any other.
	Lives     []lifeOrder
	Interrupt *interrupt
	Outcome   *outcome // for this worker, which then exits
	Census    *jobs.Census

	// Unlike the rest, these are sent once.
	Notes   []string
	Stacks  []stacks
	History *history.Page
}

// lifeOrder is about one process. Its Rank is AnyRank in a pool.
type lifeOrder struct {
	order
	Slot, Size int
	Layout     layout
	// Seat is the one that it holds, or AnyRank. It held LastSeat in Epoch, unless that is 0.
	Seat, LastSeat int
	Epoch          uint64
	// Judged is set once a supervisor has dealt with its failure.
	Judged bool
}

// lifeState is what has become of an order.
type lifeState struct {
	Order lifeOrder
	End   lifeReport
	// CutOff is set if its worker has ended it for being out of touch with the head.
	CutOff  bool
	PID     int
	Started time.Time
}
