package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/messages"
)

var errUnplugged = errors.New("unplugged")

// machines supply a pool with the members of a crew. Those outlive a supervisor that is stopped.
type machines struct {
	crew
	patience time.Duration
	tells    chan func(any)

	mu     sync.Mutex
	bySlot map[int]*machine
}

type machine struct {
	id   string
	stop context.CancelFunc
	exit func(error)
}

func (m *machine) Stop() { m.stop() }
func (*machine) Kill()   {}

func (ms *machines) Supply(tell func(any)) time.Duration {
	ms.tells <- tell
	return ms.patience
}

func (ms *machines) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.bySlot[seat.Slot]; m != nil && m.id == seat.StartID {
		m.exit = exit
		return m
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &machine{seat.StartID, stop, exit}
	ms.bySlot[seat.Slot] = m
	go func() {
		defer stop()
		err := ms.member()(ctx, seat)
		ms.mu.Lock()
		defer ms.mu.Unlock()
		m.exit(err)
	}()
	return m
}

func (ms *machines) in(slot int) *machine {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return ms.bySlot[slot]
}

// unplug ends a member so that only Lose tells of it.
func (ms *machines) unplug(slot int) {
	m := ms.in(slot)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m.exit = func(error) {}
	m.stop()
}

func (ms *machines) supply(t *testing.T, cfg supervisor.Config) (g *gang, tell func(any)) {
	if ms.tells == nil {
		ms.tells, ms.bySlot = make(chan func(any), 1), map[int]*machine{}
	}
	cfg.Member, cfg.Policy, cfg.MaxRestarts = ms, supervisor.RestartFailed, 1
	g = spawn(t, cfg)
	return g, receive(t, ms.tells)
}

func TestMachinesArriveLeaveAndAreLostAtNoCost(t *testing.T) {
	var ms machines
	g, tell := ms.supply(t, supervisor.Config{Size: 4, MinSize: 1, VacancyTimeout: briefly})
	tell(poolctl.Complete{})
	tell(poolctl.Open{Slots: []int{10}})
	g.reaches(1)
	tell(poolctl.Open{Slots: []int{20, 21, 30}})
	g.reaches(4)
	tell(poolctl.Leave{Slots: []int{10}})
	if m := next[messages.MemberExited](g); !m.Dismissed || m.Rank != 0 || !errors.Is(m.Err, messages.ErrEvicted) {
		t.Errorf("%+v", m)
	}
	var lost []int
	for left, slot := range []int{30, 21} {
		ms.unplug(slot)
		tell(poolctl.Lose{Slots: []int{slot}, Cause: errUnplugged})
		var exit messages.MemberExited
		for resized := false; !resized || exit.Err == nil; {
			switch m := receive(t, g.events).(type) {
			case messages.MemberExited:
				exit = m
			case messages.Resized:
				resized = len(m.Seats) == 2-left
			}
		}
		if lost = append(lost, exit.Rank); !errors.Is(exit.Err, errUnplugged) {
			t.Errorf("%+v", exit)
		}
	}
	slices.Sort(lost)
	if ms.ends(g, 0, []int{1 + 2 + 3 - lost[0] - lost[1]}, lost); ms.starts.Load() != 4 {
		t.Errorf("%d starts", ms.starts.Load())
	}
}

func TestTooFewMachinesAreWaitedForAndThenNamed(t *testing.T) {
	ms := machines{patience: time.Second}
	g, tell := ms.supply(t, supervisor.Config{Size: 2})
	tell(poolctl.Complete{})
	tell(poolctl.Open{Slots: []int{0, 1}})
	next[messages.Formed](g)
	ms.unplug(1)
	tell(poolctl.Lose{Slots: []int{1}})
	v := next[messages.Verdict](g)
	if !strings.Contains(fmt.Sprint(v.Err), "down to 1 of the 2 ranks that it needs, and waits for 1 more, and none came within 1s") || len(v.Lost) != 1 {
		t.Errorf("verdict %+v", v)
	}
}

func TestNewSupervisorAdoptsTheLivingAndGoesOnWithoutTheDead(t *testing.T) {
	var ms machines
	cfg := supervisor.Config{Size: 3, MinSize: 2, VacancyTimeout: time.Second}
	g, tell := ms.supply(t, cfg)
	cfg.Root = root.Config{ID: next[messages.Listening](g).ID}
	tell(poolctl.Complete{})
	tell(poolctl.Open{Slots: []int{0, 1, 2}})
	seats := map[string]int{}
	for range 3 {
		m := next[messages.MemberSeated](g)
		seats[m.StartID] = m.Rank
	}
	ms.atWork(t, 1, 0, 1, 2)
	system.Root.Stop(g.pid)
	next[messages.Verdict](g)
	awaitFree(t, cfg.Root.ID.Addr())
	ms.unplug(2)

	cfg.Root.LastEpoch = 1
	g, tell = ms.supply(t, cfg)
	var want []int
	for slot := range 2 {
		id := ms.in(slot).id
		want = append(want, seats[id])
		tell(poolctl.Adopt{Slot: slot, StartID: id, Seat: seats[id], Epoch: 1})
	}
	tell(poolctl.Complete{})
	slices.Sort(want)
	if m := g.reaches(2); m.Epoch != 2 || !slices.Equal(m.Seats, want) {
		t.Errorf("%+v, want the seats %v in epoch 2", m, want)
	}
	if ms.ends(g, 0, want, nil); ms.starts.Load() != 3 {
		t.Errorf("%d starts", ms.starts.Load())
	}
}

// awaitFree waits for a root that was stopped to let go of its port.
func awaitFree(t *testing.T, addr string) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		listener, err := net.Listen("tcp", addr)
		if err == nil && listener.Close() == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
