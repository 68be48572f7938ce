package muster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/muster/muster"
)

// runRanks stands in for a launcher: it runs each rank in a goroutine.
func runRanks(size int, rank func(context.Context, muster.Config) error) {
	root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	errs := make([]error, size)
	var wg sync.WaitGroup
	for i := range size {
		wg.Go(func() { errs[i] = rank(context.Background(), muster.Config{ID: root.ID(), Rank: i, Size: size}) })
	}
	wg.Wait()
	if err := errors.Join(append(errs, root.Close())...); err != nil {
		log.Fatal(err)
	}
}

// inGroup calls work on each rank of a new group.
func inGroup(size int, work func(context.Context, *muster.Group) error) {
	runRanks(size, func(ctx context.Context, cfg muster.Config) error { return muster.Run(ctx, cfg, work) })
}

// Three goroutines form a group. Processes do the same, with a Config from FromEnv.
func Example() {
	root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	var wg sync.WaitGroup
	for rank := range 3 {
		wg.Go(func() {
			cfg := muster.Config{ID: root.ID(), Rank: rank, Size: 3}
			err := muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
				greetings, err := g.AllGather(ctx, fmt.Append(nil, "hello from ", g.Rank()))
				if g.Rank() == 0 {
					fmt.Printf("%q\n", greetings)
				}
				return err
			})
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	wg.Wait()
	if err := root.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: ["hello from 0" "hello from 1" "hello from 2"]
}

func ExampleJoin() {
	runRanks(2, func(ctx context.Context, cfg muster.Config) error {
		g, err := muster.Join(ctx, cfg)
		if err != nil {
			return err
		}
		fmt.Printf("rank %d of %d, epoch %d\n", g.Rank(), g.Size(), g.Epoch())
		return errors.Join(g.Barrier(ctx), g.Close())
	})
	// Unordered output:
	// rank 0 of 2, epoch 1
	// rank 1 of 2, epoch 1
}

// Rank 1 fails and is started again. Rank 0 keeps its memory and hands it over.
func ExampleRun() {
	runRanks(2, func(ctx context.Context, cfg muster.Config) error {
		var checkpoint []byte
		work := func(ctx context.Context, g *muster.Group) error {
			if g.Epoch() == 1 {
				if g.Rank() == 0 {
					checkpoint = []byte("step 41")
				}
				if _, err := g.Broadcast(ctx, 0, nil); err != nil || g.Rank() == 0 {
					return err
				}
				return errors.New("out of memory")
			}
			resume, err := g.Broadcast(ctx, 0, checkpoint)
			if g.Rank() == 1 {
				fmt.Printf("epoch %d resumes at %s\n", g.Epoch(), resume)
			}
			return err
		}
		if err := muster.Run(ctx, cfg, work); err != nil {
			fmt.Printf("restarting rank %d: %v\n", cfg.Rank, err) // a supervisor's job
			return muster.Run(ctx, cfg, work)
		}
		return nil
	})
	// Output:
	// restarting rank 1: out of memory
	// epoch 2 resumes at step 41
}

func ExampleGroup_Recv() {
	const tag = 7
	inGroup(2, func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			return g.Send(ctx, 0, tag, []byte("ready"))
		}
		m, err := g.Recv(ctx, muster.AnyRank, tag)
		fmt.Printf("rank %d is %s\n", m.From, m.Data)
		return err
	})
	// Output: rank 1 is ready
}

func ExampleGroup_Broadcast() {
	inGroup(3, func(ctx context.Context, g *muster.Group) error {
		var settings []byte
		if g.Rank() == 0 {
			settings = []byte("steps=100")
		}
		settings, err := g.Broadcast(ctx, 0, settings)
		fmt.Printf("%s\n", settings)
		return err
	})
	// Output:
	// steps=100
	// steps=100
	// steps=100
}

func ExampleAllReduce() {
	inGroup(4, func(ctx context.Context, g *muster.Group) error {
		totals := []float64{1, float64(g.Rank())}
		err := muster.AllReduce(ctx, g, totals, muster.Sum)
		if g.Rank() == 0 {
			fmt.Println(totals)
		}
		return err
	})
	// Output: [4 6]
}

func ExampleGroup_Split() {
	inGroup(5, func(ctx context.Context, g *muster.Group) error {
		half, err := g.Split(ctx, g.Rank()%2, 0)
		if err != nil {
			return err
		}
		if half.Rank() == 0 {
			fmt.Printf("rank %d leads %d ranks\n", g.Rank(), half.Size())
		}
		return errors.Join(half.Barrier(ctx), half.Close())
	})
	// Unordered output:
	// rank 0 leads 3 ranks
	// rank 1 leads 2 ranks
}

func ExampleGroup_Call() {
	runRanks(2, func(ctx context.Context, cfg muster.Config) error {
		cfg.Handlers = map[string]muster.Handler{
			"greet": func(_ context.Context, from int, request []byte) ([]byte, error) {
				return fmt.Appendf(nil, "%s, rank %d, from rank %d", request, from, cfg.Rank), nil
			},
		}
		return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 1 {
				return nil // its proxy serves until every rank is done
			}
			answer, err := g.Call(ctx, 1, "greet", []byte("hello"))
			fmt.Printf("%s\n", answer)
			return err
		})
	})
	// Output: hello, rank 0, from rank 1
}

func ExampleGroup_Abort() {
	runRanks(2, func(ctx context.Context, cfg muster.Config) error {
		g, err := muster.Join(ctx, cfg)
		if err != nil {
			return err
		}
		if g.Rank() == 1 {
			g.Abort(errors.New("the input is corrupt"))
		} else if e, ok := errors.AsType[*muster.Error](g.Barrier(ctx)); ok {
			fmt.Println(errors.Is(e, muster.ErrAborted), e.Ranks)
		}
		return g.Close()
	})
	// Output: true [1]
}

func ExampleParseID() {
	id, err := muster.ParseID("muster://s3cret@node-a:29400")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id, id.Addr())
	// Output: muster://***@node-a:29400 node-a:29400
}
