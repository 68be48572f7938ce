// Package checkpoint keeps a job's data alive when its ranks are lost: in the memory
// of other ranks and, if asked, on disk.
//
// A program's whole recovery is one [Store.Restore] at the top of the work that it
// gives to muster.Run, and one [Store.Save] in its loop. That holds when ranks are
// replaced, and when the group shrinks or grows. State that every rank has whole
// needs no store: see [CatchUp].
//
// All three are collectives. Their errors are *muster.Error, and a context that ends
// inside one poisons the group. Their messages travel in the subset of all ranks with
// the tag 0x636b7074, so that a program's own receives never see them.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
)

// The errors of a Restore that has nothing to return. All ranks get the same one, and
// may go on to Save.
var (
	// ErrNone reports that nothing was ever saved.
	ErrNone = errors.New("nothing has been saved")
	// ErrGone reports that what was saved is lost. The error lists the missing parts.
	ErrGone = errors.New("what was saved is lost")
)

var (
	errClosed = errors.New("the Store is closed")
	errInUse  = errors.New("the Store is in another call: each rank needs its own, for one call at a time")
)

// Config describes a Store. All ranks give the same Copies, and all or none a Dir.
type Config struct {
	// Copies is how many ranks hold each part, its owner included: 2 by default.
	// They are on different hosts, as far as the group has any.
	Copies int
	// Dir, if set, also keeps checkpoints on a file system that all ranks share. It
	// belongs to one job, and is made if need be.
	Dir string
	// Logger is told, on rank 0, of each checkpoint that Restore passes over, and
	// why. It is silent by default.
	Logger zerolog.Logger
}

// Store is one rank's share of a job's checkpoints. Make it outside work, so that it
// outlives an epoch, and use it with the world group.
type Store struct {
	mu     sync.Mutex // held for a whole call
	cfg    Config
	closed bool
	memory memory
	disk   disk

	// What follows belongs to the group of the last call, and open renews it.
	channel   *channel
	placement *placement
	owners    []int    // the other ranks whose parts this one gets in a Save
	listing   *listing // of Dir, on rank 0: made in the first call, and again in each Restore
}

// New returns an empty Store. A bad Config is the error of its first call.
func New(cfg Config) *Store {
	cfg.Copies = cmp.Or(cfg.Copies, 2)
	return &Store{cfg: cfg, disk: disk{dir: dir(cfg.Dir)}}
}

// Close frees the Store's memory. With a Dir, it first waits until this rank's share
// of the last checkpoint is written, and returns any failure to write. It is not a
// collective, and may be called twice.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.disk.flush()
	s.closed, s.memory, s.disk = true, memory{}, disk{}
	return failure("checkpoint", err)
}

// collective runs one call of the Store, with the lock held.
func (s *Store) collective(g *muster.Group, op string, body func() error) error {
	if g == nil {
		return failure(op, errNoGroup)
	}
	if !s.mu.TryLock() {
		g.Abort(errInUse) // or the other ranks would wait for this one
		return failure(op, errInUse)
	}
	defer s.mu.Unlock()
	return failure(op, body())
}

// open begins a call. It fails on every rank if they call different things, or if one
// of them has a problem.
func (s *Store) open(ctx context.Context, g *muster.Group, what string, problem error) (_ opening, err error) {
	if s.channel == nil || s.channel.group != g {
		if s.channel, err = newChannel(g, bookkeepingChunk); err != nil {
			return opening{}, err
		}
		s.placement, s.listing = newPlacement(hostsOf(g), s.cfg.Copies), nil
		s.owners = s.placement.owners(g.Rank())
	}
	switch {
	case s.closed:
		problem = errClosed
	case s.cfg.Copies < 0:
		problem = fmt.Errorf("the number of copies is %d: want 1 or more", s.cfg.Copies)
	case problem == nil && s.disk.dir != "" && g.Rank() == 0 && s.listing == nil:
		if s.listing, problem = await(ctx, g, s.disk.dir.list); problem == nil {
			s.memory.highest = max(s.memory.highest, s.listing.highest())
		}
	}
	what = fmt.Sprintf("%s with Copies %d", what, s.cfg.Copies)
	if s.cfg.Dir != "" {
		what += " and a Dir"
	}
	mine := opening{highest: s.memory.highest, random: newID(), unsettled: s.memory.unsettled, writing: s.disk.busy()}
	if s.memory.history != 0 { // the upper half lets that of the longest-serving member win
		mine.history = (math.MaxUint32-g.Member(g.Rank()).Since)<<32 | uint64(s.memory.history)
	}
	opened, err := s.channel.open(ctx, what, mine, problem)
	if err == nil {
		s.memory.follow(uint32(opened.history), opened.highest)
	}
	return opened, err
}

func hostsOf(g *muster.Group) []string {
	hosts := make([]string, g.Size())
	for rank := range hosts {
		hosts[rank] = g.Member(rank).Host
	}
	return hosts
}
