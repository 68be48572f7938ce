package api_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
)

// News that the job is over races with the last frames of every rank's finish.
// Whichever comes first, and along whichever tree, no rank may fail.
func TestHealthyRunsEndWithoutError(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	const size, jobs = 8, 200
	for n := range jobs {
		root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0"})
		must(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var ranks sync.WaitGroup
		for rank := range size {
			ranks.Go(func() {
				cfg := muster.Config{ID: root.ID(), Rank: rank, Size: size, Host: strconv.Itoa(rank % (1 + n%size))}
				if err := muster.Run(ctx, cfg, idle); err != nil {
					t.Errorf("job %d, rank %d: %v", n, rank, err)
				}
			})
		}
		ranks.Wait()
		cancel()
		must(t, root.Close())
	}
}
