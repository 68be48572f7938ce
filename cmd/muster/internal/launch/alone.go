package launch

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// runAlone runs a job that has no other host.
func (l *launcher) runAlone(ctx context.Context) outcome {
	member := &localMember{host: l.host}
	defer member.port.release()
	jobRoot := root.Config{Listen: "127.0.0.1:0", Net: netio.Settings{TCPOnly: l.settings.Net.TCPOnly}, Encrypt: l.settings.Encrypt}
	if l.settings.Net.Family == netio.IPv6 {
		jobRoot.Listen = "[::1]:0"
	}
	cfg := l.gang(l.Ranks.Max, member, jobRoot)
	if cfg.Spares = l.Spares; l.Ranks.Min < l.Ranks.Max {
		cfg.MinSize = l.Ranks.Min
	}
	story := chronicle{publish: l.records.Record, maxRestarts: l.MaxRestarts, size: cfg.Size}
	l.records.SetJob(history.NewName())
	story.begin()
	verdict := supervisor.Run(ctx, nil, cfg, func(event any) {
		story.observe(event)
		switch e := event.(type) {
		case messages.Listening:
			l.list(e.ID, l.Ranks.Max)
		case messages.MemberSeated:
			l.host.seat(e.StartID, e.Rank)
		case messages.MemberEvicted:
			l.console.say(evictionLines(e)...)
			l.host.saveStacks(stacksOf(e))
		default:
			l.console.say(eventLines(event, l.policy(), l.MaxRestarts, l.Ranks.Max)...)
		}
	})
	story.blamed(verdict.Culprit)
	return judge(verdict)
}

// localMember runs every rank on this host.
type localMember struct {
	exactLimit
	host *host
	port masterPort
}

func (m *localMember) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	var at layout
	if seat.Rank != messages.AnyRank {
		port, err := m.port.of(seat.Attempt)
		if err != nil {
			exit(err)
			return nil
		}
		at = layout{Nodes: 1, MasterPort: port, Restarts: seat.Attempt}
	}
	return m.host.start(seat, at, exit)
}

// exactLimit makes a member a poolctl.ExactLimit, since --max-restarts 0 means none.
type exactLimit struct{}

func (exactLimit) ExactLimit() {}
