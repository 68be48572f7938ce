package api_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/muster/muster"
)

func TestHandlersThatWaitForPeersDoNotDeadlockOnTheLimit(t *testing.T) {
	const calls = 1500 // from each of two ranks, whose limit is 1,024
	type step func(ctx context.Context, g *muster.Group, peer, n int) error
	for name, inHandler := range map[string]step{
		"call back": func(ctx context.Context, g *muster.Group, peer, _ int) error {
			return callExactly(ctx, g, peer, "echo", []byte("back"), []byte("back"))
		},
		// Each handler talks to one at the far end of the peer's backlog.
		"send and receive": func(ctx context.Context, g *muster.Group, peer, n int) error {
			return errors.Join(g.Send(ctx, peer, calls-1-n, pattern(n, 8)), recvExactly(ctx, g, peer, n, pattern(calls-1-n, 8)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var groups []*muster.Group
			var full, formed sync.WaitGroup // the first keeps handlers back until both ranks are at their limit
			full.Add(2 * 1024)
			formed.Add(1)
			ctx, formedGroups := form(t, 2, serving(map[string]muster.Handler{
				"echo": echoing["echo"],
				"work": func(ctx context.Context, from int, request []byte) ([]byte, error) {
					n, err := strconv.Atoi(string(request))
					if formed.Wait(); n < 1024 {
						full.Done()
					}
					full.Wait()
					return request, errors.Join(err, inHandler(ctx, groups[1-from], from, n))
				},
			}))
			groups = formedGroups
			formed.Done()
			var all []*task
			for n := range calls {
				if n == 1024 {
					full.Wait()
				}
				request := fmt.Append(nil, n)
				all = append(all, startEach(t, groups, func(g *muster.Group) error {
					return callExactly(ctx, g, 1-g.Rank(), "work", request, request)
				})...)
			}
			values(all)
			healthy(ctx, t, groups...)
		})
	}
}
