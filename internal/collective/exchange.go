package collective

import (
	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/messages"
)

// rounds is how a family of collectives runs on a board. Write and read report false if
// they have to wait, and are then called again. Each family is a type around the exchange.
type rounds interface {
	// write fills this rank's part of the next round, and posts it.
	write() bool
	// read takes what it needs from the round that this rank has posted.
	read() bool
}

// opener readies an exchange for a collective. It sets the number of rounds, unless there
// is one or the first read does.
type opener func(*Exchange) rounds

// meeting is a barrier.
type meeting struct{ *Exchange }

func openMeeting(x *Exchange) rounds { return meeting{x} }
func (x meeting) write() bool        { return x.post() }
func (x meeting) read() bool         { return x.board.HasAll() }

// marking is the one round of a collective that takes the links. Ranks which have called
// something else see that in it.
type marking struct{ *Exchange }

func (x marking) write() bool { return x.post() }
func (x marking) read() bool  { return x.board.Agrees() }

// Exchange runs one rank's collectives on a board, one at a time. It never blocks.
type Exchange struct {
	planner   Planner
	board     *board.Rounds
	ranks     int
	reduction reduction
	progress
}

// progress is the state of one collective.
type progress struct {
	arguments
	plan      *Plan // for Precede
	rounds    rounds
	signature Signature
	label     board.Label
	first     uint64 // its first round on the board

	round, count int // its rounds that are over, and all of them
	posted       bool
	// width is how many of a rank's bytes a round carries, and share how many of them one rank folds.
	width, share int
	result       messages.Reply
	// err is about what the rank in from has posted.
	err  error
	from int
}

// NewExchange returns the exchange of a planner's rank.
func NewExchange(planner Planner) *Exchange {
	x := &Exchange{planner: planner, ranks: planner.Layout.Size()}
	x.reduction.orders.Layout = planner.Layout
	return x
}

// Use gives the exchange its board, before the first Begin.
func (x *Exchange) Use(b *board.Rounds) { x.board = b }

// Accepts returns a call's signature, if it is valid and can run on a board. It is safe
// for concurrent use.
func (x *Exchange) Accepts(call *Call) (Signature, bool) {
	op := call.Op.operation()
	if op.onBoard == nil {
		return Signature{}, false
	}
	sig, err := sign(call, x.ranks)
	length := len(call.data)
	switch {
	case call.Op == Split:
		length = ballotSize * x.ranks
	case call.Op == Broadcast && call.root != x.planner.Rank: // its data is ignored
		length = 0
	}
	return sig, err == nil && length <= x.planner.Limit && (op.fitsBoard == nil || op.fitsBoard(length, x.ranks))
}

// Begin starts a call that the exchange accepts.
func (x *Exchange) Begin(number uint64, sig Signature, call *Call) {
	x.begin(number, sig)
	x.arguments = call.arguments
	x.rounds = call.Op.operation().onBoard(x)
}

// Precede starts the one round that comes before the steps of any other collective.
func (x *Exchange) Precede(number uint64, plan *Plan) {
	x.begin(number, plan.Signature)
	x.plan, x.rounds = plan, marking{x}
	if open := plan.Signature.op.operation().routeOnBoard; open != nil {
		x.rounds = open(x)
	}
}

func (x *Exchange) begin(number uint64, sig Signature) {
	x.signature, x.label, x.first = sig, board.Label{Number: number, Signature: sig.packed()}, x.board.Round()+1
	x.round, x.count, x.posted = 0, 1, false
}

// Advance reports whether it has got through one more round.
func (x *Exchange) Advance() bool {
	if !x.posted {
		if x.posted = x.rounds.write(); !x.posted {
			return false
		}
	}
	if x.err != nil || !x.rounds.read() {
		return false
	}
	x.round, x.posted = x.round+1, false
	return true
}

// Done reports whether the collective is complete.
func (x *Exchange) Done() bool { return x.round == x.count }

// UnderWay reports whether it is past its first round.
func (x *Exchange) UnderWay() bool { return x.round > 0 }

// Failed reports whether it never will be: see Err, and the board's Conflict.
func (x *Exchange) Failed() bool { return x.err != nil || x.board.Conflict() != nil }

// Err returns what is wrong with the data of a rank, or nil.
func (x *Exchange) Err() (rank int, err error) { return x.from, x.err }

// Signature returns that of the collective under way.
func (x *Exchange) Signature() Signature { return x.signature }

// FirstRound returns the round of the board with which it begins.
func (x *Exchange) FirstRound() uint64 { return x.first }

// Width returns how many bytes a rank may have to copy in a round.
func (x *Exchange) Width() int {
	switch x.rounds.(type) {
	case spreading:
		return x.width
	case reducingShares:
		return 3 * x.width
	}
	return x.width * x.ranks
}

// Result returns the new memory, if any, that a collective which is done has filled.
func (x *Exchange) Result() (data []byte, parts [][]byte) { return x.result.Data, x.result.Parts }

// Colored is that of a Plan, for a split that is done.
func (x *Exchange) Colored(color int) []int { return colored(x.data, color) }

// End lets go of the caller's buffers.
func (x *Exchange) End() {
	x.data, x.plan, x.result.Data, x.result.Parts, x.width = nil, nil, nil, nil, 0
}

func (x *Exchange) post() bool {
	if !x.board.Room(0) {
		return false
	}
	x.board.Post(x.label, 0)
	return true
}

// lengthOf returns the length that a rank has posted, or sets the error. Before is how
// long the result is without it.
func (x *Exchange) lengthOf(rank, before int) (length int, ok bool) {
	length = int(x.board.Length(rank))
	if element := x.signature.elementType(); length < 0 || before+length < 0 || element.size > 0 && length%element.size != 0 {
		x.err = ErrMalformed
	} else {
		x.err = asError(x.planner.checkLength(before + length))
	}
	x.from = rank
	return length, x.err == nil
}
