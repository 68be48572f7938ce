package messages

import "time"

// Report is a snapshot of a job.
type Report struct {
	// Size is 0 until the first rank checks in.
	Size int `json:"size"`
	// MinSize is the fewest ranks that an epoch may have, if that is less than Size.
	MinSize int `json:"min_size,omitempty"`
	// Epoch is the last one that formed, 0 before the first.
	Epoch uint64   `json:"epoch"`
	State JobState `json:"state"`
	// Cause says why the epoch is poisoned or the job has ended.
	Cause string `json:"cause,omitempty"`
	// Ranks is indexed by seat.
	Ranks []RankStatus `json:"ranks"`
	// Spares wait for a seat, in order of arrival.
	Spares []Spare `json:"spares,omitempty"`
	// WaitsFor says what a forming waits for, in a job with MinSize or AnyRank.
	WaitsFor string `json:"waits_for,omitempty"`
	// Resize says who waits for AllowResize in order to join or leave.
	Resize string `json:"resize,omitempty"`
	// Verdict says in one line what holds the job up, if anything does.
	Verdict string `json:"verdict"`
	// Blamed are the ranks that the verdict holds responsible, ascending.
	Blamed []int `json:"blamed,omitempty"`
}

// Spare is a process that waits for a seat.
type Spare struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

// JobState is the state of a job as a whole.
type JobState string

// The states of a job.
const (
	JobForming  JobState = "forming"  // some ranks wait for an epoch to form
	JobRunning  JobState = "running"  // the epoch is healthy
	JobPoisoned JobState = "poisoned" // the epoch is poisoned, and no rank has rejoined
	JobEnded    JobState = "ended"    // the job has finished or was ended, or every rank has closed
)

// RankStatus is what is known of one rank.
type RankStatus struct {
	Rank  int       `json:"rank"`
	Host  string    `json:"host,omitempty"`
	PID   int       `json:"pid,omitempty"`
	State RankState `json:"state"`
	// Note explains the state, as in "gave up waiting".
	Note string `json:"note,omitempty"`
	// Leaving is set if the rank's departure is planned.
	Leaving bool `json:"leaving,omitempty"`
	// Collectives counts those that the rank has entered on the world group.
	Collectives uint64 `json:"collectives"`
	// Waits are its unanswered calls: the 8 oldest, oldest first.
	Waits []Wait `json:"waits,omitempty"`
}

// RankState is the state of one rank.
type RankState string

// The states of a rank.
const (
	RankMissing  RankState = "missing"  // never checked in, or left while joining
	RankJoining  RankState = "joining"  // waits for the others
	RankRunning  RankState = "running"  // is in its own code
	RankWaiting  RankState = "waiting"  // is blocked in a call
	RankPoisoned RankState = "poisoned" // has neither closed nor rejoined since the poison
	RankSilent   RankState = "silent"   // is connected, but did not answer
	RankLost     RankState = "lost"     // left without closing
	RankClosed   RankState = "closed"
	RankVacant   RankState = "vacant" // the job goes on without this seat
)

// Wait is one call that a rank is blocked in.
type Wait struct {
	// Op is named as in Error: "join", "send", "recv", "call" or a collective.
	Op string `json:"op"`
	// Group is empty for the world. Otherwise it is a name on which the
	// members agree, such as "split 3fa2c1d0".
	Group string `json:"group,omitempty"`
	// Seq numbers a collective within its group, from 1.
	Seq uint64 `json:"seq,omitempty"`
	// Tag is that of a send or receive, perhaps AnyTag.
	Tag int `json:"tag"`
	// For holds up to 64 seats that the call waits for. It is empty in a
	// receive from any rank. In a collective it holds the ranks not known to
	// have entered or, for the first second, those whose data it needs next.
	For   []int     `json:"for,omitempty"`
	Since time.Time `json:"since"`
	// UnmatchedTags are those of up to 4 messages that a receive would have taken but
	// for its own tag.
	UnmatchedTags []int `json:"unmatched_tags,omitempty"`
}
