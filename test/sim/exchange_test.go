package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster"
)

// stream is the messages that must arrive in order. Its ranks are the group's.
type stream struct{ from, to, tag int }

// postbook holds the size of every message of one group in a round, so a
// receiver knows what must come next on each stream, byte for byte.
type postbook struct{ sizes map[stream][]int }

// exchange is one step's messages: those of each stream from first up to end.
type exchange struct {
	*postbook
	streams    []stream
	first, end map[stream]int
}

func (a *author) exchange(spec *groupSpec) {
	if a.sent[spec] == nil {
		a.sent[spec] = &postbook{sizes: map[stream][]int{}}
	}
	e := exchange{postbook: a.sent[spec], first: map[stream]int{}, end: map[stream]int{}}
	size := len(spec.ranks)
	sink, toSink := a.IntN(size), a.oneIn(3)
	for range 1 + a.IntN(min(2*size, 12)) {
		st := stream{from: a.IntN(size), to: a.IntN(size), tag: a.IntN(3)}
		if toSink {
			st.to = sink
		}
		if !slices.Contains(e.streams, st) {
			e.streams = append(e.streams, st)
			e.first[st] = len(e.sizes[st])
		}
		for range a.scale(5) {
			e.sizes[st] = append(e.sizes[st], a.dice.size())
		}
		e.end[st] = len(e.sizes[st])
	}
	a.add(spec, "exchange", e.play)
}

// play sends each stream from its own goroutine, since a Send may wait for its
// receive. A collective may come in between, and must not wait for either.
func (e exchange) play(s *session, g *group, shared dice) error {
	// A send to a rank that has stopped receiving ends only with the poison that
	// this rank's own failure is to bring about.
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var senders sync.WaitGroup
	errs := make([]error, len(e.streams))
	for i, st := range e.streams {
		if st.from == g.Rank() {
			d := s.dice.fork()
			senders.Go(func() { errs[i] = e.send(ctx, s, g, st, d) })
		}
	}
	var err error
	if shared.oneIn(4) {
		err = playCollective(s, g, shared)
	}
	if err == nil {
		err = e.receive(s, g)
	}
	if errors.Is(err, errViolated) {
		cancel()
	}
	senders.Wait()
	for _, sendErr := range errs {
		if err == nil {
			err = sendErr
		}
	}
	return err
}

func (e exchange) message(s *session, g *group, st stream, i int) []byte {
	return s.payload(fmt.Sprintf("%s %d>%d tag %d #%d", g.name, st.from, st.to, st.tag, i), e.sizes[st][i])
}

func (e exchange) send(ctx context.Context, s *session, g *group, st stream, d dice) error {
	for i := e.first[st]; i < e.end[st]; i++ {
		what := fmt.Sprintf("send #%d to %d, tag %d, %d bytes", i, st.to, st.tag, e.sizes[st][i])
		err := s.impatiently(ctx, g, what, d, func(ctx context.Context) error {
			data := e.message(s, g, st, i)
			defer clear(data) // it is ours again
			return g.Send(ctx, st.to, st.tag, data)
		})
		if err != nil {
			return s.explain(g, err)
		}
	}
	return nil
}

// impatiently may cancel a call a few times before it lets it finish. A
// cancelled call must have had no effect, or the stream goes out of step.
func (s *session) impatiently(ctx context.Context, g *group, what string, d dice, call func(context.Context) error) error {
	for d.oneIn(4) {
		short, cancel := context.WithTimeout(ctx, d.upTo(5*time.Millisecond))
		err := s.try(g, what, func() error { return call(short) })
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		s.job.total.count("calls cancelled")
	}
	return s.try(g, what, func() error { return call(ctx) })
}

func (e exchange) receive(s *session, g *group) error {
	for {
		due := slices.DeleteFunc(slices.Clone(e.streams), func(st stream) bool {
			return st.to != g.Rank() || g.received[st] >= e.end[st]
		})
		if len(due) == 0 {
			return nil
		}
		receive := e.receiveOne
		if s.dice.oneIn(6) {
			receive = e.receiveAtOnce
		}
		if err := receive(s, g, pick(s.dice, due...)); err != nil {
			return err
		}
	}
}

// receiveOne asks for the next message of a stream. With a wildcard it may get
// that of another, even one of a later step.
func (e exchange) receiveOne(s *session, g *group, st stream) error {
	from, tag := st.from, pick(s.dice, st.tag, st.tag, muster.AnyTag)
	if from != g.Rank() && s.dice.oneIn(3) { // a wildcard does not wait for the rank itself
		from = muster.AnyRank
	}
	what := fmt.Sprintf("recv from %s, tag %s", wild(from), wild(tag))
	var m muster.Message
	if s.dice.oneIn(3) {
		buf := make([]byte, e.sizes[st][g.received[st]]/pick(s.dice, 1, 1, 2))
		err := s.impatiently(s.ctx, g, fmt.Sprintf("%s into %d bytes", what, len(buf)), s.dice, func(ctx context.Context) (err error) {
			m, err = g.RecvInto(ctx, from, tag, buf)
			return err
		})
		if err == nil {
			m.Data = buf[:len(m.Data)]
			return e.check(s, g, from, tag, m)
		}
		if !errors.Is(err, muster.ErrTruncated) {
			return s.explain(g, err)
		}
	}
	err := s.impatiently(s.ctx, g, what, s.dice, func(ctx context.Context) (err error) {
		m, err = g.Recv(ctx, from, tag)
		return err
	})
	if err != nil {
		return s.explain(g, err)
	}
	return e.check(s, g, from, tag, m)
}

// receiveAtOnce posts a receive for each message due on a stream. They must be
// served in the order posted.
func (e exchange) receiveAtOnce(s *session, g *group, st stream) error {
	got := make([]muster.Message, e.end[st]-g.received[st])
	errs := make([]error, len(got))
	var receivers sync.WaitGroup
	for i := range got {
		receivers.Go(func() {
			errs[i] = s.do(g, fmt.Sprintf("queued recv from %d, tag %d", st.from, st.tag), func() (err error) {
				got[i], err = g.Recv(s.ctx, st.from, st.tag)
				return err
			})
		})
		time.Sleep(time.Nanosecond) // the fake clock moves only once it is posted
	}
	receivers.Wait()
	for i, m := range got {
		if errs[i] != nil {
			return errs[i]
		}
		if err := e.check(s, g, st.from, st.tag, m); err != nil {
			return err
		}
	}
	return nil
}

func (e exchange) check(s *session, g *group, from, tag int, m muster.Message) error {
	st := stream{from: m.From, to: g.Rank(), tag: m.Tag}
	i := g.received[st]
	if from != muster.AnyRank && from != m.From || tag != muster.AnyTag && tag != m.Tag || i >= len(e.sizes[st]) {
		s.violate("messages", "%s: a receive from %s with tag %s got message #%d from %d with tag %d, of %d sent: %.60q",
			g.name, wild(from), wild(tag), i, m.From, m.Tag, len(e.sizes[st]), m.Data)
		return errViolated
	}
	g.received[st]++
	s.job.total.count("messages checked")
	return s.expect("messages", g.name+": recv", m.Data, e.message(s, g, st, i))
}

func wild(n int) string {
	if n == muster.AnyRank {
		return "any"
	}
	return fmt.Sprint(n)
}
