//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/muster/muster"
)

// asRank, as its first argument, makes the test binary one of the programs below.
const asRank = "as-rank"

func init() {
	if os.Getenv("REPORT_USAGE") != "" {
		reportUsage()
	}
	if len(os.Args) < 3 || os.Args[1] != asRank {
		return
	}
	programs := map[string]func(context.Context, muster.Config) error{
		"steady": steady, "barrier": barrier, "late": lateCulprit, "leaver": leaver, "saver": saver,
		"announcer": announcer, "gentle": gentle, "quitter": quitter,
		"panic": panicker, "counter": counter,
	}
	cfg, err := muster.FromEnv()
	if err == nil {
		err = programs[os.Args[2]](context.Background(), cfg)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// rank returns the command line of a program.
func rank(program string, args ...string) []string {
	return append([]string{os.Args[0], asRank, program}, args...)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func notified(sig os.Signal) <-chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, sig)
	return c
}

// steady says "up EPOCH PID" in each epoch. Files in its directory steer it:
// with "hold" it waits for SIGUSR2 before it joins, with "finish" (and SIGUSR1)
// its work ends, and with "die-before" or "die-after" rank 1 is killed once, on
// that side of the job's finish.
func steady(ctx context.Context, cfg muster.Config) error {
	finish, release := notified(syscall.SIGUSR1), notified(syscall.SIGUSR2)
	if exists("hold") {
		fmt.Println("held", os.Getpid())
		<-release
	}
	die := func(when string) {
		if cfg.Rank == 1 && os.Remove(when) == nil {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	err := muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		// The second message stays unreceived until the end, so it would be the
		// first of the next epoch if anything carried over.
		epoch := strconv.FormatUint(g.Epoch(), 10)
		next, previous := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
		receive := func() error {
			m, err := g.Recv(ctx, previous, 0)
			if err == nil && string(m.Data) != epoch {
				fmt.Printf("WRONG: epoch %s received a message of epoch %s\n", epoch, m.Data)
			}
			return err
		}
		if err := errors.Join(g.Send(ctx, next, 0, []byte(epoch)), g.Send(ctx, next, 0, []byte(epoch)), receive(), g.Barrier(ctx)); err != nil {
			return err
		}
		fmt.Println("up", epoch, os.Getpid())
		if !exists("finish") {
			select {
			case <-finish:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		die("die-before")
		return receive()
	})
	die("die-after")
	return err
}

func barrier(ctx context.Context, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	fmt.Println("up", g.Epoch(), os.Getpid())
	return g.Close()
}

// lateCulprit has rank 2 leave the group in the way that its argument names, and
// exit with code 7 only after all the others have exited.
func lateCulprit(ctx context.Context, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	if err := g.Barrier(ctx); err != nil && cfg.Rank == 2 {
		return err
	}
	if cfg.Rank != 2 {
		_, err := g.Recv(ctx, 2, 0)
		return err
	}
	switch os.Args[3] {
	case "abort":
		g.Abort(errors.New("bad input"))
	case "close":
		_ = g.Close()
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	for _, peer := range []int{0, 1} {
		for range 3000 {
			if syscall.Kill(g.Member(peer).PID, 0) == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
	}
	fmt.Fprintln(os.Stderr, "my last words")
	os.Exit(7)
	return nil
}

// leaver has rank 0 close and succeed, and the others fail and want it back.
func leaver(ctx context.Context, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	if cfg.Rank == 0 {
		return g.Close()
	}
	_, err = g.Recv(ctx, 0, 0)
	return err
}

// saver needs its group after SIGTERM.
func saver(ctx context.Context, cfg muster.Config) error {
	term := notified(syscall.SIGTERM)
	g, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	fmt.Println("up", g.Epoch(), os.Getpid())
	<-term
	if err := g.Barrier(ctx); err != nil {
		return err
	}
	fmt.Println("saved")
	return g.Close()
}

// panicker dies with the stacks of a rank that has joined.
func panicker(ctx context.Context, cfg muster.Config) error {
	if _, err := muster.Join(ctx, cfg); err != nil {
		return err
	}
	panic("no such shard")
}

// reportUsage makes a launcher or rank print what it holds at each SIGWINCH.
func reportUsage() {
	asked := notified(syscall.SIGWINCH)
	go func() {
		for range asked {
			runtime.GC()
			runtime.GC() // the second empties the pools
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			descriptors, _ := os.ReadDir("/dev/fd")
			fmt.Println("usage", memory.HeapAlloc, runtime.NumGoroutine(), len(descriptors))
		}
	}()
}
