package monitor

import (
	"fmt"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster/muster/internal/series"
	"github.com/muster/muster/messages"
)

const (
	// maxBlocks bounds the values of the label "rank". In a larger job, each stands for a
	// block of seats.
	maxBlocks = 256
	// maxUnseated bounds the processes that are remembered after they have lost their seat.
	maxUnseated = 4096
)

type stats = map[string]messages.OpStats

type process struct {
	host string
	pid  int
}

// reading is what a process last said of its calls.
type reading struct {
	process
	stats stats
}

// calls adds up the calls of whoever has held each seat. The sums never fall, although
// a replacement counts from 0 and a frozen rank says nothing.
type calls struct {
	shift    int // a block has 1<<shift seats
	sums     [maxBlocks]stats
	last     []reading
	unseated map[process]stats // they may come back, in any seat
}

func (c *calls) update(ranks []messages.RankStatus, statsOf func(seat int) stats) {
	c.grow(len(ranks))
	for seat, rank := range ranks {
		last := &c.last[seat]
		if gone := rank.State == messages.RankVacant || rank.PID != 0 && last.process != (process{rank.Host, rank.PID}); gone && last.stats != nil {
			if len(c.unseated)%maxUnseated == 0 {
				c.unseated = map[process]stats{}
			}
			c.unseated[last.process], *last = last.stats, reading{}
		}
	}
	for seat, rank := range ranks {
		now := reading{process{rank.Host, rank.PID}, statsOf(seat)}
		if len(now.stats) == 0 {
			continue
		}
		before := c.last[seat].stats
		if before == nil {
			before = c.unseated[now.process]
			delete(c.unseated, now.process)
		}
		c.add(seat>>c.shift, growth(before, now.stats))
		c.last[seat] = now
	}
}

// growth takes a count that has fallen for a new rank's, as in a container that always
// has the same pid.
func growth(before, now stats) stats {
	for op, old := range before {
		if s := now[op]; s.Calls < old.Calls || s.Bytes < old.Bytes || s.Time < old.Time {
			return now
		}
	}
	more := make(stats, len(now))
	for op, s := range now {
		old := before[op]
		more[op] = messages.OpStats{Calls: s.Calls - old.Calls, Bytes: s.Bytes - old.Bytes, Time: s.Time - old.Time}
	}
	return more
}

func (c *calls) add(block int, more stats) {
	if c.sums[block] == nil {
		c.sums[block] = stats{}
	}
	for op, s := range more {
		sum := c.sums[block][op]
		// A block of thousands overflows its nanoseconds within weeks. To begin again at 0
		// is then a reset like any other.
		c.sums[block][op] = messages.OpStats{Calls: sum.Calls + s.Calls, Bytes: sum.Bytes + s.Bytes, Time: max(sum.Time+s.Time, 0)}
	}
}

// grow makes room for a job of that many seats, by joining blocks in pairs.
func (c *calls) grow(seats int) {
	c.last = append(c.last, make([]reading, max(seats-len(c.last), 0))...)
	for ; seats > maxBlocks<<c.shift; c.shift++ {
		halves := c.sums
		c.sums = [maxBlocks]stats{}
		for half, sum := range halves {
			c.add(half/2, sum)
		}
	}
}

func (c *calls) collect(to chan<- prometheus.Metric) {
	for block, sum := range c.sums {
		label := strconv.Itoa(block)
		if c.shift > 0 {
			label = fmt.Sprintf("%d-%d", block<<c.shift, (block+1)<<c.shift-1)
		}
		series.CollectCalls(to, label, sum)
	}
}
