package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster"
)

// A script is a round's steps. Every rank derives the same one and plays the
// steps of its own groups in that order, so no script can deadlock by itself.
type script []step

type step struct {
	on   *groupSpec
	name string
	// act plays one member's part. Every member gets the same dice.
	act  func(*session, *group, dice) error
	seed uint64
}

func (st step) play(s *session) error {
	g := s.groups[st.on]
	if g == nil {
		return nil
	}
	if s.dice.oneIn(4) {
		time.Sleep(s.dice.upTo(5 * time.Millisecond))
	}
	err := st.act(s, g, newDice(st.seed))
	if err == nil {
		s.job.total.count("steps: " + st.name)
	}
	return err
}

// groupSpec is what a script knows of a group.
type groupSpec struct {
	name  string
	ranks []int      // world ranks, in the group's order
	owner *groupSpec // whose fate it shares: itself, unless it is a subset
	world bool
}

func worldSpec(size int) *groupSpec {
	g := &groupSpec{name: "world", world: true}
	for rank := range size {
		g.ranks = append(g.ranks, rank)
	}
	g.owner = g
	return g
}

// author writes a script.
type author struct {
	*plan
	dice
	script script
	prefix string // makes names differ between rounds
	open   []*groupSpec
	groups int
	sent   map[*groupSpec]*postbook
}

func newScript(p *plan, world *groupSpec, forming, round int) script {
	a := &author{
		plan: p, dice: newDice(p.seed, uint64(forming), uint64(round)),
		prefix: fmt.Sprint(round), open: []*groupSpec{world}, sent: map[*groupSpec]*postbook{},
	}
	if round == lastRound {
		a.prefix = "last"
	}
	for range 2 + a.IntN(6) {
		a.anyStep()
	}
	// Each wreck brings a new forming, so the wrecking stops.
	if round != lastRound && forming <= round+1 && a.oneIn(5) {
		a.sabotage(world)
		return a.script
	}
	if round == lastRound && !p.useRun {
		a.close(world)
		for i := 0; i < 2 && len(a.open) > 0; i++ {
			a.anyStep() // splits outlive the world
		}
	}
	for _, g := range slices.Clone(a.open) {
		if g.owner == g && !g.world {
			a.close(g)
		}
	}
	return a.script
}

func (a *author) add(on *groupSpec, name string, act func(*session, *group, dice) error) {
	a.script = append(a.script, step{on, name, act, a.Uint64()})
}

func (a *author) anyStep() {
	g := pick(a.dice, pick(a.dice, a.open...), a.open[len(a.open)-1])
	isSplit := g.owner == g && !g.world
	switch roll := a.IntN(20); {
	case a.oneIn(40):
		a.add(g, "nap", playNap)
	case a.oneIn(30):
		a.add(g, "inquiry", playInquiry)
	case a.oneIn(15):
		a.add(g, "bad input", playBadInput)
	case a.oneIn(12):
		a.add(g, "overlap", playOverlap)
	case isSplit && len(g.ranks) > 1 && a.oneIn(8):
		a.forget(g)
		a.add(g, "litter", playLitter)
	case roll < 6:
		a.exchange(g)
	case roll < 9:
		a.split(g)
	case roll < 11:
		a.subset(g)
	case roll < 13:
		a.add(g, "calls", playCalls)
	case roll < 15 && isSplit:
		a.sabotage(g)
	case roll < 16 && isSplit && len(g.ranks) > 1:
		a.forget(g)
		a.add(g, "desertion", playDesertion)
	case roll < 17 && isSplit:
		a.close(g)
	default:
		a.add(g, "collective", playCollective)
	}
}

const longestNap = 3 * failureTimeout / 2

// playNap keeps the others waiting, for up to longer than the time-out. A rank
// that is only slow has not failed. No further nap delays the news of an abort.
func playNap(s *session, g *group, shared dice) error {
	if shared.IntN(g.Size()) == g.Rank() && !s.job.abortedBefore(now()) {
		time.Sleep(time.Duration(shared.Int64N(int64(longestNap))))
	}
	return nil
}

func (a *author) newGroup(kind string, ranks []int, owner *groupSpec) *groupSpec {
	a.groups++
	g := &groupSpec{name: fmt.Sprintf("%s %s.%d", kind, a.prefix, a.groups), ranks: ranks}
	g.owner = cmp.Or(owner, g)
	a.open = append(a.open, g)
	return g
}

func (a *author) split(parent *groupSpec) {
	colors, keys := make([]int, len(parent.ranks)), map[int]int{}
	members := map[int][]int{}
	for i, rank := range parent.ranks {
		colors[i], keys[rank] = pick(a.dice, 0, 0, 0, 7, 7, muster.NoColor), a.IntN(4)-1
		members[colors[i]] = append(members[colors[i]], rank)
	}
	specs := map[int]*groupSpec{}
	for _, color := range []int{0, 7} {
		if ranks := members[color]; ranks != nil {
			slices.SortStableFunc(ranks, func(x, y int) int { return keys[x] - keys[y] })
			specs[color] = a.newGroup("split", ranks, nil)
		}
	}
	a.add(parent, "split", func(s *session, g *group, _ dice) error {
		color := colors[g.Rank()]
		var child *muster.Group
		err := s.do(g, fmt.Sprint("split with color ", color), func() (err error) {
			child, err = g.Split(s.ctx, color, keys[s.rank])
			return err
		})
		switch spec := specs[color]; {
		case err != nil:
		case (child == nil) != (spec == nil):
			s.violate("collectives", "a split with color %d gives %v", color, child)
			return errViolated
		case child != nil:
			s.groups[spec] = s.open(spec, child)
		}
		return err
	})
}

func (a *author) subset(parent *groupSpec) {
	picked := a.Perm(len(parent.ranks))[:1+a.IntN(len(parent.ranks))]
	var ranks []int
	for _, i := range picked {
		ranks = append(ranks, parent.ranks[i])
	}
	spec := a.newGroup("subset", ranks, parent.owner)
	tag := a.groups
	a.add(parent, "subset", func(s *session, g *group, _ dice) error {
		if !slices.Contains(picked, g.Rank()) {
			return nil
		}
		return s.do(g, "make "+spec.name, func() error {
			view, err := g.Subset(picked, tag)
			if err == nil {
				s.groups[spec] = s.open(spec, view)
			}
			return err
		})
	})
}

// close has each member close as soon as its own part is done.
func (a *author) close(spec *groupSpec) {
	a.forget(spec)
	a.add(spec, "close", func(s *session, g *group, _ dice) error {
		if g.world {
			s.closedWorld = true
			s.job.locked(func() { s.job.closing = true })
		}
		return s.do(g, "close", g.Close)
	})
}

// forget keeps later steps away from a group and its subsets.
func (a *author) forget(spec *groupSpec) {
	a.open = slices.DeleteFunc(a.open, func(g *groupSpec) bool { return g.owner == spec })
}
