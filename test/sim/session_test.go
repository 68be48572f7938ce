package sim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/muster/muster"
)

// errViolated ends the work of a rank that has seen a violation.
var errViolated = errors.New("an invariant is violated")

// session is one life's part in one epoch.
type session struct {
	*life
	world   *muster.Group
	forming *forming
	// stamp names the epoch and its members. It goes into every payload, so data
	// checks out only between ranks that agree on both.
	stamp string

	ctx         context.Context
	groups      map[*groupSpec]*group // of the current round
	owned       []*group              // to close
	closedWorld bool

	// Under job.mu:
	played    int           // the last round
	quitAt    time.Duration // when it left a world that it knew as healthy
	stoppedAt time.Duration // when its work returned
	completed bool
	sawLoss   bool // its work returned ErrLost
}

// group is a rank's handle on a group of a script.
type group struct {
	*muster.Group
	*groupSpec
	received map[stream]int // messages received so far, perhaps ahead of their step
}

func (l *life) enter(g *muster.Group) *session {
	var table []byte
	for rank := range g.Size() {
		table = fmt.Append(table, g.Member(rank).Addr, g.Member(rank).Since)
	}
	s := &session{
		life: l, world: g, stamp: fmt.Sprintf("e%d/%04x", g.Epoch(), uint16(crc32.ChecksumIEEE(table))),
		played: -1, quitAt: forever, stoppedAt: forever,
	}
	l.job.note(l.name, "enters %s", s.stamp)
	l.job.total.count("epochs entered")
	l.job.locked(func() {
		if last := l.session; last != nil && last.world.Epoch() >= g.Epoch() {
			l.violate("epochs", "epoch %d follows epoch %d", g.Epoch(), last.world.Epoch())
		}
		for _, f := range l.job.formings {
			if f.epoch == g.Epoch() {
				s.forming = f
			}
		}
		if s.forming == nil {
			panic(fmt.Sprintf("seed %d: no root has told of epoch %d", l.job.seed, g.Epoch()))
		}
		s.forming.lastAskedAt = max(s.forming.lastAskedAt, l.askedAt)
		if s.forming.entered && s.forming.stage != l.stage {
			l.violate("success", "its Run number %d shares epoch %d with another rank's number %d", l.stage+1, g.Epoch(), s.forming.stage+1)
		}
		l.session, s.forming.entered, s.forming.stage = s, true, l.stage
		l.job.sessions = append(l.job.sessions, s)
	})
	return s
}

// work plays one round after another, and idles in between.
func (s *session) work(ctx context.Context) (err error) {
	j := s.job
	defer j.locked(func() {
		s.stoppedAt, s.completed, s.sawLoss = now(), err == nil, errors.Is(err, muster.ErrLost)
		s.askedAt = now() // a rejoin follows at once
		if err != nil && s.world.Err() == nil {
			s.quitAt = now()
		}
	})
	s.ctx = ctx
	world := s.open(worldSpec(j.size), s.world)
	for {
		var round [1]int
		j.locked(func() { round[0] = j.round })
		if err := s.do(world, "agree on the round", func() error { return muster.AllReduce(ctx, s.world, round[:], muster.Max) }); err != nil {
			return err
		}
		script := newScript(j.plan, world.groupSpec, s.forming.serial, round[0])
		s.groups, world.received = map[*groupSpec]*group{world.groupSpec: world}, map[stream]int{}
		for _, step := range script {
			if err := step.play(s); err != nil {
				return err
			}
		}
		if round[0] == lastRound {
			return nil
		}
		if err := s.idleAfter(round[0], world); err != nil {
			return err
		}
	}
}

func (s *session) idleAfter(round int, world *group) error {
	j := s.job
	j.mu.Lock()
	s.played = round
	behind, ended := j.round > round, j.roundEnded
	j.mu.Unlock()
	if behind {
		return nil
	}
	select {
	case <-ended:
		return nil
	case <-world.Done():
		return world.Err()
	case <-s.life.ctx.Done():
		return s.life.ctx.Err()
	}
}

// open checks a new group against its spec, and watches for its end.
func (s *session) open(spec *groupSpec, handle *muster.Group) *group {
	g := &group{Group: handle, groupSpec: spec, received: map[stream]int{}}
	if members := membersOf(handle); !slices.Equal(members, spec.ranks) || g.Member(g.Rank()).Rank != s.rank || g.Epoch() != s.world.Epoch() {
		s.violate("collectives", "%s is rank %d of %v in epoch %d, want %v", spec.name, g.Rank(), members, g.Epoch(), spec.ranks)
	}
	if spec.owner != spec {
		return g
	}
	s.owned = append(s.owned, g)
	f := &fate{session: s, spec: spec, openedAt: now(), endedAt: forever}
	s.job.locked(func() { s.job.fates = append(s.job.fates, f) })
	go func() {
		<-g.Done()
		s.job.locked(func() { f.endedAt, f.poisoned = now(), s.counts() && errors.Is(g.Err(), muster.ErrAborted) })
		if errors.Is(g.Err(), muster.ErrLost) {
			s.job.note(s.name, "%s is poisoned: %v", spec.name, g.Err())
			_ = s.explain(g, g.Err()) // for the record
		}
	}()
	return g
}

func (s *session) closeAll() {
	for _, g := range s.owned {
		_ = g.Close() // the script has checked every Close that can be clean
	}
}

// try makes a call whose error the caller judges.
func (s *session) try(g *group, what string, call func() error) error {
	s.job.total.count("calls")
	return s.job.call(s.name, g.name+": "+what, call)
}

// do makes a call that only a fault can make fail.
func (s *session) do(g *group, what string, call func() error) error {
	return s.explain(g, s.try(g, what, call))
}

// explain returns err, having checked that it is a loss or put it up for judging.
func (s *session) explain(g *group, err error) error {
	if err == nil || !s.counts() {
		return err
	}
	e, typed := errors.AsType[*muster.Error](err)
	switch {
	case typed && errors.Is(err, muster.ErrLost):
		a := accusation{session: s, spec: g.owner, at: now(), err: e}
		if s.ctx.Err() != nil { // Run ends the context with the world's poison
			a.alsoWorld = true
		}
		s.job.locked(func() { s.job.accusations = append(s.job.accusations, a) })
	case errors.Is(err, muster.ErrPeerClosed) && s.othersBailedOut(), s.job.isAbort(err):
	default:
		s.violate("errors", "%s: nothing explains %q", g.name, err)
	}
	return err
}

// othersBailedOut reports whether a rank has failed when some had closed the
// world. It cannot rejoin, so it closes its splits ahead of the script.
func (s *session) othersBailedOut() bool {
	s.job.mu.Lock()
	defer s.job.mu.Unlock()
	return s.job.closing && slices.ContainsFunc(s.job.sessions, func(other *session) bool {
		return other.forming == s.forming && other.stoppedAt < forever && !other.completed
	})
}

// payload returns the data that a label stands for. It starts with the label, so
// that a misplaced payload says where it is from.
func (s *session) payload(label string, size int) []byte {
	label = s.stamp + " " + label + "|"
	data := make([]byte, size)
	if n := copy(data, label); n < size {
		sum := sha256.Sum256([]byte(label))
		fillWithNoise(data[n:], binary.LittleEndian.Uint64(sum[:]))
	}
	return data
}

// fillWithNoise writes words that differ with their place and with the seed.
func fillWithNoise(data []byte, seed uint64) {
	for ; len(data) >= 8; data = data[8:] {
		binary.LittleEndian.PutUint64(data, seed^seed>>32)
		seed += 0x9e3779b97f4a7c15
	}
	copy(data, binary.LittleEndian.AppendUint64(nil, seed))
}

func (s *session) expect(invariant, what string, got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	const shown = 60
	s.violate(invariant, "%s: got %d bytes %.*q, want %d bytes %.*q", what, len(got), shown, got, len(want), shown, want)
	return errViolated
}
