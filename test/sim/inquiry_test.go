package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// playInquiry has one member ask the root for the status while the others wait
// for it in a barrier. The answer must show just that.
func playInquiry(s *session, g *group, shared dice) error {
	barrier := func() error { return g.Barrier(s.ctx) }
	if err := s.do(g, "barrier before an inquiry", barrier); err != nil {
		return err
	}
	if shared.IntN(g.Size()) == g.Rank() {
		time.Sleep(promptly / 4) // for the others to get there
		var status *muster.Report
		err := s.try(g, "inquire", func() (err error) {
			ctx, cancel := context.WithTimeout(s.process.ctx, promptly)
			defer cancel()
			status, err = muster.Inspector{ID: s.job.id, Net: muster.NetSettings{Transport: s.process}}.Status(ctx)
			return err
		})
		if err == nil {
			err = s.checkStatus(g, status)
		}
		if err != nil {
			s.doubtUnlessTroubled("status", "%s: %v", g.name, err)
		}
	}
	return s.do(g, "barrier after an inquiry", barrier)
}

func (s *session) checkStatus(g *group, status *muster.Report) error {
	if status.Epoch != g.Epoch() || len(status.Ranks) != s.job.size {
		return fmt.Errorf("want epoch %d of %d ranks, got %v", g.Epoch(), s.job.size, status)
	}
	for _, rank := range g.ranks {
		seat := status.Ranks[rank]
		waits := seat.Waits
		switch {
		case seat.Host != s.job.hosts[rank]:
			return fmt.Errorf("rank %d is on %s, but shows as %v", rank, s.job.hosts[rank], seat)
		case rank == s.rank && len(waits) > 0:
			return fmt.Errorf("rank %d is in its own code, but shows as %v", rank, seat)
		case rank != s.rank && (seat.State != messages.RankWaiting || len(waits) != 1 || waits[0].Op != "barrier"):
			return fmt.Errorf("rank %d is in a barrier, but shows as %v", rank, seat)
		}
	}
	s.job.total.count("statuses checked")
	return nil
}
