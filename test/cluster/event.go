package cluster

// Event is one line of JSON from the probe, the program that the tests launch.
type Event struct {
	Kind       Kind
	Rank, Size int
	Epoch      uint64
	Since      uint64 // the process's first epoch
	Addr       string
	Local      int // ranks on this host
	Err        string
	Blamed     []int
}

// Kind says what a rank has just seen.
type Kind string

// The kinds of event.
const (
	Formed   Kind = "formed"   // it has exchanged data with every rank
	Lost     Kind = "lost"     // the epoch ended with ErrLost
	Failed   Kind = "failed"   // it gives up
	Finished Kind = "finished" // its Run has returned nil
)
