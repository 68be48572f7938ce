package supervisor_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// The root logs in its Receive, so a hook can make it panic.
func TestAGangOutlivesAPanicOfItsRoot(t *testing.T) {
	for name, policy := range map[string]supervisor.Policy{"failed": supervisor.RestartFailed, "all": supervisor.RestartAll} {
		for _, moment := range []string{"all ranks have checked in", "the epoch is poisoned"} {
			t.Run(name+"/"+moment, func(t *testing.T) {
				var panicked atomic.Bool
				logger := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
					if message == moment && !panicked.Swap(true) {
						panic("bug")
					}
				}))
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
				if !panicked.Load() {
					t.Error("the root never panicked")
				}
			})
		}
	}
}

func TestGangEndsIfItsRootKeepsPanicking(t *testing.T) {
	logger := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, message string) {
		if message == "all ranks have checked in" {
			panic("bug")
		}
	}))
	v := supervisor.Run(t.Context(), system, supervisor.Config{
		Size: 1, Root: root.Config{Listen: "127.0.0.1:0", Logger: logger},
		Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			return muster.Run(ctx, config(seat), func(context.Context, *muster.Group) error { return nil })
		}),
	}, nil)
	if !errors.Is(v.Err, muster.ErrNoRoot) || !strings.Contains(v.Err.Error(), "the root panicked: bug") {
		t.Errorf("verdict %+v", v)
	}
}
