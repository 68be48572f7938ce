// A program in a module of its own, as a user would write it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/muster/muster"
)

func main() {
	cfg, err := muster.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		sum := []int{g.Rank() + 1}
		if err := muster.AllReduce(ctx, g, sum, muster.Sum); err != nil {
			return err
		}
		fmt.Printf("rank %d of %d: the sum is %d\n", g.Rank(), g.Size(), sum[0])
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
