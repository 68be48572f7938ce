package launch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/messages"
)

// child is one process of the program, from its start until its slot has another.
type child struct {
	*process.Process
	startID       string
	slot, attempt int
	started       time.Time
	pid, seat     atomic.Int64 // 0 until it runs; AnyRank while it holds none
	asked         atomic.Bool

	log            *logFile
	renames        *sync.WaitGroup // the host's
	stdout, stderr *seatStream
}

// name returns text such as "rank 3", or "slot 6" for a process without a seat.
func (c *child) name() string {
	if seat := c.seat.Load(); seat != messages.AnyRank {
		return fmt.Sprintf("rank %d", seat)
	}
	return fmt.Sprintf("slot %d", c.slot)
}

func (c *child) event(kind history.Kind, host string) history.Event {
	e := aboutProcess(kind, int(c.seat.Load()), c.attempt)
	e.Host, e.PID = host, int(c.pid.Load())
	return e
}

// sit says which seat the process holds from now on, or AnyRank, and reports whether that is news.
func (c *child) sit(seat int) bool {
	if c.seat.Swap(int64(seat)) == int64(seat) {
		return false
	}
	c.stdout.sit(seat)
	c.stderr.sit(seat)
	if seat != messages.AnyRank {
		c.renames.Go(func() { c.log.nameAfter(seat) }) // the caller may hold a lock, and the disk may be slow
	}
	return true
}

// ask sends SIGTERM, and reports whether this is the first time.
func (c *child) ask() bool {
	c.Stop()
	return !c.asked.Swap(true)
}

// obey carries out what is new in an order from another host.
func (c *child) obey(before, now order) {
	if now.Stop {
		c.ask()
	}
	if now.Frozen > before.Frozen {
		c.KillFrozen()
	} else if now.Kill && now.Frozen == 0 {
		c.Kill()
	}
}
