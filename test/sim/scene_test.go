package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

// sceneTimeout is long, so that a cut outlasts a collective without being a loss.
const sceneTimeout = 10 * time.Second

// scene is a job whose every step a test directs. It has an outside root, and a
// network that delivers at once.
type scene struct {
	*testing.T
	ctx      context.Context
	net      *memnet.Network
	system   *actor.ActorSystem
	id       muster.ID
	root     *muster.Root
	rootNode *node
	started  int
	nodes    []*node         // by rank
	world    []*muster.Group // by rank

	frozen    stall // of all ranks at once
	calls     []*pending
	endpoints []*muster.Endpoint
}

// node is a process at an address of its own.
type node struct {
	*memnet.Process
	addr      netip.Addr
	cfg       muster.Config
	frozen    stall
	jobFrozen *stall
}

func (n *node) WaitWhileFrozen() {
	n.frozen.wait(nil)
	n.jobFrozen.wait(nil)
}

// direct plays a scene under a fake clock.
func direct(t *testing.T, play func(*scene)) {
	// Go 1.26's race detector crashes if two threads of a bubble each set a timer
	// that is due already, as many ranks do at one instant.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	system := new(systemPool).take(1)[0]
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s := &scene{T: t, ctx: ctx, net: memnet.New(memnet.Config{}), system: system}
		var err error
		s.id, err = muster.NewID(netip.AddrPortFrom(testAddr(0), rootPort).String(), "secret")
		s.must(err)
		s.rootNode = s.start()
		s.startRoot()
		t.Cleanup(s.tearDown)
		play(s)
	})
}

// tearDown runs once the context has ended and the faults have healed.
func (s *scene) tearDown() {
	var closing sync.WaitGroup
	for _, call := range s.calls {
		if call.wait() == nil && call.group != nil {
			closing.Go(func() { _ = call.group.Close() }) // most scenes end in poison
		}
	}
	closing.Wait()
	for _, endpoint := range s.endpoints {
		closing.Go(func() { _ = endpoint.Close() })
	}
	closing.Wait()
	s.must(s.root.Close())
	time.Sleep(sceneTimeout) // for links to linger
}

func (s *scene) start() *node {
	n := &node{addr: testAddr(s.started), jobFrozen: &s.frozen}
	s.started++
	n.Process = s.net.Start(n.addr)
	n.cfg = muster.Config{
		ID: s.id, Host: fmt.Sprint("h", s.started), FailureTimeout: sceneTimeout,
		System: s.system, Net: muster.NetSettings{Transport: n},
	}
	return n
}

// startRoot starts a process with a root at the root's address.
func (s *scene) startRoot() {
	s.rootNode.Process = s.net.Start(s.rootNode.addr)
	var err error
	s.root, err = muster.NewRoot(muster.RootConfig{ID: s.id, System: s.system, Net: muster.NetSettings{Transport: s.rootNode.Process}})
	s.must(err)
}

// form starts a node for each count, with that many ranks, and returns once
// they have all joined and opened their links.
func (s *scene) form(counts ...int) {
	for _, count := range counts {
		n := s.start()
		if count > 1 {
			endpoint, err := muster.NewEndpoint(n.cfg)
			s.must(err)
			n.cfg.Endpoint = endpoint
			s.endpoints = append(s.endpoints, endpoint)
		}
		s.nodes = append(s.nodes, slices.Repeat([]*node{n}, count)...)
	}
	var joins []*pending
	for rank, n := range s.nodes {
		joins = append(joins, s.join(n, rank, len(s.nodes)))
	}
	for _, join := range joins {
		s.must(join.wait())
		s.world = append(s.world, join.group)
	}
	time.Sleep(promptly)
}

// apart returns the counts for ranks that each have a node of their own.
func apart(size int) []int { return slices.Repeat([]int{1}, size) }

func (s *scene) join(n *node, rank, size int) *pending {
	cfg := n.cfg
	cfg.Rank, cfg.Size = rank, size
	return s.open(func() (*muster.Group, error) { return muster.Join(s.ctx, cfg) })
}

func (s *scene) rejoin(g *muster.Group) *pending {
	return s.open(func() (*muster.Group, error) { return g.Rejoin(s.ctx) })
}

// cut holds back what one node sends to another, until heal or the scene's end.
func (s *scene) cut(from, to *node) (heal func()) {
	heal = s.net.Cut(from.addr, to.addr)
	s.Cleanup(heal)
	return heal
}

// freeze pauses a node until the scene's end.
func (s *scene) freeze(n *node) { s.Cleanup(n.Pause()) }

// allowSuspension must come before the ranks start. Its result stops them all for a
// time, with their clocks.
func (s *scene) allowSuspension() (suspend func(time.Duration)) {
	s.system.Root.WithSpawnMiddleware(func(actor.SpawnFunc) actor.SpawnFunc {
		return func(system *actor.ActorSystem, id string, props *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
			return actor.DefaultSpawner(system, id, props.Clone(beforeEach(func(any) { s.frozen.wait(nil) })), parent)
		}
	})
	return func(d time.Duration) {
		defer s.frozen.hold()()
		time.Sleep(d)
	}
}

// pending is a call that runs in the background.
type pending struct {
	done  chan struct{}
	group *muster.Group
	err   error
}

func (p *pending) wait() error {
	<-p.done
	return p.err
}

// open starts a call that makes a group, which is closed at the scene's end.
func (s *scene) open(call func() (*muster.Group, error)) *pending {
	p := &pending{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.group, p.err = call()
	}()
	s.calls = append(s.calls, p)
	return p
}

// barrier has a rank enter one on the world group.
func (s *scene) barrier(rank int, limit time.Duration) *pending {
	return s.open(func() (*muster.Group, error) {
		ctx, cancel := context.WithTimeout(s.ctx, limit)
		defer cancel()
		return nil, s.world[rank].Barrier(ctx)
	})
}

// barrierWithout has all ranks but some enter one, and returns their calls by rank.
func (s *scene) barrierWithout(limit time.Duration, absent ...int) map[int]*pending {
	calls := map[int]*pending{}
	for rank := range s.world {
		if !slices.Contains(absent, rank) {
			calls[rank] = s.barrier(rank, limit)
		}
	}
	return calls
}

// split has each rank split the world with its color.
func (s *scene) split(colors ...int) (calls []*pending) {
	for rank, color := range colors {
		calls = append(calls, s.open(func() (*muster.Group, error) { return s.world[rank].Split(s.ctx, color, 0) }))
	}
	return calls
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// blames checks that an error is of a kind, and names just those ranks.
func (s *scene) blames(err, kind error, ranks ...int) {
	s.Helper()
	if e, typed := errors.AsType[*muster.Error](err); !typed || !errors.Is(err, kind) || !slices.Equal(e.Ranks, ranks) {
		s.Fatalf("got %v; want %q, naming ranks %v", err, kind, ranks)
	}
}
