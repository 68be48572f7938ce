// Command probe is the rank that the cluster tests launch. It joins the group
// that its environment describes, checks that it reaches every rank, and prints
// what it sees.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/test/cluster"
)

const (
	payload = 16 << 10 // several packets
	pause   = 50 * time.Millisecond
)

var resizes = flag.Bool("resizes", false, "call AllowResize after each exchange")

func main() {
	until := flag.String("until", "/", "repeat the exchange until this `file` exists")
	flag.Parse()
	cfg, err := muster.FromEnv()
	if err == nil {
		err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
			err := work(ctx, g, *until)
			if errors.Is(g.Err(), muster.ErrLost) {
				report(cluster.Event{Kind: cluster.Lost, Rank: g.Rank(), Epoch: g.Epoch()}, g.Err())
			}
			return err
		})
	}
	if err != nil {
		report(cluster.Event{Kind: cluster.Failed, Rank: cfg.Rank}, err)
		os.Exit(1)
	}
}

func work(ctx context.Context, g *muster.Group, until string) error {
	for round := 0; ; round++ {
		if err := exchange(ctx, g); err != nil {
			return err
		}
		done := []int{0}
		if _, err := os.Stat(until); err == nil {
			done[0] = 1
		}
		if err := muster.AllReduce(ctx, g, done, muster.Max); err != nil {
			return err
		}
		if me := g.Member(g.Rank()); round == 0 {
			report(cluster.Event{
				Kind: cluster.Formed, Rank: g.Rank(), Size: g.Size(), Epoch: g.Epoch(),
				Since: me.Since, Addr: me.Addr, Local: g.Local().Size(),
			}, nil)
		}
		if done[0] == 1 {
			return nil
		}
		if *resizes {
			if err := g.AllowResize(ctx); err != nil {
				return err
			}
		}
		time.Sleep(pause)
	}
}

// exchange uses the link between every pair, which no collective does.
func exchange(ctx context.Context, g *muster.Group) error {
	data := func(from, to int) []byte { return bytes.Repeat([]byte{byte(from), byte(to)}, payload/2) }
	for to := range g.Size() {
		if err := g.Send(ctx, to, 0, data(g.Rank(), to)); err != nil {
			return err
		}
	}
	for from := range g.Size() {
		m, err := g.Recv(ctx, from, 0)
		if err != nil {
			return err
		}
		if !bytes.Equal(m.Data, data(from, g.Rank())) {
			return fmt.Errorf("wrong data from rank %d", from)
		}
	}
	return nil
}

func report(e cluster.Event, err error) {
	if err != nil {
		e.Err = err.Error()
	}
	if failure, ok := errors.AsType[*muster.Error](err); ok {
		e.Blamed = failure.Ranks
	}
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		panic(err)
	}
}
