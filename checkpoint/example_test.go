package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

func Example() {
	const cells = 6
	cfg := muster.Config{Size: 1, HostRoot: true} // or from muster.FromEnv
	store := checkpoint.New(checkpoint.Config{})
	err := muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		lo, hi := cells*g.Rank()/g.Size(), cells*(g.Rank()+1)/g.Size()
		step, mine, err := store.Restore(ctx, g, func([]int) (int, int) { return lo, hi })
		if errors.Is(err, checkpoint.ErrNone) {
			mine, err = make([]byte, hi-lo), nil
		}
		for err == nil && step < 3 {
			for i := range mine {
				mine[i] += byte(lo + i)
			}
			step++
			err = store.Save(ctx, g, step, mine)
		}
		if err == nil {
			fmt.Printf("%d\n", mine)
		}
		return err
	})
	if err := errors.Join(err, store.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: [0 3 6 9 12 15]
}
