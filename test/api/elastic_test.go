package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

const anyRank = muster.AnyRank

func atLeast(n int) option { return func(c *muster.Config) { c.MinSize = n } }

func vacancy(d time.Duration) option { return func(c *muster.Config) { c.VacancyTimeout = d } }

func onHost(name string) option { return func(c *muster.Config) { c.Host = name } }

func seatsOf(g *muster.Group) (seats []int) {
	for rank := range g.Size() {
		seats = append(seats, g.Member(rank).Rank)
	}
	return seats
}

func seatOf(g *muster.Group) int { return g.Member(g.Rank()).Rank }

// holdSeats checks that the groups are an epoch of those seats, and that it works.
func holdSeats(ctx context.Context, t *testing.T, groups []*muster.Group, seats ...int) {
	t.Helper()
	equal(t, "members", len(groups), len(seats))
	each(t, groups, func(g *muster.Group) error {
		all, err := muster.AllGather(ctx, g, []int{seatOf(g)})
		if got := slices.Concat(all...); err == nil && (!slices.Equal(got, seats) || !slices.Equal(seatsOf(g), seats)) {
			return fmt.Errorf("the seats are %v and the members %v, want %v", got, seatsOf(g), seats)
		}
		return err
	})
}

// doomed joins a rank that crash ends without a goodbye.
func (j *job) doomed(rank int, options ...option) (joined *pending[*muster.Group], crash func()) {
	endpoint, err := muster.NewEndpoint(j.config(rank))
	must(j.t, err)
	crash = func() { must(j.t, endpoint.Close()) }
	j.t.Cleanup(crash)
	return j.join(rank, append(options, func(c *muster.Config) { c.Endpoint = endpoint })...), crash
}

func (j *job) awaitSpares(n int) *muster.Report {
	j.t.Helper()
	return j.await(fmt.Sprint(n, " spares"), func(r *muster.Report) bool { return len(r.Spares) == n })
}

func allowResize(ctx context.Context, t *testing.T, groups []*muster.Group) (resized bool) {
	t.Helper()
	var failed int
	for _, call := range startEach(t, groups, func(g *muster.Group) error { return g.AllowResize(ctx) }) {
		if err := call.err(); err != nil {
			fails(t, err).is(muster.ErrResizing, muster.ErrLost).blames()
			failed++
		}
	}
	if failed != 0 && failed != len(groups) {
		t.Fatalf("%d of %d ranks got ErrResizing", failed, len(groups))
	}
	return failed > 0
}

// resize calls AllowResize until the root's news has reached a member, and rejoins.
func resize(ctx context.Context, t *testing.T, groups []*muster.Group) []*muster.Group {
	t.Helper()
	for !allowResize(ctx, t, groups) {
		must(t, ctx.Err())
	}
	return values(rejoin(ctx, t, groups...))
}

func TestGroupShrinksAroundTheDead(t *testing.T) {
	t.Parallel()
	const wait = 2 * time.Second
	j := newJob(t, 6, atLeast(3), vacancy(wait))
	first, crashFirst := j.doomed(0)
	fourth, crashFourth := j.doomed(3)
	groups := values(j.joinAll(1, 2, 4, 5))
	first.value()
	fourth.value()
	crashFirst()
	crashFourth()
	began := time.Now()
	groups = values(rejoin(j.ctx, t, groups...))
	if time.Since(began) < wait {
		t.Error("it did not wait for the vacant seats")
	}
	holdSeats(j.ctx, t, groups, 1, 2, 4, 5)
	g := groups[2]
	equal(t, "rank, size, epoch and since", []int{g.Rank(), g.Size(), int(g.Epoch()), int(g.Member(2).Since)}, []int{2, 4, 2, 1})
	equal(t, "ranks of seats", []int{g.RankOf(-1), g.RankOf(0), g.RankOf(1), g.RankOf(3), g.RankOf(5), g.RankOf(6)}, []int{-1, -1, 0, -1, 3, -1})

	report := j.await("an epoch", func(r *muster.Report) bool { return r.Epoch == 2 })
	equal(t, "state", []any{report.State, report.MinSize, report.Ranks[0].State, report.Blamed}, []any{messages.JobRunning, 3, messages.RankVacant, []int(nil)})
	g.Abort(errors.New("enough"))
	poisoned(t, groups[0]).blames(4)
}

func TestFirstEpochFormsShortAndGrowsAtAllowResize(t *testing.T) {
	j := newJob(t, 4, atLeast(2), vacancy(100*time.Millisecond))
	groups := values(j.joinAll(1, 3))
	holdSeats(j.ctx, t, groups, 1, 3)
	equal(t, "resized with nobody waiting", allowResize(j.ctx, t, groups), false)

	late := j.join(2)
	report := j.await("a newcomer", func(r *muster.Report) bool { return r.Resize != "" })
	equal(t, "state", report.State, messages.JobRunning)
	contains(t, report.Verdict, "waiting for AllowResize", "rank 2")
	holdSeats(j.ctx, t, groups, 1, 3)
	late.stillWaits()

	groups = append(resize(j.ctx, t, groups), late.value())
	holdSeats(j.ctx, t, groups, 1, 2, 3)
	equal(t, "first epochs", []uint64{late.value().Member(0).Since, late.value().Member(1).Since}, []uint64{1, 2})
	equal(t, "resized again", allowResize(j.ctx, t, groups), false)
}

func TestSpareTakesTheSeatThatWasHeldOnItsHost(t *testing.T) {
	j := newJob(t, 3)
	victim, crash := j.doomed(1, onHost("b"))
	groups := values([]*pending[*muster.Group]{j.join(0, onHost("a")), j.join(2, onHost("a"))})
	victim.value()
	far := j.join(anyRank, onHost("c"))
	j.awaitSpares(1)
	near := j.join(anyRank, onHost("b"))
	equal(t, "verdict", j.awaitSpares(2).Blamed, nil)

	crash()
	groups = append(values(rejoin(j.ctx, t, groups...)), near.value())
	holdSeats(j.ctx, t, groups, 0, 1, 2)
	equal(t, "seat and first epoch", []int{seatOf(near.value()), int(near.value().Member(1).Since)}, []int{1, 2})
	far.stillWaits()

	byNumber := j.join(1)
	j.awaitSpares(2)
	equal(t, "resized with no seat vacant", allowResize(j.ctx, t, groups), false)
	must(t, groups[0].Close())
	fails(t, far.err()).is(muster.ErrPeerClosed)
	fails(t, byNumber.err()).is(muster.ErrPeerClosed)
}

func TestAnyRanksAreSeatedHostByHost(t *testing.T) {
	for _, size := range []int{6, 400} { // the larger table goes from rank to rank
		j := newJob(t, size)
		endpoint, err := muster.NewEndpoint(j.config(0))
		must(t, err)
		t.Cleanup(func() { must(t, endpoint.Close()) })
		var joining []*pending[*muster.Group]
		for i := range size {
			joining = append(joining, j.join(anyRank, onHost(fmt.Sprintf("host-%040d", i%(size/2))), func(c *muster.Config) { c.Endpoint = endpoint }))
		}
		groups := values(joining)
		holdSeats(j.ctx, t, groups, upTo(size)...)
		for rank := 0; rank < size; rank += 2 {
			equal(t, "host of a neighbour", groups[0].Member(rank+1).Host, groups[0].Member(rank).Host)
		}
	}
}

func TestRankThatWasLeftOutComesBackAsANewcomer(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3, atLeast(2), impatient).cabled()
	j.options = append(j.options, vacancy(time.Second))
	groups := j.form()
	j.cables[1].Cut()
	poisoned(t, groups[0]).blames(1)
	others := values(rejoin(j.ctx, t, groups[0], groups[2]))
	holdSeats(j.ctx, t, others, 0, 2)

	j.cables[1].Mend()
	back := rejoin(j.ctx, t, groups[1])[0]
	others = resize(j.ctx, t, others)
	holdSeats(j.ctx, t, append(others, back.value()), 0, 1, 2)
	equal(t, "first epoch", back.value().Member(1).Since, 3)
}

func TestSlowMemberIsWaitedForAndTooFewSayWhatFor(t *testing.T) {
	j := newJob(t, 3, atLeast(2), vacancy(200*time.Millisecond))
	victim, crash := j.doomed(2)
	groups := values(j.joinAll(0, 1))
	if groups[0].Size() < 3 { // the third was late
		groups = resize(j.ctx, t, groups)
	}
	victim.value()
	crash()
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	waiting := rejoin(ctx, t, groups[0])[0]
	contains(t, j.await("a wait", func(r *muster.Report) bool { return r.WaitsFor != "" }).Verdict, "rank 1 to rejoin")
	giveUp()
	fails(t, waiting.err()).says("1 of 3 ranks", "missing 1-2", "waiting for rank 1 to rejoin")

	fails(t, rejoin(within(t, time.Second), t, groups[1])[0].err()).says("waiting for 1 more, since an epoch needs 2 ranks")
}

func TestAnotherRootNeedsEveryMember(t *testing.T) {
	t.Parallel()
	j := rootless(t, 3, atLeast(1), vacancy(time.Nanosecond), impatient).cabled()
	j.startRoot()
	groups := j.form()
	j.cables[2].Cut() // it may be carrying on at the first root
	j.stopRoot()
	j.startRoot()
	waiting := rejoin(j.ctx, t, groups[0], groups[1])
	j.await("both", func(r *muster.Report) bool {
		return r.WaitsFor == "rank 2 of the last epoch to check in or be reported dead, since the job may be going on elsewhere"
	})
	j.cables[2].Mend()
	groups = values(append(waiting, rejoin(j.ctx, t, groups[2])...))
	holdSeats(j.ctx, t, groups, 0, 1, 2)
}

func TestRestartedRootThatHasHeardFromAllMayShrinkTheJob(t *testing.T) {
	j := rootless(t, 3, atLeast(2), vacancy(time.Nanosecond))
	j.startRoot()
	victim, crash := j.doomed(0)
	groups := values(j.joinAll(1, 2))
	victim.value()
	j.stopRoot()
	j.startRoot()
	j.awaitState(messages.RankRunning, 0, 1, 2)
	j.awaitState(messages.RankRunning, 0, 1, 2) // by which the root has had its own answers
	crash()
	holdSeats(j.ctx, t, values(rejoin(j.ctx, t, groups...)), 1, 2)
}

func TestSparesAloneNeverCarryAJobOn(t *testing.T) {
	j := newJob(t, 1)
	only, crash := j.doomed(anyRank)
	only.value()
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	spare := j.joinUntil(ctx, anyRank)
	j.awaitSpares(1)
	crash()
	contains(t, j.await("a wait", func(r *muster.Report) bool { return r.WaitsFor != "" }).WaitsFor, "rank 0 of the last epoch")
	giveUp()
	fails(t, spare.err()).is(context.Canceled)
}

func TestRunGoesOnAtEachSizeAndSparesLearnOfTheFinish(t *testing.T) {
	j := newJob(t, 3, atLeast(1), vacancy(time.Nanosecond))
	sizes, done := make(chan int, 16), make(chan struct{})
	work := func(ctx context.Context, g *muster.Group) error {
		if seatOf(g) == 0 {
			sizes <- g.Size()
		}
		for g.Size() < 3 {
			if err := g.AllowResize(ctx); err != nil {
				return err
			}
		}
		<-done
		return nil
	}
	var runs []*task
	for size := 1; size <= 3; size++ {
		runs = append(runs, j.run(work, anyRank)...)
		equal(t, "size", receive(t, "an epoch", sizes), size)
	}
	spare := j.run(work, anyRank)[0]
	j.awaitSpares(1)
	close(done)
	values(runs)
	fails(t, spare.err()).is(muster.ErrFinished)
}

func TestBadElasticSettingsAreRefusedByName(t *testing.T) {
	j := newJob(t, 3)
	fails(t, j.join(0, atLeast(4)).err()).says("MinSize is 4", "Size, which is 3")
	fails(t, j.join(0, vacancy(-1)).err()).says("VacancyTimeout")
	first, second := j.join(0, atLeast(2)), j.join(anyRank, atLeast(3))
	fails(t, first.err()).is(muster.ErrRejected).says("two values of MinSize", "says 2", "says 3")
	fails(t, second.err()).is(muster.ErrRejected)

	ctx, groups := form(t, 2)
	for _, parts := range [][]*muster.Group{split(ctx, t, groups, oneColor), {groups[0].Local(), groups[1].Local()}} {
		for _, call := range startEach(t, parts, func(g *muster.Group) error { return g.AllowResize(ctx) }) {
			fails(t, call.err()).says("only the world group can resize")
		}
		healthy(ctx, t, parts...)
	}
	fails(t, groups[0].Evict(muster.Member{Rank: 1}, nil)).says("no member of this group")
	fails(t, groups[0].Evict(groups[0].Member(7), nil)).says("no member of this group")
	healthy(ctx, t, groups...)
}
