package supervisor_test

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/testkit/memnet"
	"github.com/muster/muster/messages"
)

// farm runs three ranks in memory, which finish in the second epoch. They outlive a
// supervisor, and the next one adopts them, as with launchers.
type farm struct {
	net *memnet.Network
	cfg supervisor.Config
	// slowness delays the start of a replacement, and the exit of a rank that has failed.
	slowness time.Duration

	mu        sync.Mutex
	root      *actor.PID
	ranks     [3]*farmed
	orphaning bool // a supervisor's kills go nowhere
}

type farmed struct {
	*memnet.Process
	farm     *farm
	fail     context.CancelFunc
	exit     func(error)
	rootLink net.Conn
}

// startFarm returns in the first epoch.
func startFarm(t *testing.T, minSize int, slowness time.Duration) (*farm, *gang) {
	f := &farm{net: memnet.New(memnet.Config{}), slowness: slowness}
	f.cfg = supervisor.Config{Size: 3, MinSize: minSize, Policy: supervisor.RestartFailed, Member: f}
	f.cfg.Root = root.Config{Listen: "127.1.0.1:0", Net: muster.NetSettings{Transport: f.net.Start(netip.MustParseAddr("127.1.0.1"))}}
	t.Cleanup(func() { time.Sleep(time.Hour) }) // for the bubble's goroutines to end
	g := spawn(t, f.cfg)
	f.cfg.Root.Listen, f.cfg.Root.ID, f.cfg.Root.LastEpoch = "", next[messages.Listening](g).ID, 1
	next[messages.Formed](g)
	synctest.Wait()
	return f, g
}

func (f *farm) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.root = ctx.Children()[0]; seat.Attempt == 0 && f.ranks[seat.Slot] != nil {
		f.ranks[seat.Slot].exit = exit
		return f.ranks[seat.Slot]
	}
	life, fail := context.WithCancel(context.Background())
	p := &farmed{Process: f.net.Start(netip.AddrFrom4([4]byte{127, 2, 0, byte(seat.Slot)})), farm: f, fail: fail, exit: exit}
	f.ranks[seat.Slot] = p
	cfg := config(seat)
	cfg.StartID, cfg.MinSize, cfg.FailureTimeout, cfg.Net.Transport, cfg.System = seat.StartID, seat.MinSize, time.Second, p, system
	go func() {
		time.Sleep(time.Duration(seat.Attempt) * f.slowness)
		err := muster.Run(life, cfg, func(ctx context.Context, g *muster.Group) error {
			if g.Epoch() == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		if err != nil {
			time.Sleep(f.slowness)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		p.exit(err)
	}()
	return p
}

func (p *farmed) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := p.Process.Dial(ctx, network, address)
	p.farm.mu.Lock()
	defer p.farm.mu.Unlock()
	if p.rootLink == nil {
		p.rootLink = conn
	}
	return conn, err
}

func (p *farmed) Stop() { p.fail() }

func (p *farmed) Kill() {
	p.farm.mu.Lock()
	defer p.farm.mu.Unlock()
	if !p.farm.orphaning {
		p.Crash()
		p.fail()
		p.exit(errBroken)
	}
}

// replaceSupervisor calls meanwhile when the job has no root.
func (f *farm) replaceSupervisor(g *gang, meanwhile func()) *gang {
	f.orphaning = true
	system.Root.Stop(g.pid)
	next[messages.Verdict](g)
	time.Sleep(time.Second)
	f.mu.Lock()
	f.orphaning = false
	f.mu.Unlock()
	meanwhile()
	return spawn(g.t, f.cfg)
}

func TestMemberThatFreezesWithoutALinkToTheRootIsKilled(t *testing.T) {
	loseLink := func(f *farm, g *gang) *gang {
		_ = f.ranks[1].rootLink.Close()
		synctest.Wait()
		f.ranks[1].Pause()
		return g
	}
	for name, c := range map[string]struct {
		minSize int
		freeze  func(*farm, *gang) *gang
	}{
		"new supervisor": {0, func(f *farm, g *gang) *gang { return f.replaceSupervisor(g, func() { f.ranks[1].Pause() }) }},
		"new root": {0, func(f *farm, g *gang) *gang {
			f.ranks[1].Pause()
			system.Root.Stop(f.root)
			return g
		}},
		"lost link":                          {0, loseLink},
		"lost link, in a pool with no slack": {3, loseLink},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := c.freeze(startFarm(t, c.minSize, 0))
				named := next[messages.Unresponsive](g).Member
				if exit := next[messages.MemberExited](g); exit.Rank != named.Rank || exit.Note != poolctl.FrozenNote || c.minSize == 0 && exit.Rank != 1 {
					t.Errorf("%+v is unresponsive, and the exit is %+v", named, exit)
				}
				g.succeeds(1)
			})
		})
	}
}

func TestSlowExitsAndStartsAreNotTakenForFrozen(t *testing.T) {
	for name, strike := range map[string]func(*farm, *gang) *gang{
		"failure": func(f *farm, g *gang) *gang {
			f.ranks[1].fail()
			return g
		},
		"crash in a script": func(f *farm, g *gang) *gang {
			f.ranks[1].Crash()
			f.ranks[1].fail()
			return g
		},
		"new supervisor": func(f *farm, g *gang) *gang {
			g = f.replaceSupervisor(g, f.ranks[1].Crash)
			synctest.Wait()
			f.ranks[1].Kill()
			return g
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := strike(startFarm(t, 0, 5*time.Second))
				if exit := next[messages.MemberExited](g); exit.Rank != 1 || exit.Note != "" {
					t.Errorf("the first exit is %+v", exit)
				}
				g.succeeds(1)
			})
		})
	}
}
