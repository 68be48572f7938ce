package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/internal/testkit/memnet"
)

// system is made outside any bubble, so that all of them can use it.
var system = actor.NewActorSystem(
	actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
	actor.WithDeadLetterThrottleInterval(time.Nanosecond),
)

// node is a process, as far as checkpoints go: a Store on a host. A test carries nodes from
// one group to the next, and so decides exactly who is lost, new or back.
type node struct {
	*checkpoint.Store
	host string
}

// cluster makes nodes, and runs groups of them on a network in memory.
type cluster struct {
	t    *testing.T
	cfg  checkpoint.Config
	rank muster.Config // the settings that all ranks share
	seed uint64
}

// bubble runs a test on a fake clock, on which a call that hangs costs no time.
func bubble(t *testing.T, cfg checkpoint.Config, test func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // for the time-outs of crashed ranks
		test(&cluster{t: t, cfg: cfg})
	})
}

// nodes returns a new one for each letter, which names its host.
func (c *cluster) nodes(hosts string) (nodes []node) {
	for _, host := range hosts {
		n := node{checkpoint.New(c.cfg), string(host)}
		c.t.Cleanup(func() { _ = n.Close() }) // tests that care close it themselves
		nodes = append(nodes, n)
	}
	return nodes
}

// replace returns the nodes with new ones at those ranks.
func (c *cluster) replace(nodes []node, ranks ...int) []node {
	nodes = slices.Clone(nodes)
	for _, rank := range ranks {
		nodes[rank] = c.nodes(nodes[rank].host)[0]
	}
	return nodes
}

// rank is a node in one group.
type rank struct {
	node
	ctx     context.Context
	g       *muster.Group
	process *memnet.Process
	net     *memnet.Network
}

func (r rank) crashed() bool {
	select {
	case <-r.process.Crashed():
		return true
	default:
		return false
	}
}

// run forms a group of the nodes, and returns each one's result.
func (c *cluster) run(nodes []node, work func(rank) error) []error {
	c.t.Helper()
	c.seed++
	net := memnet.New(memnet.Config{Seed: c.seed, Delay: time.Millisecond})
	start := func(n int) *memnet.Process { return net.Start(netip.AddrFrom4([4]byte{192, 0, 2, byte(n + 1)})) }
	root, err := muster.NewRoot(muster.RootConfig{Listen: "192.0.2.1:0", System: system, Net: muster.NetSettings{Transport: start(0)}})
	must(c.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	errs := make([]error, len(nodes))
	var joined, worked, closed sync.WaitGroup
	joined.Add(len(nodes))
	worked.Add(len(nodes))
	for i, n := range nodes {
		closed.Go(func() {
			cfg, process := c.rank, start(i+1)
			cfg.ID, cfg.Rank, cfg.Size, cfg.Host = root.ID(), i, len(nodes), n.host
			cfg.System, cfg.Net.Transport = system, process
			g, err := muster.Join(ctx, cfg)
			joined.Done()
			joined.Wait()
			if errs[i] = err; err == nil {
				errs[i] = work(rank{n, ctx, g, process, net})
				defer func() {
					if healthy, err := g.Err() == nil, g.Close(); healthy && errors.Is(err, muster.ErrUnreceived) {
						c.t.Errorf("rank %d: %v", i, err)
					}
				}()
			}
			worked.Done()
			worked.Wait()
		})
	}
	worked.Wait()
	if ctx.Err() != nil {
		c.t.Errorf("the group hung: %v", errs)
	}
	closed.Wait()
	must(c.t, root.Close())
	return errs
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantAll checks that every error matches kind, if that is not nil, and has these words.
func wantAll(t *testing.T, errs []error, kind error, words ...string) {
	t.Helper()
	for rank, err := range errs {
		if _, typed := errors.AsType[*muster.Error](err); !typed || kind != nil && !errors.Is(err, kind) ||
			slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
			t.Fatalf("rank %d got %v; want a *muster.Error that matches %v and has %q", rank, err, kind, words)
		}
	}
}

// state is what one Save saves. No two have the same bytes, whatever their steps.
type state struct {
	step  uint64
	parts [][]byte
}

// newState returns parts of uneven lengths around size, of which the third is empty.
func (c *cluster) newState(step uint64, ranks, size int) *state {
	c.seed++
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], c.seed)
	s, random := &state{step: step}, rand.NewChaCha8(seed)
	for rank := range ranks {
		part := make([]byte, size+rank*7)
		if rank == 2 {
			part = nil
		}
		_, _ = random.Read(part) // it never fails
		s.parts = append(s.parts, part)
	}
	return s
}

func (r rank) save(s *state) error {
	part := slices.Clone(s.parts[r.g.Rank()])
	defer clear(part) // Save has copied it
	return r.Save(r.ctx, r.g, s.step, part)
}

func (c *cluster) save(nodes []node, step uint64) *state {
	c.t.Helper()
	s := c.newState(step, len(nodes), 100)
	must(c.t, c.run(nodes, func(r rank) error { return r.save(s) })...)
	return s
}

// restored is what one rank got.
type restored struct {
	step   uint64
	sizes  []int
	lo, hi int
	data   []byte
}

// restore asks for an equal share, and a few bytes of each neighbour's.
func (r rank) restore() (got restored, err error) {
	got.step, got.data, err = r.Restore(r.ctx, r.g, func(sizes []int) (lo, hi int) {
		total := 0
		for _, size := range sizes {
			total += size
		}
		got.sizes = sizes
		got.lo, got.hi = max(total*r.g.Rank()/r.g.Size()-5, 0), min(total*(r.g.Rank()+1)/r.g.Size()+5, total)
		return got.lo, got.hi
	})
	data := got.data
	got.data = slices.Clone(data)
	clear(data) // it is the caller's
	return got, err
}

func (got restored) is(s *state) bool {
	return s != nil && got.step == s.step &&
		slices.EqualFunc(got.sizes, s.parts, func(size int, part []byte) bool { return size == len(part) }) &&
		bytes.Equal(got.data, slices.Concat(s.parts...)[got.lo:got.hi])
}

// restore returns the state that all nodes restore, which must be one of those allowed. A
// nil one allows ErrNone.
func (c *cluster) restore(nodes []node, allowed ...*state) *state {
	c.t.Helper()
	s, errs := c.tryRestore(nodes, allowed...)
	if s == nil && slices.Contains(allowed, nil) {
		wantAll(c.t, errs, checkpoint.ErrNone)
	} else {
		must(c.t, errs...)
	}
	return s
}

// tryRestore is restore, but leaves errors to the caller if all ranks have one.
func (c *cluster) tryRestore(nodes []node, allowed ...*state) (*state, []error) {
	c.t.Helper()
	got := make([]restored, len(nodes))
	errs := c.run(nodes, func(r rank) (err error) {
		got[r.g.Rank()], err = r.restore()
		return err
	})
	if !slices.Contains(errs, nil) {
		return nil, errs
	}
	must(c.t, errs...)
	for _, s := range allowed {
		if !slices.ContainsFunc(got, func(got restored) bool { return !got.is(s) }) {
			return s, errs
		}
	}
	var steps []string
	for _, one := range got {
		steps = append(steps, fmt.Sprintf("step %d, allowed state #%d", one.step, slices.IndexFunc(allowed, one.is)))
	}
	c.t.Fatalf("the ranks restored %q", steps)
	return nil, nil
}

func (c *cluster) wantGone(nodes []node, words ...string) {
	c.t.Helper()
	_, errs := c.tryRestore(nodes)
	wantAll(c.t, errs, checkpoint.ErrGone, words...)
	if errors.Is(errs[0], checkpoint.ErrNone) {
		c.t.Fatalf("%v also matches ErrNone", errs[0])
	}
}

func (c *cluster) close(nodes []node) {
	c.t.Helper()
	for _, n := range nodes {
		must(c.t, n.Close())
	}
}
