package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func poolConfig(seat supervisor.Seat) muster.Config {
	cfg := config(seat)
	cfg.StartID, cfg.MinSize, cfg.VacancyTimeout, cfg.StuckTimeout = seat.StartID, seat.MinSize, seat.VacancyTimeout, seat.StuckTimeout
	return cfg
}

// crew is a kind of member that allows resizing until the test lets it finish.
type crew struct {
	finish atomic.Int64
	starts atomic.Int32
	kills  sync.Map // by seat, the function that fails its holder
	sizes  sync.Map // by seat, the size of the group in which its holder has finished
}

func (c *crew) member() supervisor.Func {
	return func(ctx context.Context, seat supervisor.Seat) error {
		c.starts.Add(1)
		ctx, kill := context.WithCancelCause(ctx)
		defer kill(nil)
		return muster.Run(ctx, poolConfig(seat), func(ctx context.Context, g *muster.Group) error {
			held := g.Member(g.Rank()).Rank
			c.kills.Store([2]int{int(g.Epoch()), held}, kill)
			for {
				votes := []int64{c.finish.Load(), 1}
				if err := muster.AllReduce(ctx, g, votes, muster.Sum); err != nil {
					return err
				}
				if votes[0] > 0 {
					c.sizes.Store(held, int(votes[1]))
					return nil
				}
				if err := g.AllowResize(ctx); err != nil {
					return err
				}
				time.Sleep(time.Millisecond) // a step's work
			}
		})
	}
}

// atWork waits until the holders of seats are at work in an epoch.
func (c *crew) atWork(t *testing.T, epoch uint64, seats ...int) (kills []context.CancelCauseFunc) {
	t.Helper()
	for deadline := time.Now().Add(testjob.Patience); len(kills) < len(seats); time.Sleep(time.Millisecond) {
		if kill, ok := c.kills.Load([2]int{int(epoch), seats[len(kills)]}); ok {
			kills = append(kills, kill.(context.CancelCauseFunc))
		} else if time.Now().After(deadline) {
			t.Fatalf("seats %v are not at work in epoch %d", seats, epoch)
		}
	}
	return kills
}

// kill fails them together.
func (c *crew) kill(t *testing.T, epoch uint64, seats ...int) {
	t.Helper()
	for _, kill := range c.atWork(t, epoch, seats...) {
		kill(errBroken)
	}
}

// ends lets the crew finish, and checks the seats that have, and who was lost before.
func (c *crew) ends(g *gang, restarts int, seats, lost []int) {
	g.t.Helper()
	c.finish.Store(1)
	v := next[messages.Verdict](g)
	if v.Err != nil || v.Restarts != restarts || !slices.Equal(seatsOf(v.Lost), lost) {
		g.t.Fatalf("verdict %+v, want success after %d restarts and the loss of %v", v, restarts, lost)
	}
	for _, seat := range seats {
		if size, _ := c.sizes.Load(seat); size != len(seats) {
			g.t.Errorf("seat %d has finished in a group of %v, want %d", seat, size, len(seats))
		}
	}
}

func seatsOf(exits []messages.MemberExited) (seats []int) {
	for _, exit := range exits {
		seats = append(seats, exit.Rank)
	}
	slices.Sort(seats)
	return seats
}

// reaches skips to the epoch that has so many seats.
func (g *gang) reaches(size int) messages.Resized {
	g.t.Helper()
	for {
		if m := next[messages.Resized](g); len(m.Seats) == size {
			return m
		}
	}
}

// full returns the first epoch in which all of a pool's seats are taken.
func (g *gang) full(size int) uint64 {
	g.t.Helper()
	for range size - 1 {
		next[messages.MemberSeated](g)
	}
	return next[messages.MemberSeated](g).Epoch
}

const briefly = 50 * time.Millisecond

func TestAPoolShrinksAndStartsNobody(t *testing.T) {
	var c crew
	g := spawn(t, supervisor.Config{Size: 6, MinSize: 3, VacancyTimeout: briefly, Policy: supervisor.RestartNever, MaxRestarts: 1, Member: c.member()})
	c.kill(t, g.full(6), 0, 4)
	if m := g.reaches(4); !slices.Equal(m.Seats, []int{1, 2, 3, 5}) {
		t.Errorf("%+v", m)
	}
	if c.ends(g, 0, []int{1, 2, 3, 5}, []int{0, 4}); c.starts.Load() != 6 {
		t.Errorf("%d starts", c.starts.Load())
	}
}

func TestAFailureIsAnIncidentEvenIfTheGroupShrinks(t *testing.T) {
	var c crew
	g := spawn(t, supervisor.Config{Size: 4, MinSize: 1, VacancyTimeout: briefly, Policy: supervisor.RestartNever, MaxRestarts: 1, Member: c.member()})
	c.kill(t, g.full(4), 1)
	c.kill(t, g.reaches(3).Epoch, 2)
	v := next[messages.Verdict](g)
	if v.Culprit == nil || v.Culprit.Rank != 2 || !strings.Contains(v.Reason, "limit of 1") || !slices.Equal(seatsOf(v.Lost), []int{1, 2}) {
		t.Errorf("verdict %+v", v)
	}
}

func TestTooFewEndWithAVerdictThatSaysWhatFor(t *testing.T) {
	var c crew
	g := spawn(t, supervisor.Config{Size: 3, MinSize: 2, VacancyTimeout: briefly, Policy: supervisor.RestartNever, Member: c.member()})
	c.kill(t, g.full(3), 0)
	c.kill(t, g.reaches(2).Epoch, 2)
	v := next[messages.Verdict](g)
	if v.Culprit == nil || v.Culprit.Rank != 2 || !strings.Contains(v.Err.Error(), "down to 1 of the 2 ranks that it needs") {
		t.Errorf("verdict %+v", v)
	}
}

func TestASpareTakesTheSeatAndIsReplaced(t *testing.T) {
	var c crew
	g := spawn(t, supervisor.Config{Size: 3, Spares: 1, Policy: supervisor.RestartFailed, Member: c.member()})
	idle := map[string]bool{}
	for range 4 {
		m := next[messages.MemberStarted](g)
		if idle[m.StartID] = true; m.Rank != muster.AnyRank {
			t.Errorf("%+v", m)
		}
	}
	for range 3 {
		delete(idle, next[messages.MemberSeated](g).StartID)
	}
	c.kill(t, 1, 1)
	var seated, started, dismissed bool
	for !seated || !started {
		switch m := receive(t, g.events).(type) {
		case messages.MemberSeated:
			if m.Rank != muster.AnyRank {
				if seated = true; m.Rank != 1 || m.Epoch != 2 {
					t.Errorf("%+v", m)
				}
				delete(idle, m.StartID)
			}
		case messages.MemberStarted:
			started, idle[m.StartID] = true, true
		}
	}
	c.finish.Store(1)
	for range 4 {
		m := next[messages.MemberExited](g)
		if dismissed = dismissed || m.Dismissed; m.Dismissed != idle[m.StartID] || !m.Dismissed && m.Err != nil {
			t.Errorf("%+v", m)
		}
	}
	if c.ends(g, 1, []int{0, 1, 2}, []int{1}); !dismissed || c.starts.Load() != 5 {
		t.Errorf("%d starts; a spare was dismissed: %v", c.starts.Load(), dismissed)
	}
}

func TestResizeCostsNoRestart(t *testing.T) {
	for _, policy := range []supervisor.Policy{supervisor.RestartFailed, supervisor.RestartNever} {
		var c crew
		g := spawn(t, supervisor.Config{Size: 5, MinSize: 2, Target: 3, Policy: policy, MaxRestarts: 1, Member: c.member()})
		g.reaches(3)
		for _, target := range []int{5, 2, 4, 2, 3} {
			system.Root.Send(g.pid, messages.Resize{Target: target})
			g.reaches(target)
		}
		if c.ends(g, 0, []int{0, 1, 2}, nil); c.starts.Load() != 3+2+2+1 {
			t.Errorf("%d starts", c.starts.Load())
		}
	}
}

func TestBadPoolSettingsAreRefusedByName(t *testing.T) {
	var c crew
	const failed = supervisor.RestartFailed
	for _, bad := range []struct {
		want string
		cfg  supervisor.Config
	}{
		{"MinSize is 5", supervisor.Config{MinSize: 5, Policy: failed}},
		{"Spares is -1", supervisor.Config{Spares: -1, Policy: failed}},
		{"Target is 1", supervisor.Config{MinSize: 2, Target: 1, Policy: failed}},
		{"Target is 5", supervisor.Config{MinSize: 2, Target: 5, Policy: failed}},
		{"Target is 3", supervisor.Config{Target: 3}},
		{"RestartAll", supervisor.Config{Spares: 1}},
		{"RestartAll", supervisor.Config{MinSize: 2}},
		{"StuckTimeout", supervisor.Config{StuckTimeout: -1}},
	} {
		bad.cfg.Size, bad.cfg.Member = 4, c.member()
		if v := next[messages.Verdict](spawn(t, bad.cfg)); !strings.Contains(fmt.Sprint(v.Err), bad.want) || c.starts.Load() != 0 {
			t.Errorf("want %q before any start, got %v", bad.want, v.Err)
		}
	}

	g := spawn(t, supervisor.Config{Size: 2, MinSize: 1, Policy: failed, Member: c.member()})
	system.Root.Send(g.pid, messages.Resize{})
	if err := next[messages.Reply](g).Err; !strings.Contains(fmt.Sprint(err), "Resize is 0: want MinSize to Size, which is 1 to 2") {
		t.Errorf("the parent got %v", err)
	}
	for target, refused := range map[int]bool{2: false, 3: true} {
		reply, err := system.Root.RequestFuture(g.pid, messages.Resize{Target: target}, testjob.Patience).Result()
		if err != nil || (reply.(messages.Reply).Err != nil) != refused {
			t.Errorf("Resize to %d: %+v, %v", target, reply, err)
		}
	}
	c.ends(g, 0, []int{0, 1}, nil)
}

func TestAPoolSucceedsOnlyIfEveryFinisherDoes(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 3, MinSize: 1, Spares: 1, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		held := muster.AnyRank
		err := muster.Run(ctx, poolConfig(seat), func(_ context.Context, g *muster.Group) error {
			held = g.Member(g.Rank()).Rank
			return nil
		})
		if held == 1 {
			return errBroken
		}
		return err
	})})
	if v := next[messages.Verdict](g); !errors.Is(v.Err, errBroken) || v.Culprit.Rank != 1 || !strings.Contains(v.Reason, "had finished") {
		t.Errorf("verdict %+v", v)
	}
}

func TestMembersThatCloseEndThePoolAndItsSpares(t *testing.T) {
	var worked atomic.Int32
	g := spawn(t, supervisor.Config{Size: 2, Spares: 3, MaxRestarts: 1, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		g, err := muster.Join(ctx, config(seat)) // whose start comes with ctx
		if err != nil {
			return err
		}
		worked.Add(1)
		return errors.Join(g.Barrier(ctx), g.Close())
	})})
	if g.succeeds(0); worked.Load() != 2 {
		t.Errorf("%d members have worked", worked.Load())
	}
}

func TestSparesThatComeAfterTheCloseFormNoSecondJob(t *testing.T) {
	var worked atomic.Int32
	closed := make(chan struct{})
	g := spawn(t, supervisor.Config{Size: 1, Spares: 2, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		if seat.Slot > 0 {
			<-closed
		}
		g, err := muster.Join(ctx, poolConfig(seat))
		if err != nil {
			return err
		}
		if err = g.Close(); worked.Add(1) == 1 {
			close(closed)
			time.Sleep(10 * briefly) // its last words, during which the spares arrive
		}
		return err
	})})
	if g.succeeds(0); worked.Load() != 1 {
		t.Errorf("%d members have worked", worked.Load())
	}
}

func TestPoolNamesWhatAMemberDoesNotPassOn(t *testing.T) {
	for want, join := range map[string]func(context.Context, supervisor.Seat) (context.Context, muster.Config){
		"without its Seat.StartID": func(_ context.Context, seat supervisor.Seat) (context.Context, muster.Config) {
			seat.StartID = ""
			return t.Context(), poolConfig(seat)
		},
		"MinSize: the supervisor says 1": func(ctx context.Context, seat supervisor.Seat) (context.Context, muster.Config) {
			return ctx, config(seat)
		},
	} {
		g := spawn(t, supervisor.Config{Size: 2, MinSize: 1, Policy: supervisor.RestartNever, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			ctx, cfg := join(ctx, seat)
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error { return g.Barrier(ctx) })
		})})
		if v := next[messages.Verdict](g); !strings.Contains(fmt.Sprint(v.Err), want) {
			t.Errorf("want %q, got %v", want, v.Err)
		}
	}
}

func TestPoolWhoseMembersFormNoGroup(t *testing.T) {
	for want, err := range map[string]error{"<nil>": nil, "a member without a seat failed: broken; giving up: the restart limit": errBroken} {
		member := supervisor.Func(func(context.Context, supervisor.Seat) error { return err })
		g := spawn(t, supervisor.Config{Size: 3, MinSize: 2, Spares: 1, Backoff: time.Millisecond, Policy: supervisor.RestartFailed, Member: member})
		if v := next[messages.Verdict](g); !strings.Contains(fmt.Sprint(v.Err), want) {
			t.Errorf("want %q, got %v", want, v.Err)
		}
	}
}

func TestPoolRecoversFromAnAbortAsOneIncident(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 3, Spares: 1, MaxRestarts: 1, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		return muster.Run(ctx, poolConfig(seat), func(ctx context.Context, g *muster.Group) error {
			if g.Epoch() == 1 && g.Rank() == 2 {
				g.Abort(errBroken)
			}
			return g.Barrier(ctx)
		})
	})})
	g.succeeds(1)
}

func TestCancellingAPoolDismissesItsSpares(t *testing.T) {
	var c crew
	g := spawn(t, supervisor.Config{Size: 2, Spares: 1, Policy: supervisor.RestartFailed, Member: c.member()})
	g.full(2)
	system.Root.Send(g.pid, messages.EndJob{Cause: errBroken})
	for range 3 {
		if m := next[messages.MemberExited](g); m.Dismissed != (m.Rank == muster.AnyRank) {
			t.Errorf("%+v", m)
		}
	}
	if v := next[messages.Verdict](g); !errors.Is(v.Err, errBroken) || v.Lost != nil {
		t.Errorf("verdict %+v", v)
	}
}

func TestEvictedMemberThatExitsByItselfIsReportedAsEvicted(t *testing.T) {
	for _, spares := range []int{0, 1} {
		g := spawn(t, supervisor.Config{Size: 2, Spares: spares, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			return muster.Run(ctx, poolConfig(seat), func(ctx context.Context, g *muster.Group) error {
				if g.Epoch() == 1 && g.Rank() == 0 {
					return g.Evict(g.Member(1), errBroken)
				}
				return g.Barrier(ctx)
			})
		})})
		if m := next[messages.MemberEvicted](g); m.Member.Rank != 1 || !strings.Contains(m.Why, "broken") {
			t.Errorf("rank %d was evicted: %s", m.Member.Rank, m.Why)
		}
		for {
			if m := next[messages.MemberExited](g); m.Err != nil && !m.Dismissed {
				if m.Rank != 1 || !strings.Contains(m.Note, "broken") {
					t.Errorf("%+v", m)
				}
				break
			}
		}
		g.succeeds(1)
	}
}

func TestAPoolOutlivesAPanicOfItsRoot(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for _, moment := range []string{"Formed", "Aborted"} {
		var c crew
		sampler := &saboteur{event: moment, times: 1}
		g := spawn(t, supervisor.Config{
			Size: 3, MinSize: 2, VacancyTimeout: time.Second, Policy: supervisor.RestartNever, Member: c.member(),
			Root: root.Config{Listen: "127.0.0.1:0", Logger: zerolog.New(io.Discard).Sample(sampler)},
		})
		c.kill(t, next[messages.Formed](g).Epoch, 0)
		g.reaches(2)
		if c.ends(g, 0, []int{1, 2}, []int{0}); sampler.panics.Load() == 0 {
			t.Error("the root never panicked")
		}
	}
}
