//go:build soak && unix

package soak

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/muster/muster"
)

// stopVariable makes the test binary a rank, and names the file that ends its job.
const stopVariable = "SOAK_STOP_FILE"

func TestMain(m *testing.M) {
	stopFile := os.Getenv(stopVariable)
	if stopFile == "" {
		os.Exit(m.Run())
	}
	if err := runRank(stopFile); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// report is a line of a rank's output.
type report struct {
	Event     string // started, resumed, lost or finished
	Rank, PID int
	Epoch     uint64
	Steps     uint64
	Digest    uint64 `json:",omitempty"`
	Blamed    []int  `json:",omitempty"`
	Cause     string `json:",omitempty"`
}

// state is the number of steps taken, and then a cell for each rank. Every rank
// holds all of it, so any survivor can pass it on. A step mixes each cell with
// its neighbour and the sum of all, so one wrong value spoils the result for good.
type state []uint64

func newState(size int) state { return make(state, 1+size) }

func (s state) steps() uint64   { return s[0] }
func (s state) cells() []uint64 { return s[1:] }

func (s state) digest() (sum uint64) {
	for _, cell := range s.cells() {
		sum += cell
	}
	return sum
}

func nextCell(rank int, cell, left, sum uint64) uint64 {
	x := (cell ^ left>>7 ^ sum<<3 + uint64(rank) + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>29
}

// expectedDigest does the job in one process.
func expectedDigest(size int, steps uint64) uint64 {
	s, next := newState(size), newState(size)
	for range steps {
		sum := s.digest()
		for rank, cell := range s.cells() {
			next.cells()[rank] = nextCell(rank, cell, s.cells()[(rank+size-1)%size], sum)
		}
		s, next = next, s
	}
	return s.digest()
}

type worker struct {
	rank     int
	state    state
	stopFile string
}

func runRank(stopFile string) error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	w := &worker{rank: cfg.Rank, state: newState(cfg.Size), stopFile: stopFile}
	w.say(report{Event: "started"})
	err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		err := w.work(ctx, g)
		if poison, ok := errors.AsType[*muster.Error](g.Err()); ok {
			w.say(report{Event: "lost", Epoch: g.Epoch(), Blamed: poison.Ranks, Cause: poison.Error()})
		}
		return err
	})
	if err == nil {
		w.say(report{Event: "finished", Digest: w.state.digest()})
	}
	return err
}

func (w *worker) say(r report) {
	r.Rank, r.PID, r.Steps = w.rank, os.Getpid(), w.state.steps()
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		panic(err)
	}
}

func (w *worker) work(ctx context.Context, g *muster.Group) error {
	if err := w.catchUp(ctx, g); err != nil {
		return err
	}
	for first := true; ; first = false {
		if stop, err := w.step(ctx, g); stop || err != nil {
			return err
		}
		if first {
			w.say(report{Event: "resumed", Epoch: g.Epoch()})
		}
	}
}

// catchUp takes the state of the rank that is furthest ahead.
func (w *worker) catchUp(ctx context.Context, g *muster.Group) error {
	size := uint64(g.Size())
	leader := []uint64{w.state.steps()*size + uint64(w.rank)}
	if err := muster.AllReduce(ctx, g, leader, muster.Max); err != nil {
		return err
	}
	mine, err := binary.Append(nil, binary.LittleEndian, w.state)
	if err != nil {
		return err
	}
	latest, err := g.Broadcast(ctx, int(leader[0]%size), mine)
	if err != nil {
		return err
	}
	_, err = binary.Decode(latest, binary.LittleEndian, w.state)
	return err
}

// step changes the state only once all of its communication has succeeded.
func (w *worker) step(ctx context.Context, g *muster.Group) (stop bool, err error) {
	size, cell := g.Size(), w.state.cells()[w.rank]
	// Every sixteenth message is long enough to be cut off in the middle.
	message := make([]byte, 8)
	if w.state.steps()%16 == 0 {
		message = make([]byte, 600<<10)
	}
	binary.LittleEndian.PutUint64(message[len(message)-8:], cell)
	sent := make(chan error, 1)
	go func() { sent <- g.Send(ctx, (w.rank+1)%size, 0, message) }()
	left, err := g.Recv(ctx, muster.AnyRank, 0)
	if err = errors.Join(err, <-sent); err != nil {
		return false, err
	}

	sums := []uint64{cell, 0}
	if _, err := os.Stat(w.stopFile); err == nil {
		sums[1] = 1
	}
	if err := muster.AllReduce(ctx, g, sums, muster.Sum); err != nil || sums[1] > 0 {
		return true, err
	}

	all := make([]byte, 8*size)
	next := nextCell(w.rank, cell, binary.LittleEndian.Uint64(left.Data[len(left.Data)-8:]), sums[0])
	binary.LittleEndian.PutUint64(all[8*w.rank:], next)
	if err := g.AllGatherInto(ctx, all); err != nil {
		return false, err
	}
	w.state[0]++
	_, err = binary.Decode(all, binary.LittleEndian, w.state.cells())
	return false, err
}
