package mustertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/memnet"
)

// system runs the actors of all jobs. It is made before any test, since one made inside a
// synctest bubble could not be used outside it.
var system = actor.NewActorSystem(
	actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
	actor.WithDeadLetterThrottleInterval(time.Nanosecond), // for which a dead letter leaves a goroutine
)

// Hosts have loopback addresses, so that a Main which drops cfg.Net dials no other machine.
var rootAddr = netip.AddrFrom4([4]byte{127, 1, 0, 1})

const (
	maxHosts = 1 << 16
	// headStart is how long a killed Main has to return before its replacement starts.
	headStart = 100 * time.Millisecond
)

var errKilled = errors.New("was killed")

// process is one call of Main.
type process struct {
	host     int
	sockets  *memnet.Process
	cancel   context.CancelFunc
	returned chan struct{} // closed when Main has

	// Job.mu guards these two.
	seat     int
	finished bool // Main has returned nil

	mu     sync.Mutex
	actors []*actor.PID
}

func (p *process) hostName() string { return fmt.Sprint("host", p.host) }
func (p *process) alive() bool      { return !isClosed(p.sockets.Crashed()) }

func (p *process) addr() netip.Addr {
	return netip.AddrFrom4([4]byte{127, 2, byte(p.host >> 8), byte(p.host)})
}

// Stop implements supervisor.Handle.
func (p *process) Stop() { p.cancel() }

// Kill implements supervisor.Handle. The sockets go first, so nothing else is heard of.
func (p *process) Kill() {
	p.sockets.Crash()
	p.cancel()
}

// ownSystem returns the shared system, but notes the actors that this process spawns in it.
// A system of its own would cost more than most tests.
func (p *process) ownSystem() *actor.ActorSystem {
	own := *system
	own.Root = system.Root.Copy().WithSpawnMiddleware(func(next actor.SpawnFunc) actor.SpawnFunc {
		return func(in *actor.ActorSystem, id string, props *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
			pid, err := next(in, id, props, parent)
			if err == nil {
				p.mu.Lock()
				p.actors = append(p.actors, pid)
				p.mu.Unlock()
			}
			if !p.alive() {
				p.stopActors()
			}
			return pid, err
		}
	})
	return &own
}

// stopActors ends the calls of a dead process, and the groups that it did not close.
func (p *process) stopActors() {
	p.mu.Lock()
	actors := p.actors
	p.actors = nil
	p.mu.Unlock()
	for _, pid := range actors {
		system.Root.Stop(pid)
	}
}

// transport refuses the dials of a dead process. After any other error, its links would
// go on trying.
type transport struct{ *memnet.Process }

// Dial implements netio.Transport.
func (t transport) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := t.Process.Dial(ctx, network, address)
	if err != nil && isClosed(t.Crashed()) {
		err = syscall.ECONNREFUSED
	}
	return conn, err
}

// starter is the supervisor.Member that runs Main.
type starter struct{ *Job }

// Start implements supervisor.Member.
func (j starter) Start(actors actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err != nil || j.over {
		exit(errKilled)
		return nil
	}
	life, cancel := context.WithCancel(context.Background())
	p := &process{host: seat.Slot, cancel: cancel, returned: make(chan struct{})}
	p.sockets = j.net.Start(p.addr())
	j.id, j.processes[seat.StartID] = seat.ID, p
	j.seat(seat.Rank, p)

	cfg := muster.Config{
		ID: seat.ID, Rank: seat.Rank, Size: seat.Size, StartID: seat.StartID,
		Host: p.hostName(), MinSize: seat.MinSize, FailureTimeout: failureTimeout, VacancyTimeout: seat.VacancyTimeout,
		Net: muster.NetSettings{Transport: transport{p.sockets}}, System: p.ownSystem(),
	}
	// Func turns a panic or a Goexit into an error.
	main := supervisor.Func(func(context.Context, supervisor.Seat) error { return j.cfg.Main(life, cfg) })
	main.Start(actors, seat, func(err error) { exit(j.exited(p, err, life.Err() != nil)) })
	go func() {
		<-p.sockets.Crashed()
		p.stopActors()
		select {
		case <-p.returned:
		case <-time.After(headStart):
			exit(errKilled)
		}
	}()
	return p
}

// exited ends a process whose Main has returned, and says what that counts as.
func (j *Job) exited(p *process, err error, stopped bool) error {
	defer close(p.returned)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !p.alive() {
		return errKilled
	}
	p.Kill()
	if p.finished = err == nil; p.finished || stopped {
		return err
	}
	j.logf("Main on %s has failed: %v", p.hostName(), err)
	if j.failures[p.host]++; j.failures[p.host] == maxFailures {
		j.end(fmt.Errorf("mustertest: Main has failed %d times on %s: %w", maxFailures, p.hostName(), err))
	}
	return err
}
