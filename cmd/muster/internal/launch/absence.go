package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/ranges"
)

const (
	// maxNamed bounds the nodes that one line names with host and pid.
	maxNamed = 8

	// A relapse is an epoch that is lost within steadyAfter though no launcher has
	// been replaced, as behind a firewall.
	steadyAfter     = time.Minute
	minRelapses     = 5
	relapseDelay    = 100 * time.Millisecond // doubles with each
	maxRelapseDelay = 5 * time.Second
)

// relapses counts the epochs in a row that the same launchers have lost.
type relapses struct {
	count int
	since time.Time
}

// add records a lost epoch, and returns how long to wait before the next. Launchers
// that have never worked together get one more try, and others go on for patience.
func (r *relapses) add(now time.Time, fresh, met bool, patience time.Duration) (delay time.Duration, giveUp bool) {
	if fresh || r.count == 0 {
		*r = relapses{count: 1, since: now}
		return 0, false
	}
	r.count++
	delay = min(relapseDelay<<min(r.count-2, minRelapses+1), maxRelapseDelay)
	return delay, !met || (r.count > minRelapses && now.Sub(r.since) >= patience)
}

func hasNewcomer(g *muster.Group) bool {
	for node := range g.Size() {
		if g.Member(node).Since == g.Epoch() {
			return true
		}
	}
	return false
}

func lossLine(loss error) string { return "the loss (each node is a rank here): " + plain(loss) }

// unreachable explains why launchers that are all running have given up.
func unreachable(tries int, loss error) outcome {
	end := failure("the job failed: its launchers lost each other %d times in a row (each node is a rank here): %s", tries, plain(loss))
	end.Lines = append(end.Lines, "--addr's port is not enough: set MUSTER_PORTS to a range that every host's firewall admits")
	return end
}

// unmet explains why the launchers' group did not form, after loss if it had before.
func (n *node) unmet(ctx context.Context, err, loss error) outcome {
	if ctx.Err() != nil {
		return cancelled(context.Cause(ctx))
	}
	if i, found := interruptIn(err.Error()); found {
		return cancelled(i)
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		end := failure("the launchers cannot meet (each node is a rank here): %s", plain(err))
		if loss != nil {
			end.Lines = append(end.Lines, lossLine(loss))
		}
		return end
	}
	missing := blamed(err)
	if len(missing) == 0 {
		missing = blamed(loss)
	}
	if len(missing) == 0 {
		missing = []int{0} // it runs the root that has not answered
	}
	verb := "return"
	if loss == nil {
		verb = "arrive"
	}
	end := failure("the job failed: the launcher of %s did not %s within %v", n.name(missing), verb, n.NodeTimeout)
	if errors.Is(err, muster.ErrNoRoot) {
		end.Lines = append(end.Lines, plain(err))
	} else {
		end.Lines = append(end.Lines, "the launchers meet at "+n.Addr)
	}
	return end
}

// recordLoss records the ranks of a launcher that the job ends for. No supervisor hears of
// them, so each launcher does it, under IDs that they all come to.
func (n *node) recordLoss(loss error) {
	job, nodes := n.agent.job, blamed(loss)
	if len(nodes) != 1 || nodes[0] >= len(job.Ranks) {
		return
	}
	for rank, end := job.span(nodes[0]); rank < end; rank++ {
		if !job.Done.Has(rank) {
			n.records.Record(history.Event{
				Kind: history.Loss, Rank: new(rank), Cause: history.Machine,
				Text: fmt.Sprintf("rank %d %v", rank, lostWith(nodes[0])), ID: fmt.Sprintf("%s-rank-%d", cmp.Or(job.Name, history.NewName()), rank),
			})
		}
	}
}

func blamed(err error) []int {
	if e, ok := errors.AsType[*muster.Error](err); ok {
		return e.Ranks
	}
	return nil
}

// name returns text such as "node 1 (node-b pid 4121)".
func (n *node) name(nodes []int) string {
	if n.group == nil || len(nodes) > maxNamed {
		return "node " + ranges.Of(nodes...).String()
	}
	var names []string
	for _, node := range nodes {
		m := n.group.Member(node)
		names = append(names, fmt.Sprintf("node %d (%s pid %d)", node, m.Host, m.PID))
	}
	return strings.Join(names, ", ")
}
