package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/netio"
)

// coordinatorWait is how long a signal waits for the coordinator to stop the ranks.
const coordinatorWait = time.Second

// node is one launcher's membership of the launchers' group.
type node struct {
	*launcher
	agent       *agent
	coordinator *coordinator  // on node 0, once all have met
	group       *muster.Group // the last that formed
	relay       relay
}

func (l *launcher) runNode(ctx context.Context) outcome {
	defer l.host.stop()
	id, err := l.env.NewID(l.Addr)
	if err != nil {
		return failure("--addr: %s", plain(err))
	}
	*hidden.In(&id) = l.placement.Origin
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
		l.host.stop() // meanwhile the root tells launchers that come late
	}
	return end
}

// attend takes part in every epoch of the launchers' group. It returns the job's
// outcome, and whether the other launchers have it too.
func (n *node) attend(ctx context.Context, id muster.ID) (end outcome, shared bool) {
	defer n.relay.close()
	leave := n.spreadInterrupt(ctx)
	defer func() { leave(shared) }()
	cfg := muster.Config{
		ID: id, Rank: n.NodeRank, Size: n.Nodes.Max, Net: n.settings.Net,
		FailureTimeout: n.settings.FailureTimeout, Logger: n.log.With().Str("group", "launchers").Logger(),
	}
	// The top of a range is left for the job's root, which must get its port back
	// after a restart.
	cfg.Net.Ports.Last -= (cfg.Net.Ports.Last - cfg.Net.Ports.First) / 2
	join := func(ctx context.Context) (*muster.Group, error) { return muster.Join(ctx, cfg) }
	var loss error
	var relapses relapses
	for {
		patience, cancel := context.WithTimeout(ctx, n.NodeTimeout)
		g, err := join(patience)
		cancel()
		if err != nil {
			if errors.Is(err, context.DeadlineExceeded) {
				n.recordLoss(loss)
			}
			return n.unmet(ctx, err, loss), false
		}
		if n.group == nil {
			n.openRelay(ctx, netio.Config{ID: id, Settings: cfg.Net, Logger: cfg.Logger})
		}
		n.group, join = g, g.Rejoin
		began := time.Now()
		if end, loss = n.epoch(g); loss == nil {
			_ = g.Close() // reports that crossed the outcome are left unreceived
			return end, true
		}
		fresh := hasNewcomer(g) || time.Since(began) > steadyAfter+n.settings.FailureTimeout
		delay, hopeless := relapses.add(time.Now(), fresh, n.relay.peers() != nil, n.NodeTimeout)
		switch {
		case ctx.Err() != nil:
			end = cancelled(context.Cause(ctx))
		case !errors.Is(loss, muster.ErrLost):
			end = failure("the job failed among its launchers: %s", plain(loss))
		case n.policy() == supervisor.RestartNever:
			n.recordLoss(loss)
			end = failure("the job failed: lost the launcher of %s; restarts are off", n.name(blamed(loss)))
			end.Lines = append(end.Lines, lossLine(loss))
		case hopeless:
			end = unreachable(relapses.count, loss)
		default:
			n.notify(fmt.Sprintf("lost the launcher of %s; waiting up to %v for it", n.name(blamed(loss)), n.NodeTimeout))
			if len(blamed(loss)) > 1 { // a broken link, whose address matters
				n.notify(lossLine(loss))
			}
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
			continue
		}
		leave(false)  // first, or the others would take the close for the cause
		_ = g.Close() // the group has failed already
		return end, false
	}
}

func (n *node) openRelay(ctx context.Context, cfg netio.Config) {
	// In a narrow range, the ranks, the group and the job's root come first.
	if ports := n.settings.Net.Ports; ports.Last != 0 && ports.Last-ports.First+1 < n.Ranks.Max+3 {
		return
	}
	if err := n.relay.listen(ctx, cfg, n.cancel); err != nil {
		n.log.Info().Err(err).Msg("signals will not reach this launcher while another is away")
	}
}

// spreadInterrupt tells the coordinator of the signal that ends ctx. Since that may be
// out of reach, it goes on to stop this node's ranks and to use the relay, after
// coordinatorWait or on leave, unless all nodes share an outcome by then.
func (n *node) spreadInterrupt(ctx context.Context) (leave func(shared bool)) {
	leaving, done := make(chan bool, 1), make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(done)
		i, _ := errors.AsType[interrupt](context.Cause(ctx))
		n.agent.interrupted(i)
		select {
		case shared := <-leaving:
			if shared {
				return
			}
		case <-time.After(coordinatorWait):
		}
		n.host.each((*process.Process).Stop)
		if i.Node == n.NodeRank {
			n.relay.tell(relayed{n.agent.instance, i})
		}
	})
	var once sync.Once
	return func(shared bool) {
		once.Do(func() {
			// The function may not have begun yet, though ctx has ended.
			if leaving <- shared; ctx.Err() != nil || !disarm() {
				<-done
			}
		})
	}
}

// epoch works with the other launchers until the job or the group ends.
func (n *node) epoch(g *muster.Group) (outcome, error) {
	ctx, cancel := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	mine := n.agent.hello()
	mine.Relay = n.relay.address
	hellos, err := greet(ctx, g, mine)
	if err != nil {
		return outcome{}, err
	}
	n.relay.hellos.Store(&hellos)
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
	return l.env.NewID(net.JoinHostPort(host, strconv.Itoa(rootPort)))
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
