package messages

// Ready tells a rank actor's parent that an epoch has formed. Requests that
// need a group fail before it.
type Ready struct {
	Rank  int
	Epoch uint64
}

// Aborted tells a rank actor's parent that the world group is poisoned, or, with
// Epoch 0, that joining or rejoining has failed for good. A root actor sends its
// parent the first poison of each epoch, with the Rank that reported it.
type Aborted struct {
	Rank  int
	Epoch uint64
	// Err is an *Error.
	Err error
}

// Listening tells a root actor's parent the job's ID, or why there is none.
type Listening struct {
	ID  ID
	Err error
}

// Formed tells a root actor's parent that an epoch has formed.
type Formed struct{ Epoch uint64 }

// Finished tells a root actor's parent that every rank has entered an epoch's Finish.
// From then on no rank can be replaced.
type Finished struct{ Epoch uint64 }

// Unresponsive tells a root actor's parent of a member that holds up the job
// and will not leave by itself: the root has not heard from it for its
// FailureTimeout, and the group has lost it, waits for it to form, or has no other
// rank left that could notice.
type Unresponsive struct{ Member Member }
