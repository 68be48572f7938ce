package api_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/muster/muster"
)

// subset returns each listed rank's view, in the order listed.
func subset(t *testing.T, groups []*muster.Group, tag int, ranks ...int) (views []*muster.Group) {
	t.Helper()
	for _, rank := range ranks {
		view, err := groups[rank].Subset(ranks, tag)
		must(t, err)
		views = append(views, view)
	}
	return views
}

func TestSubsetIsNumberedAsGiven(t *testing.T) {
	ctx, groups := form(t, 5, onHosts("ab"))
	views := subset(t, groups, 0, 4, 0, 3)
	for i, view := range views {
		equal(t, "rank", view.Rank(), i)
		equal(t, "members", seatsOf(view), []int{4, 0, 3})
	}
	each(t, views, func(g *muster.Group) error { return everyCollective(ctx, g, 100) })
	must(t, views[0].Send(ctx, 2, 1, nil))
	m, err := views[2].Recv(ctx, muster.AnyRank, 1)
	must(t, err)
	equal(t, "sender", m.From, 0)

	nested := subset(t, views, 0, 2, 0)
	equal(t, "members of a subset's subset", seatsOf(nested[0]), []int{3, 4})
	healthy(ctx, t, nested...)
}

func TestSubsetNeedsNoCommunication(t *testing.T) {
	j := newJob(t, 2).cabled()
	groups := j.form()
	j.cables[0].Cut()
	early, err := groups[0].Subset([]int{1, 0}, 3)
	must(t, err)
	equal(t, "local size", groups[0].Local().Size(), 2)
	j.cables[0].Mend()

	must(t, early.Send(j.ctx, 0, 0, []byte("before the view exists")))
	healthy(j.ctx, t, groups...)
	must(t, recvExactly(j.ctx, subset(t, groups, 3, 1, 0)[0], 1, 0, []byte("before the view exists")))
}

func TestEachSubsetHasItsOwnTagsAndOrder(t *testing.T) {
	ctx, groups := form(t, 2)
	spaces := [][]*muster.Group{groups, subset(t, groups, 0, 0, 1), subset(t, groups, 1, 0, 1), subset(t, groups, 0, 1, 0), split(ctx, t, groups, oneColor)}
	var collectives []*task
	for i, space := range spaces {
		must(t, space[0].Send(ctx, 1, 0, pattern(i, 4)))
		collectives = append(collectives, do(t, func() error { return everyCollective(ctx, space[0], i) }))
	}
	for i := len(spaces) - 1; i >= 0; i-- {
		must(t, recvExactly(ctx, spaces[i][1], muster.AnyRank, muster.AnyTag, pattern(i, 4)))
		must(t, everyCollective(ctx, spaces[i][1], i))
	}
	values(collectives)
	healthy(ctx, t, spaces[1][0], subset(t, groups, 0, 0, 1)[1]) // asking again gives the same view
}

func TestSubsetSharesItsParentsFate(t *testing.T) {
	ctx, groups := form(t, 4)
	views, others := subset(t, groups, 0, 3, 1), subset(t, groups, 0, 0, 2)
	must(t, views[0].Close())
	healthy(ctx, t, views...)
	views[0].Abort(errors.New("from the view"))
	for _, g := range append(groups, others...) {
		poisoned(t, g).blames(3).says("from the view")
	}
	fails(t, others[0].Barrier(ctx)).is(muster.ErrAborted)
}

func TestLocalIsTheSubsetOnThisHost(t *testing.T) {
	ctx, groups := form(t, 6, onHosts("abacab"))
	for rank, want := range [][]int{{0, 2, 4}, {1, 5}, {0, 2, 4}, {3}, {0, 2, 4}, {1, 5}} {
		equal(t, "local ranks", seatsOf(groups[rank].Local()), want)
	}
	each(t, groups, func(g *muster.Group) error { return everyCollective(ctx, g.Local(), 10) })
	equal(t, "local ranks of a split", seatsOf(split(ctx, t, groups, parity)[5].Local()), []int{1, 5})
}

func TestSplitOrdersByKeyThenRank(t *testing.T) {
	colors := []int{7, 0, 7, muster.NoColor, 7, 0, 7}
	keys := []int{5, 1, -2, 0, 5, 0, 3}
	want := map[int][]int{7: {2, 6, 0, 4}, 0: {5, 1}}
	overEachLink(t, 7, func(t *testing.T, j *job) {
		groups := j.form()
		j.stopRoot()
		each(t, groups, func(g *muster.Group) error {
			part, err := g.Split(j.ctx, colors[g.Rank()], keys[g.Rank()])
			if err != nil || part == nil && colors[g.Rank()] == muster.NoColor {
				return err
			}
			if got := seatsOf(part); fmt.Sprint(got) != fmt.Sprint(want[colors[g.Rank()]]) || got[part.Rank()] != g.Rank() || part.Epoch() != 1 {
				err = fmt.Errorf("rank %d of %v in epoch %d", part.Rank(), got, part.Epoch())
			}
			return errors.Join(err, everyCollective(j.ctx, part, 33), part.Close())
		})
	}, onHosts("aab"))
}

func TestSplitHasAFateOfItsOwn(t *testing.T) {
	ctx, groups := form(t, 4)
	halves, whole := split(ctx, t, groups, parity), split(ctx, t, groups, oneColor)
	halves[3].Abort(errors.New("odd half"))
	poisoned(t, halves[1]).blames(3)
	healthy(ctx, t, groups...)
	groups[0].Abort(errors.New("world"))
	for _, g := range groups {
		poisoned(t, g).says("world")
	}
	healthy(ctx, t, halves[0], halves[2])
	healthy(ctx, t, whole...)
}

func TestSplitOutlivesItsParent(t *testing.T) {
	ctx, groups := form(t, 4)
	halves := split(ctx, t, groups, parity)
	each(t, groups, (*muster.Group).Close)
	each(t, halves, func(g *muster.Group) error { return everyCollective(ctx, g, 5) })
	singles := split(ctx, t, halves, parity)
	each(t, halves, (*muster.Group).Close)
	for rank, g := range singles {
		equal(t, "members", seatsOf(g), []int{rank})
		healthy(ctx, t, g)
	}
}

func TestSplitOfASubset(t *testing.T) {
	ctx, groups := form(t, 4)
	parts := split(ctx, t, subset(t, groups, 0, 3, 1, 0), parity)
	equal(t, "members", seatsOf(parts[0]), []int{3, 0})
	healthy(ctx, t, parts...)
	healthy(ctx, t, groups...)
}

func TestCancelledSplitPoisonsTheParent(t *testing.T) {
	_, groups := form(t, 2)
	fails(t, errorOf(groups[0].Split(moment(t, 5), 0, 0))).is(context.DeadlineExceeded)
	poisoned(t, groups[1])
}
