package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/origin"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/netio"
)

// maxNamed bounds the nodes that one line names with host and pid.
const maxNamed = 8

// node is one launcher's membership of the launchers' group.
type node struct {
	*launcher
	agent       *agent
	coordinator *coordinator  // on node 0, once all have met
	group       *muster.Group // the last that formed
}

func (l *launcher) runNode(ctx context.Context) outcome {
	defer l.host.stop()
	id, err := muster.NewID(l.Addr, l.secret)
	if err != nil {
		return failure("--addr: %s", plain(err))
	}
	*origin.Of(&id) = l.placement.Origin
	n := &node{launcher: l, agent: newAgent(l)}
	if l.NodeRank != 0 {
		end, _ := n.attend(ctx, id)
		return end
	}
	cfg := l.rootConfig(id)
	meeting, err := muster.NewRoot(muster.RootConfig{ID: id, Listen: cfg.Listen, Net: cfg.Net, Logger: l.log})
	if err != nil {
		return failure("--addr: %s", plain(err))
	}
	defer func() { _ = meeting.Close() }() // it holds nothing that could be lost
	end, shared := n.attend(ctx, id)
	if !shared {
		meeting.Abort(errors.New(end.Lines[0]))
	}
	return end
}

// attend takes part in every epoch of the launchers' group. It returns the job's
// outcome, and whether the other launchers have it too.
func (n *node) attend(ctx context.Context, id muster.ID) (end outcome, shared bool) {
	defer context.AfterFunc(ctx, func() { n.agent.interrupted(n.interrupt(ctx)) })()
	cfg := muster.Config{
		ID: id, Rank: n.NodeRank, Size: n.Nodes, Net: n.settings.Net,
		FailureTimeout: n.settings.FailureTimeout, Logger: n.log.With().Str("group", "launchers").Logger(),
	}
	// The top of a range is left for the job's root, which must get its port back
	// after a restart.
	cfg.Net.Ports.Last -= (cfg.Net.Ports.Last - cfg.Net.Ports.First) / 2
	join := func(ctx context.Context) (*muster.Group, error) { return muster.Join(ctx, cfg) }
	var loss error
	for {
		patience, cancel := context.WithTimeout(ctx, n.NodeTimeout)
		g, err := join(patience)
		cancel()
		if err != nil {
			return n.unmet(ctx, err, loss), false
		}
		n.group, join = g, g.Rejoin
		if end, loss = n.epoch(g); loss == nil {
			_ = g.Close() // reports that crossed the outcome are left unreceived
			return end, true
		}
		switch {
		case ctx.Err() != nil:
			end = cancelled(n.interrupt(ctx))
		case !errors.Is(loss, muster.ErrLost):
			end = failure("the job failed among its launchers: %s", plain(loss))
		case n.policy() == supervisor.RestartNever:
			end = failure("the job failed: lost the launcher of %s; restarts are off", n.name(blamed(loss)))
		default:
			n.console.say(fmt.Sprintf("lost the launcher of %s; waiting up to %v for it", n.name(blamed(loss)), n.NodeTimeout))
			continue
		}
		_ = g.Close() // the group has failed already
		return end, false
	}
}

func (n *node) interrupt(ctx context.Context) interrupt {
	i, _ := errors.AsType[interrupt](context.Cause(ctx))
	i.Node = n.NodeRank
	return i
}

// epoch works with the other launchers until the job or the group ends.
func (n *node) epoch(g *muster.Group) (outcome, error) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	hellos, err := greet(ctx, g, n.agent.hello())
	if err != nil {
		return outcome{}, err
	}
	known, err := agree(hellos)
	if err != nil {
		return failure("%v", err), nil
	}
	if n.NodeRank == 0 {
		if n.coordinator == nil {
			n.coordinator = n.coordinate(known, hellos)
		}
		n.coordinator.welcome(hellos)
		tasks.Go(func() { n.coordinator.sendOrders(ctx, g) })
		tasks.Go(func() { n.coordinator.takeReports(ctx, g) })
	}
	tasks.Go(func() { n.agent.sendReports(ctx, g) })
	end, err := n.agent.obey(ctx, g)
	if err == nil {
		// No launcher leaves before all have the outcome. A loss changes it no more.
		patience, stop := context.WithTimeout(ctx, n.NodeTimeout)
		defer stop()
		_ = g.Barrier(patience)
	}
	return end, err
}

// unmet explains why the launchers' group did not form, after loss if it had before.
func (n *node) unmet(ctx context.Context, err, loss error) outcome {
	if ctx.Err() != nil {
		return cancelled(n.interrupt(ctx))
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return failure("the launchers cannot meet (each node is a rank here): %s", plain(err))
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
	}
	return end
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

func (l *launcher) rootConfig(id muster.ID) root.Config {
	cfg := root.Config{ID: id, Net: netio.Settings{Family: l.settings.Net.Family, TCPOnly: l.settings.Net.TCPOnly}}
	if l.settings.Net.Advertise != "" { // behind NAT, the ID's address is not this host's
		cfg.Listen = id.Addr()[strings.LastIndex(id.Addr(), ":"):]
	}
	return cfg
}

// jobID returns the ID of the ranks' root, which differs from that of the
// launchers' only in its port, so that no secret has to be sent.
func (l *launcher) jobID(rootPort int) (muster.ID, error) {
	host, _, err := net.SplitHostPort(l.Addr)
	if err != nil {
		return muster.ID{}, err
	}
	return muster.NewID(net.JoinHostPort(host, strconv.Itoa(rootPort)), l.secret)
}

// placeRoot gives a new job a port for its root.
func (l *launcher) placeRoot(j *job) (muster.ID, error) {
	if j.RootPort == 0 {
		candidate := quietPort
		if ports := l.settings.Net.Ports; ports.Last != 0 {
			candidate = func(try int) int { return max(ports.Last-try, ports.First) }
		}
		port, claim, err := reserve(candidate)
		if err != nil {
			return muster.ID{}, err
		}
		l.claim, j.RootPort = claim, port
	}
	return l.jobID(j.RootPort)
}
