// Package schedule turns a rank, a host layout and a length into the steps of a
// collective. With N ranks and B bytes in the result:
//
//	schedule              depth           the busiest rank sends
//	Barrier, Combine      2 log16 N       15 B log16 N
//	Broadcast             2 log16 N       15 B log16 N
//	Broadcast, large      2 log2 H + S    B log2 H to other hosts
//	AllGather             2 log16 N       15 B log16 N
//	AllGather, large      log2 H + S      B to other hosts
//	AllReduce, large      2 log2 N + 2 S  2 B to other hosts
//	Reduce                2 log16 N       B
//	Reduce, large         log2 N + S      B
//	ReduceScatter         2 log16 N       2 B, with B in the buffer
//	ReduceScatter, large  log2 N          B to other hosts
//	Gather, Scatter       2 log16 N       all small parts
//	AllToAll              2 + log4 N      its team's small parts, log4 N times
//	Direct, DealOut       N / 8, S / 4    its own large parts, once
//
// H counts hosts, and S the segments of B. Large results then spread down each
// host's own wide tree, in steps that fan out.
//
// Small collectives use the edges of one wide tree, whatever their root. They
// need the fewest messages and links that way, and two neighbours that disagree
// on a collective either exchange data or wait for each other. Only AllToAll
// adds edges, since the top of a tree would have to relay all of its data.
package schedule

import "slices"

// Step is a set of transfers that run at once. The next step begins when all are
// done. Transfers between two ranks pair up in the order listed.
type Step struct {
	Send, Recv []Transfer
	// Shared says that each send is worth a copy of its own in shared memory.
	Shared bool
}

// FansOut reports whether the step sends the same bytes to several ranks.
func (s Step) FansOut() bool {
	return len(s.Send) > 1 && !slices.ContainsFunc(s.Send, func(t Transfer) bool {
		return t.Part != s.Send[0].Part || t.Lo != s.Send[0].Lo || t.Hi != s.Send[0].Hi
	})
}

// Peers returns the rank at the far end of each transfer.
func Peers(steps []Step) []int {
	var peers []int
	for _, step := range steps {
		for _, t := range slices.Concat(step.Send, step.Recv) {
			peers = append(peers, t.Peer)
		}
	}
	return peers
}

// Transfer moves the bytes from Lo up to Hi of the collective's buffer. In a route
// they are positions instead: see route.go.
type Transfer struct {
	Peer   int
	Lo, Hi int
	// Combine folds received bytes into the buffer instead of replacing it, in
	// the order listed, once the whole step has arrived.
	Combine bool
	// Part says which buffer, if there are several.
	Part int
}

// large is the length from which bandwidth matters more than the number of
// messages.
const large = 128 << 10

// steps drops those in which a rank has nothing to do.
type steps []Step

func (s *steps) add(step Step) {
	if len(step.Send)+len(step.Recv) > 0 {
		*s = append(*s, step)
	}
}

func toEach(peers []int, lo, hi int, combine bool) []Transfer {
	transfers := make([]Transfer, len(peers))
	for i, peer := range peers {
		transfers[i] = Transfer{Peer: peer, Lo: lo, Hi: hi, Combine: combine}
	}
	return transfers
}
