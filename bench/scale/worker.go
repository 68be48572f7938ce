package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster"
)

// workerVar holds the assignment that makes this program a worker.
const workerVar = "SCALE_WORKER"

type assignment struct {
	Layout layout
	First  int
}

type worker struct {
	assignment
	groups []*muster.Group
	hung   chan error
}

// work carries out one order for each line of its input, and echoes it when done.
func work() error {
	w := &worker{hung: make(chan error, 1)}
	if err := json.Unmarshal([]byte(os.Getenv(workerVar)), &w.assignment); err != nil {
		return err
	}
	w.groups = make([]*muster.Group, min(w.Layout.PerProcess, w.Layout.Size-w.First))
	ctx, orders := context.Background(), bufio.NewScanner(os.Stdin)
	for orders.Scan() {
		var err error
		switch order, argument, _ := strings.Cut(orders.Text(), " "); order {
		case "form":
			err = w.form(ctx)
		case "hang":
			go func() { w.hung <- w.hang(ctx) }()
		case "abort":
			err = w.abort()
		case "spin":
			err = w.spin(ctx, argument)
		default:
			err = errors.New("no such order")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", orders.Text(), err)
		}
		fmt.Println(orders.Text())
	}
	return orders.Err()
}

// each runs f for all the worker's ranks at once, and returns the first error.
func (w *worker) each(f func(i int) error) error {
	ended := make(chan error)
	for i := range w.groups {
		go func() { ended <- f(i) }()
	}
	for range w.groups {
		if err := <-ended; err != nil {
			return err // the process exits
		}
	}
	return nil
}

// form joins and passes a barrier or, on one host, enough to be using shared memory.
func (w *worker) form(ctx context.Context) error {
	id, err := muster.ParseID(os.Getenv("MUSTER_ID"))
	if err != nil {
		return err
	}
	common := muster.Config{ID: id, Size: w.Layout.Size, Host: fmt.Sprint("host-", w.First/w.Layout.PerProcess)}
	barriers := 1
	if w.Layout.OneHost {
		common.Host, barriers = "host", 8
	}
	if w.Layout.Shared {
		if common.Endpoint, err = muster.NewEndpoint(common); err != nil {
			return err
		}
	}
	return w.each(func(i int) (err error) {
		cfg := common
		cfg.Rank = w.First + i
		w.groups[i], err = muster.Join(ctx, cfg)
		for n := 0; n < barriers && err == nil; n++ {
			err = w.groups[i].Barrier(ctx)
		}
		return err
	})
}

func isLast(g *muster.Group) bool { return g.Rank() == g.Size()-1 }

// hang blocks all but the job's last rank in a barrier, until that one aborts.
func (w *worker) hang(ctx context.Context) error {
	return w.each(func(i int) error {
		if isLast(w.groups[i]) {
			return nil
		}
		if err := w.groups[i].Barrier(ctx); !errors.Is(err, muster.ErrAborted) || errors.Is(err, muster.ErrLost) {
			return cmp.Or(err, errors.New("a barrier passed without the last rank"))
		}
		return nil
	})
}

func (w *worker) abort() error {
	if g := w.groups[len(w.groups)-1]; isLast(g) {
		g.Abort(errors.New("the benchmark is over"))
	}
	return <-w.hung
}

// spin keeps every thread that Go will run busy, then passes a barrier, which
// fails if anyone was accused meanwhile.
func (w *worker) spin(ctx context.Context, length string) error {
	d, err := time.ParseDuration(length)
	if err != nil {
		return err
	}
	var spinners sync.WaitGroup
	end := time.Now().Add(d)
	for range runtime.GOMAXPROCS(0) {
		spinners.Go(func() {
			for time.Now().Before(end) {
			}
		})
	}
	spinners.Wait()
	return w.each(func(i int) error { return w.groups[i].Barrier(ctx) })
}
