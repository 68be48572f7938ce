package supervisor_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// headcount is what a teller reports: how many ranks there are, and how often it has had Work.
type headcount struct{ ranks, works int }

// teller counts the ranks, unless its trouble has taken the epoch's Work.
type teller struct {
	trouble func(actor.Context, messages.Work) bool
	epoch   uint64
	works   int
	sum     []int64
}

func (w *teller) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case messages.Work:
		if w.epoch, w.works, w.sum = m.Group.Epoch, w.works+1, []int64{1}; !w.trouble(ctx, m) {
			ctx.Request(ctx.Sender(), messages.Done{ID: 1}) // whose failure is a second WorkDone
			ctx.Request(ctx.Sender(), messages.AllReduce{Values: messages.NumbersOf(w.sum), Op: messages.Sum})
		}
	case messages.Reply:
		if m.Err == nil {
			ctx.Send(ctx.Parent(), headcount{int(w.sum[0]), w.works})
		}
		ctx.Send(ctx.Parent(), messages.WorkDone{Epoch: w.epoch, Err: m.Err})
	}
}

func tellers(trouble func(actor.Context, messages.Work) bool) supervisor.Worker {
	return func(supervisor.Seat) (*actor.Props, rank.Config) {
		return actor.PropsFromProducer(func() actor.Actor { return &teller{trouble: trouble} }), rank.Config{}
	}
}

// once gives rank 1 trouble in the first epoch.
func once(trouble func(actor.Context)) supervisor.Worker {
	return tellers(func(ctx actor.Context, m messages.Work) bool {
		troubled := m.Group.Rank == 1 && m.Group.Epoch == 1
		if troubled {
			trouble(ctx)
		}
		return troubled
	})
}

// counts checks the reports of a gang, by the number of epochs that each teller has seen.
func (g *gang) counts(ranks int, works ...int) {
	g.t.Helper()
	var got []int
	for range works {
		h := next[headcount](g)
		if got = append(got, h.works); h.ranks != ranks {
			g.t.Errorf("%d ranks were counted, want %d", h.ranks, ranks)
		}
	}
	if slices.Sort(got); !slices.Equal(got, works) {
		g.t.Errorf("the members have seen %v epochs, want %v", got, works)
	}
}

func TestWorkersRejoinAndKeepTheirState(t *testing.T) {
	for want, fail := range map[string]func(actor.Context){
		"broken":            func(ctx actor.Context) { ctx.Send(ctx.Parent(), messages.WorkDone{Err: errBroken}) },
		"given up":          func(ctx actor.Context) { ctx.Send(ctx.Parent(), messages.Fail{Err: errors.New("given up")}) },
		"panicked":          func(actor.Context) { panic(errBroken) },
		"its actor stopped": func(ctx actor.Context) { ctx.Stop(ctx.Self()) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			g := spawn(t, supervisor.Config{Size: 3, Policy: supervisor.RestartFailed, Member: once(fail)})
			if r := next[messages.Restarted](g); r.Cause.Rank != 1 || !strings.Contains(r.Cause.Err.Error(), want) {
				t.Errorf("%+v", r)
			}
			g.counts(3, 1, 2, 2)
			g.succeeds(1)

			g = spawn(t, supervisor.Config{Size: 3, MinSize: 2, VacancyTimeout: time.Second, Policy: supervisor.RestartNever, Member: once(fail)})
			g.counts(2, 2, 2)
			g.succeeds(0)
		})
	}
}

func TestWorkerThatWasDoneWorksAgainAfterALoss(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 2, Spares: 1, Policy: supervisor.RestartFailed, Member: tellers(func(ctx actor.Context, m messages.Work) bool {
		if m.Group.Epoch == 1 {
			ctx.Send(ctx.Parent(), messages.WorkDone{Err: []error{nil, errBroken}[m.Group.Rank]})
		}
		return m.Group.Epoch == 1
	})})
	g.counts(2, 1, 2)
	if v := next[messages.Verdict](g); v.Err != nil || !slices.Equal(seatsOf(v.Lost), []int{1}) {
		t.Errorf("verdict %+v", v)
	}
}

func TestAnAbortIsFinalForWorkers(t *testing.T) {
	formed := make(chan struct{})
	g := spawn(t, supervisor.Config{Size: 3, Policy: supervisor.RestartNever, Member: once(func(ctx actor.Context) {
		<-formed
		ctx.Request(ctx.Sender(), messages.Abort{Cause: errBroken})
	})})
	next[messages.Formed](g)
	close(formed)
	v := next[messages.Verdict](g)
	if !errors.Is(v.Err, muster.ErrAborted) || v.Culprit.Rank != 1 || !strings.Contains(v.Err.Error(), "broken") {
		t.Errorf("verdict %+v", v)
	}
}

func TestWorkerWithoutPropsCannotStart(t *testing.T) {
	none := supervisor.Worker(func(supervisor.Seat) (*actor.Props, rank.Config) { return nil, rank.Config{} })
	if v := next[messages.Verdict](spawn(t, supervisor.Config{Size: 1, Member: none})); !errors.Is(v.Err, messages.ErrCannotStart) {
		t.Errorf("verdict %+v", v)
	}
}

func TestStuckWorkerIsEvictedAndPlaced(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 3, StuckTimeout: time.Second, Policy: supervisor.RestartFailed, Member: once(func(actor.Context) {
		hangUntil(t.Context().Done())
	})})
	if m := next[messages.MemberEvicted](g); m.Member.Rank != 1 || !strings.HasPrefix(m.Where, "supervisor_test.hangUntil") {
		t.Errorf("rank %d was evicted in %q", m.Member.Rank, m.Where)
	}
	g.counts(3, 1, 2, 2)
	g.succeeds(1)
}

func hangUntil(done <-chan struct{}) { <-done }

// The actor of member_test.go knows nothing of pools, and gives its rank no StartID.
func TestActorsInAPoolInheritTheirStart(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 2, Spares: 1, Policy: supervisor.RestartFailed, Member: supervisor.Actor(func(seat supervisor.Seat) *actor.Props {
		return actor.PropsFromProducer(func() actor.Actor { return &worker{seat: seat} })
	})})
	if a, b := next[messages.MemberSeated](g), next[messages.MemberSeated](g); a.StartID == b.StartID || a.Rank+b.Rank != 1 {
		t.Errorf("%+v and %+v", a, b)
	}
	if v := next[messages.Verdict](g); v.Err != nil || fmt.Sprint(v.Lost, v.Restarts) != "[] 0" {
		t.Errorf("verdict %+v", v)
	}
}
