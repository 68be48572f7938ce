package supervisor_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// saboteur makes a root panic as it reports an event, some number of times. A
// logger's sampler is the only code of a user's that runs in the root's Receive.
type saboteur struct {
	event  string
	times  int32
	panics atomic.Int32
}

func (s *saboteur) Sample(zerolog.Level) bool {
	if bytes.Contains(debug.Stack(), []byte("root.effects."+s.event)) && s.panics.Add(1) <= s.times {
		panic("bug")
	}
	return false
}

func TestAGangOutlivesAPanicOfItsRoot(t *testing.T) {
	for name, policy := range map[string]supervisor.Policy{"failed": supervisor.RestartFailed, "all": supervisor.RestartAll} {
		for _, moment := range []string{"Formed", "Aborted"} {
			t.Run(name+"/"+moment, func(t *testing.T) {
				sampler := &saboteur{event: moment, times: 1}
				logger := zerolog.New(io.Discard).Sample(sampler)
				g := spawn(t, supervisor.Config{
					Size: 3, Policy: policy, Root: root.Config{Listen: "127.0.0.1:0", Logger: logger},
					Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
						return muster.Run(ctx, config(seat), func(ctx context.Context, g *muster.Group) error {
							if seat.Rank == 1 && seat.Attempt == 0 {
								return errBroken
							}
							return g.Barrier(ctx)
						})
					}),
				})
				if first, second := next[messages.Formed](g), next[messages.Formed](g); second.Epoch <= first.Epoch {
					t.Errorf("epoch %d followed epoch %d", second.Epoch, first.Epoch)
				}
				g.succeeds(1)
				if sampler.panics.Load() == 0 {
					t.Error("the root never panicked")
				}
			})
		}
	}
}

func TestGangEndsIfItsRootKeepsPanicking(t *testing.T) {
	logger := zerolog.New(io.Discard).Sample(&saboteur{event: "Formed", times: 1000})
	v := supervisor.Run(t.Context(), system, supervisor.Config{
		Size: 1, Root: root.Config{Listen: "127.0.0.1:0", Logger: logger},
		Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			return muster.Run(ctx, config(seat), func(context.Context, *muster.Group) error { return nil })
		}),
	}, nil)
	if !errors.Is(v.Err, muster.ErrNoRoot) || !strings.Contains(v.Err.Error(), "after 10 restarts within a minute, the root panicked: bug") {
		t.Errorf("verdict %+v", v)
	}
}
