// Demo plays the Game of Life across processes. One is killed, another hangs and a third
// is gone for good, and the answer is still that of a single process. It uses loopback only.
//
// Usage:
//
//	demo [-n processes] [-kill=false]
//
// This file is the launcher. What each process does is in rank.go.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// asRank is the argument with which the launcher starts copies of this program. The game
// follows it, in JSON.
const asRank = "rank"

const (
	timeLimit = 2 * time.Minute
	// patience is how long the group waits for a rank that hangs, and for a replacement.
	patience = time.Second
)

func main() {
	log.SetFlags(0)
	n := flag.Int("n", 8, fmt.Sprintf("number of `processes`, from 1 to %d", side))
	kill := flag.Bool("kill", true, "lose three processes in the middle of the job")
	flag.Parse()

	var err error
	switch {
	case flag.Arg(0) == asRank:
		var p game
		if err = json.Unmarshal([]byte(flag.Arg(1)), &p); err == nil {
			err = p.run()
		}
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *n < 1 || *n > side:
		err = fmt.Errorf("-n is %d: want 1 to %d, since each process needs a row of the board", *n, side)
	default:
		err = demo(*n, *kill)
	}
	if err != nil {
		log.Fatalf("demo: %v", err)
	}
}

func demo(n int, kill bool) error {
	dir, err := os.MkdirTemp("", "muster-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	p := game{Start: time.Now(), Result: filepath.Join(dir, "board")}
	if kill {
		p.Faults = []fault{{n / 2, 25, "is killed"}, {n - 1, 55, hangs}, {1, 85, "is killed, and its machine is gone"}}
	}
	if kill && n == 1 { // nobody would notice it hang, or be left to carry on
		p.Faults = p.Faults[:1]
	}

	fmt.Printf("The Game of Life on a %d×%d torus: %d generations, group size %d.\n\n", side, side, generations, n)
	if err := p.launch(n); err != nil {
		return err
	}
	board, err := os.ReadFile(p.Result)
	if err == nil {
		err = check(board)
	}
	if err == nil {
		fmt.Println("\nOK: the board matches a one-process run.")
	}
	return err
}

// launch runs n copies of this program under a supervisor, which hosts their root and
// replaces any that dies or hangs.
func (p game) launch(n int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	process := supervisor.Process{Command: func(seat supervisor.Seat) *exec.Cmd {
		if seat.Attempt > 0 {
			p.say("the supervisor starts a replacement")
		}
		cmd := exec.Command(self, asRank, string(encoded))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd
	}}
	return supervisor.Run(ctx, nil, supervisor.Config{
		Size: n, MinSize: max(n-1, 1), VacancyTimeout: patience, StuckTimeout: patience,
		Member: twoReplacements{process},
		Policy: supervisor.RestartFailed,
	}, func(event any) {
		if e, ok := event.(messages.MemberEvicted); ok {
			p.say("the supervisor kills pid %d, which hung in %s", e.Member.PID, e.Where)
		}
	}).Err
}

// twoReplacements is a cluster that then runs out of machines: a third waits for ever.
type twoReplacements struct{ supervisor.Member }

func (m twoReplacements) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	if seat.Attempt > 2 {
		m.Member = supervisor.Func(func(ctx context.Context, _ supervisor.Seat) error {
			<-ctx.Done()
			return ctx.Err()
		})
	}
	return m.Member.Start(ctx, seat, exit)
}

// check plays the same game in this process alone.
func check(got strip) error {
	want := firstBoard()
	for range generations {
		want = want.next(want.bottom(), want.top())
	}
	if !bytes.Equal(got, want) {
		return errors.New("the board differs from that of a one-process run")
	}
	return nil
}
