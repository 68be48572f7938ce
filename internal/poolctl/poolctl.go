// Package poolctl lets launchers that come and go supply the members of a supervisor's
// pool. It is no part of the public API.
//
// A slot is a place where one member can run, such as the third process of one machine.
// The supplier numbers slots as it likes, and finds the number again in Seat.Slot. The
// supervisor keeps a start running in each open slot. Those beyond its target wait as
// spares, so Config.Spares has no effect.
package poolctl

import "time"

// Supplier is a supervisor.Member that decides where members run. Its gang is a pool
// even without Config.MinSize, and begins with no slot.
type Supplier interface {
	// Supply is called once, when the root listens and before any Start. It runs in
	// the supervisor's Receive, so it must not block.
	//
	// Tell takes [Open], [Adopt], [Leave], [Lose], [Complete] and messages.Resize. It
	// never blocks, and may be called from any goroutine and under any lock. What it is
	// told takes effect in order, also with the calls of each start's exit.
	//
	// Patience is how long the gang waits for machines once it has fallen below MinSize,
	// before it ends with a verdict that says so. Zero sets no limit.
	Supply(tell func(news any)) (patience time.Duration)
}

// Open says that a machine has arrived. Member.Start is called for each slot that has no
// start, and under RestartFailed again whenever that fails. Once the work has finished or
// the gang is ending, nothing is started.
type Open struct{ Slots []int }

// Adopt opens a slot in which an earlier supervisor's start runs, or has run. Member.Start
// is called with this StartID and Attempt, and must only return a handle, and call exit
// when that start ends, or at once if it has. It is ignored if the slot has a start.
type Adopt struct {
	Slot    int
	StartID string
	Attempt int
	// Seat is that of its last messages.MemberSeated, and Epoch the last messages.Formed
	// while it held that seat. Epoch is 0 for a spare.
	Seat  int
	Epoch uint64
}

// Leave closes slots, and plans the departure of their starts. A spare is released at
// once, and a member at an AllowResize that leaves MinSize. Each then gets ErrEvicted, and
// its exit is Dismissed. A member that ends before its release counts as in [Lose].
type Leave struct{ Slots []int }

// Lose closes slots whose machine is gone, and ends their starts with Cause, without
// waiting for their exit. They must be dead, since the root then goes on without them.
// The verdict lists those that held a seat. It is an incident only if fewer than MinSize
// are left. The slots may be opened again at once.
type Lose struct {
	Slots []int
	Cause error
}

// Complete says that every start which may be alive has been adopted, or was made by this
// supervisor. Once those have checked in, the root counts all other members of an earlier
// epoch as dead, and waits for no earlier root's ranks. Say it at once for a new job.
type Complete struct{}
