package root

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/runqueue"
	"github.com/muster/muster/internal/wire"
)

const (
	maxInquiries = 64
	// Ranks count as silent once no answer has come for patience. Stacks take
	// longer, since they stop the world.
	patience       = 750 * time.Millisecond
	stacksPatience = 5 * time.Second
	// The replacement of an evicted rank waits for its stacks.
	evictionPatience = 2 * time.Second
)

// inquiry is a question from muster.Status or muster.Stacks that waits for ranks.
type inquiry struct {
	from     roster.Addr
	question *wire.Inquiry
	began    time.Time
	answers  map[int]*wire.Activity
	// rejoining has the seats of those that are between epochs, and may not know theirs.
	rejoining  map[roster.Addr]int
	missing    int
	progressed bool
	timer      *time.Timer
	// eviction is set if the stacks, of the rank at from, are for the supervisor.
	eviction *rootctl.Evicted
}

type inquiryDue uint64

// atMost cuts a wait for ranks short at the asker's deadline.
func (q *inquiry) atMost(wait time.Duration) time.Duration {
	if within := time.Duration(q.question.GetWithinNs()); within > 0 {
		return min(wait, within-time.Since(q.began))
	}
	return wait
}

func (r *root) inquire(from roster.Addr, question *wire.Inquiry) {
	q := &inquiry{from: from, question: question, began: time.Now()}
	wait := q.atMost(patience)
	var ranks []roster.Holder
	if question.GetStacks() {
		addr, err := r.roster.Reach(int(question.GetRank()))
		if err != nil {
			r.answer(q, err.Error(), nil)
			return
		}
		ranks, wait = []roster.Holder{{Rank: int(question.GetRank()), Addr: addr}}, stacksPatience
	} else {
		ranks = r.roster.Active()
		if question.GetTotals() || question.GetCalls() > 0 {
			q.rejoining = map[roster.Addr]int{}
			for _, h := range r.roster.Rejoining() {
				ranks, q.rejoining[h.Addr] = append(ranks, h), h.Rank
			}
		}
	}
	if len(r.inquiries) >= maxInquiries || r.stopping {
		r.answer(q, "the root is too busy to answer", nil)
		return
	}
	if q.missing = len(ranks); q.missing == 0 {
		r.answerStatus(q)
		return
	}
	r.lastAsked++
	id := r.lastAsked
	r.inquiries[id], q.answers = q, make(map[int]*wire.Activity, len(ranks))
	each := &wire.Inquiry{Id: id, Stacks: question.GetStacks(), Totals: question.GetTotals()}
	if calls := min(question.GetCalls(), limits.TracedCalls); calls > 0 {
		each.Calls = max(calls/uint32(len(ranks)), 1)
	}
	forward := &wire.Frame{Body: &wire.Frame_Inquiry{Inquiry: each}}
	for _, asked := range ranks {
		q.answers[asked.Rank] = nil
		r.send(asked.Addr, forward, nil)
	}
	q.timer = runqueue.AfterFunc(max(wait, 1), func() { r.self.Post(inquiryDue(id)) })
}

// collectStacks tells the supervisor of an eviction once the rank has said where it hangs.
func (r *root) collectStacks(m rootctl.Evicted, addr roster.Addr) {
	r.tellSupervisor(rootctl.Evicted{Holder: m.Holder, Why: m.Why, StacksFollow: true})
	r.lastAsked++
	id := r.lastAsked
	r.inquiries[id] = &inquiry{from: addr, eviction: &m, timer: time.AfterFunc(evictionPatience, func() { r.self.Post(inquiryDue(id)) })}
	r.send(addr, &wire.Frame{Body: &wire.Frame_Inquiry{Inquiry: &wire.Inquiry{Id: id, Stacks: true}}}, nil)
}

func (r *root) endEviction(id uint64, stacks []byte) {
	q := r.inquiries[id]
	q.timer.Stop()
	delete(r.inquiries, id)
	q.eviction.Stacks = stacks
	r.tellSupervisor(*q.eviction)
}

func (r *root) onFindings(from roster.Addr, rank int, findings *wire.Findings, payload []byte) {
	q := r.inquiries[findings.GetId()]
	if q == nil {
		return
	}
	if q.eviction != nil && q.from == from {
		r.endEviction(findings.GetId(), payload)
	}
	if seat, ok := q.rejoining[from]; ok {
		rank = seat
	}
	if answer, asked := q.answers[rank]; !asked || answer != nil {
		return
	}
	if trace := findings.GetActivity().GetTrace(); trace != nil {
		trace.RoundTripNs = int64(time.Since(q.began))
	}
	q.answers[rank], q.progressed = findings.GetActivity(), true
	if q.missing--; q.missing > 0 {
		return
	}
	q.timer.Stop()
	delete(r.inquiries, findings.GetId())
	if q.question.GetStacks() {
		r.answer(q, findings.GetError(), payload)
	} else {
		r.answerStatus(q)
	}
}

func (r *root) onInquiryDue(id uint64) {
	switch q := r.inquiries[id]; {
	case q == nil:
	case q.eviction != nil:
		r.endEviction(id, nil)
	case q.question.GetStacks():
		delete(r.inquiries, id)
		r.answer(q, fmt.Sprintf("rank %d did not answer within %v: it may be frozen", q.question.GetRank(), stacksPatience), nil)
	case q.progressed && q.atMost(patience) > 0:
		q.progressed = false
		q.timer.Reset(max(q.atMost(patience/3), 1))
	default:
		delete(r.inquiries, id)
		r.answerStatus(q)
	}
}

func (r *root) answerStatus(q *inquiry) {
	status, err := proto.Marshal(r.roster.Status(q.answers, time.Now()))
	if err != nil {
		r.answer(q, err.Error(), nil)
		return
	}
	r.answer(q, "", status)
}

func (r *root) answer(q *inquiry, failure string, payload []byte) {
	findings := &wire.Findings{Id: q.question.GetId(), Error: failure}
	r.send(q.from, &wire.Frame{Body: &wire.Frame_Findings{Findings: findings}}, payload)
}
