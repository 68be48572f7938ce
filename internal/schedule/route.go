package schedule

// In a gather, a scatter and an all-to-all, each part has one sender and one
// receiver, and only the sender knows its length. These collectives have two phases.
//
// First comes a route: steps in which each send is a bundle of all parts for the
// positions from Lo up to Hi, round the ring. No position is in two of a rank's
// sends. Small parts travel in the bundles, and of the others just the length. Those
// then go straight to their receivers, as in direct.go.

const (
	// relayWindow is about the most that a rank relays in an all-to-all.
	relayWindow = 4 << 20
	// Relaying 4 KiB a few times costs about as much as a message of its own. Below
	// 1 KiB a part is never worth a socket.
	minSmallPart, maxSmallPart = 1 << 10, 4 << 10
)

// SmallPart returns the longest part that travels in a bundle.
func SmallPart(l *Layout) int {
	return min(max(relayWindow/wide/l.Size(), minSmallPart), maxSmallPart)
}

// Carries reports whether a route's send is the one for parts to a position.
func (t Transfer) Carries(l *Layout, position int) bool {
	if position < t.Lo {
		position += l.Size()
	}
	return position < t.Hi
}

// bundleFor returns the send of a route for count positions from the first.
func (l *Layout) bundleFor(peer, first, count int) Transfer {
	first %= l.Size()
	return Transfer{Peer: peer, Lo: first, Hi: first + count}
}
