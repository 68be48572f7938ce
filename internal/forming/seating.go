package forming

import (
	"cmp"
	"slices"
	"time"
)

// NoSpare is the Spare of a Member that has claimed its seat itself.
const NoSpare = -1

// Member is a seat in the next epoch, and the index of the spare that takes it.
type Member struct{ Seat, Spare int }

// Seating is the next epoch.
type Seating struct {
	// Members ascend by seat.
	Members []Member
	// Arrivals are the seats whose holder is new, and Departures those whose holder
	// leaves as planned.
	Arrivals, Departures []int
}

// nextSeating works out the next epoch from the members that stay. Unless now is zero, it
// leaves the seats that back off vacant.
func (job *Job) nextSeating(stays func(*Seat) bool, now time.Time) Seating {
	var staying []int
	for i := range job.Seats {
		if stays(&job.Seats[i]) {
			staying = append(staying, i)
		}
	}
	if leaving := job.departures(staying); leaving != nil && len(leaving) < len(staying) {
		remaining := slices.DeleteFunc(slices.Clone(staying), func(seat int) bool {
			_, leaves := slices.BinarySearch(leaving, seat)
			return leaves
		})
		if next := job.fill(remaining, leaving, now); len(next.Members) >= job.MinSize {
			return next
		}
	}
	return job.fill(staying, nil, now)
}

// departures returns the members to leave now, ascending: those of one host, or one
// rank if the group has one host, so that the copies of their state are enough. After
// a loss those copies are needed already, and nobody leaves.
func (job *Job) departures(staying []int) (leaving []int) {
	if job.hasLost() {
		return nil
	}
	leaves := func(seat int) bool { return job.Seats[seat].Leaving }
	most := len(staying)
	if !slices.ContainsFunc(staying, leaves) {
		leaves, most = func(int) bool { return true }, len(staying)-job.Target
	}
	host := ""
	for _, seat := range slices.Backward(staying) {
		if leaves(seat) && len(leaving) < most && (leaving == nil || job.Seats[seat].Host == host) {
			host, leaving = job.Seats[seat].Host, append(leaving, seat)
		}
	}
	if !slices.ContainsFunc(staying, func(seat int) bool { return job.Seats[seat].Host != host }) {
		leaving = leaving[:min(len(leaving), 1)]
	}
	slices.Reverse(leaving)
	return leaving
}

// fill adds newcomers up to the target: first those that claim a seat by its number,
// then spares on the host where a seat was last held, and then others, host by host.
func (job *Job) fill(staying, leaving []int, now time.Time) Seating {
	next := Seating{Departures: leaving}
	taken := make([]bool, len(job.Seats))
	for _, seat := range staying {
		taken[seat], next.Members = true, append(next.Members, Member{seat, NoSpare})
	}
	open := func(seat int) bool {
		return !taken[seat] && len(next.Members) < job.Target && (now.IsZero() || !now.Before(job.Seats[seat].RetryAt))
	}
	take := func(seat, spare int) {
		taken[seat] = true
		next.Members, next.Arrivals = append(next.Members, Member{seat, spare}), append(next.Arrivals, seat)
	}
	for seat := range job.Seats {
		if s := &job.Seats[seat]; s.Claimed && s.Member != Rejoined && open(seat) {
			take(seat, NoSpare)
		}
	}
	var hosts []string // in order of arrival
	onHost := map[string][]int{}
	for i, spare := range job.Spares {
		switch {
		case spare.Seat == Any && onHost[spare.Host] == nil:
			hosts, onHost[spare.Host] = append(hosts, spare.Host), []int{i}
		case spare.Seat == Any:
			onHost[spare.Host] = append(onHost[spare.Host], i)
		case open(spare.Seat):
			take(spare.Seat, i)
		}
	}
	for seat := range job.Seats {
		if host := job.Seats[seat].Host; len(onHost[host]) > 0 && open(seat) {
			take(seat, onHost[host][0])
			onHost[host] = onHost[host][1:]
		}
	}
	for seat := range job.Seats {
		for len(hosts) > 0 && len(onHost[hosts[0]]) == 0 {
			hosts = hosts[1:]
		}
		if len(hosts) > 0 && open(seat) {
			take(seat, onHost[hosts[0]][0])
			onHost[hosts[0]] = onHost[hosts[0]][1:]
		}
	}
	slices.SortFunc(next.Members, func(a, b Member) int { return cmp.Compare(a.Seat, b.Seat) })
	slices.Sort(next.Arrivals)
	return next
}
