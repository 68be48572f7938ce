package bench

import "github.com/prometheus/procfs"

// Report is the outcome of a run, as `muster bench --json` prints it.
type Report struct {
	Ranks int `json:"ranks"`
	Hosts int `json:"hosts"`
	// UnixSockets is true if ranks on one machine were allowed to use them.
	UnixSockets bool     `json:"unix_sockets"`
	Results     []Result `json:"results"`
	// Resources are those of the rank that holds the most.
	Resources *Resources `json:"resources,omitempty"`
}

// Result is the timing of one case.
type Result struct {
	Case
	Timing
	// An overlap's Timing is of a transfer and a computation at once. These are the
	// medians of each alone.
	Transfer float64 `json:"transfer_us,omitempty"`
	Compute  float64 `json:"compute_us,omitempty"`
}

// Longer returns the time of the longer half of an overlap, which is the least that
// both can take.
func (r Result) Longer() float64 { return max(r.Transfer, r.Compute) }

// Resources are what a process holds.
type Resources struct {
	// PeakRSS includes the pages of the executable, which processes share.
	PeakRSS     int64 `json:"peak_rss_bytes"`
	Descriptors int64 `json:"descriptors"`
}

// ResourcesOf reads a process's from /proc.
func ResourcesOf(pid int) (Resources, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Resources{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Resources{}, err
	}
	descriptors, err := proc.FileDescriptorsLen()
	return Resources{int64(status.VmHWM), int64(descriptors)}, err
}
