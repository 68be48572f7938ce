package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	ranksPerHost = 8
	splitBytes   = 16 // a rank's colour and key
)

// computedCosts counts what the real schedules and the real roster would send,
// for a job of one-rank processes that is too large to run.
func (o options) computedCosts(context.Context) error {
	n := o.computed
	l := schedule.NewLayout(n, func(rank int) int { return rank / ranksPerHost })
	markdown.Table(fmt.Sprintf("Computed, not measured: %s processes, %d to a host", count(n), ranksPerHost),
		"operation", "rounds", "messages", "busiest process sends", "most sockets to peers")
	for _, c := range []struct {
		name  string
		steps func(rank int) []schedule.Step
	}{
		{"barrier", func(rank int) []schedule.Step { return schedule.Barrier(l, rank) }},
		{"allreduce 8 B", func(rank int) []schedule.Step { return schedule.AllReduce(l, rank, 1, 8) }},
		{"broadcast 1 KiB", func(rank int) []schedule.Step { return schedule.Broadcast(l, rank, 0, 1<<10) }},
		{"split", func(rank int) []schedule.Step { return schedule.AllGather(l, rank, splitBytes) }},
		{"allgather 64 B", func(rank int) []schedule.Step { return schedule.AllGather(l, rank, 64) }},
		{"broadcast 4 MiB", func(rank int) []schedule.Step { return schedule.Broadcast(l, rank, 0, 4<<20) }},
		{"allreduce 4 MiB", func(rank int) []schedule.Step { return schedule.AllReduce(l, rank, 4<<20/8, 8) }},
	} {
		cost, err := costOf(l, c.steps)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		markdown.Row(c.name, count(cost.rounds), count(cost.messages), size(cost.bytes), count(cost.sockets))
	}
	markdown.Row("NCCL's ring, allgather 64 B", count(n-1), count(n*(n-1)), size(64*(n-1)), count(min(n-1, 2)))

	root, err := formAtRoot(n)
	if err != nil {
		return err
	}
	markdown.Table("Computed, not measured: forming that job", "what", "figure")
	markdown.Row("the root's sockets", count(n))
	markdown.Row("the root receives, after the handshakes", root.received.String())
	markdown.Row("the root sends", root.sent.String())
	markdown.Row("the address table, which every process receives", size(root.table))
	markdown.Row("the longest part of an allgather, by default", size(limits.Message/n))
	return nil
}

func count(n int) string { return humanize.Comma(int64(n)) }
func size(n int) string  { return humanize.IBytes(uint64(n)) }

type cost struct {
	rounds, messages int
	bytes, sockets   int // the most of any rank
}

func costOf(l *schedule.Layout, stepsOf func(rank int) []schedule.Step) (c cost, err error) {
	all := make([][]schedule.Step, l.Size())
	for rank := range all {
		all[rank] = stepsOf(rank)
		bytes, peers := 0, l.Neighbours(rank, func(int) bool { return false })
		for _, step := range all[rank] {
			c.messages += len(step.Send)
			for _, t := range step.Send {
				bytes, peers = bytes+t.Hi-t.Lo, append(peers, t.Peer)
			}
			for _, t := range step.Recv {
				peers = append(peers, t.Peer)
			}
		}
		slices.Sort(peers)
		c.bytes, c.sockets = max(c.bytes, bytes), max(c.sockets, len(slices.Compact(peers)))
	}
	c.rounds, err = rounds(all)
	return c, err
}

// rounds plays the schedules on a network where every message takes one round,
// and a step that sends takes at least one.
func rounds(all [][]schedule.Step) (int, error) {
	type progress struct {
		step, received int
		sent           bool
		clock          int
	}
	ranks := make([]progress, len(all))
	arrivals := map[[2]int][]int{} // by sender and receiver
	var ready []int
	for rank := range all {
		ready = append(ready, rank)
	}
	advance := func(rank int, p *progress) {
		for ; p.step < len(all[rank]); *p = (progress{step: p.step + 1, clock: p.clock}) {
			step := all[rank][p.step]
			if !p.sent && len(step.Send) > 0 {
				p.sent, p.clock = true, p.clock+1
				for _, t := range step.Send {
					link := [2]int{rank, t.Peer}
					arrivals[link], ready = append(arrivals[link], p.clock), append(ready, t.Peer)
				}
			}
			for ; p.received < len(step.Recv); p.received++ {
				link := [2]int{step.Recv[p.received].Peer, rank}
				queue := arrivals[link]
				if len(queue) == 0 {
					return
				}
				p.clock, arrivals[link] = max(p.clock, queue[0]), queue[1:]
			}
		}
	}
	for ; len(ready) > 0; ready = ready[1:] {
		advance(ready[0], &ranks[ready[0]])
	}
	last := 0
	for rank, p := range ranks {
		if p.step < len(all[rank]) {
			return 0, fmt.Errorf("rank %d never gets past step %d", rank, p.step)
		}
		last = max(last, p.clock)
	}
	return last, nil
}

// rootTraffic counts what a roster sends and receives. It has no use for its events.
type rootTraffic struct {
	roster.Effects
	received, sent load
	table          int
	formed         bool
	pings          map[roster.Addr]*wire.Ping
}

type load struct{ messages, bytes int }

func (l *load) add(frame *wire.Frame, payload []byte) {
	l.messages++
	l.bytes += proto.Size(frame) + len(payload)
}

func (l load) String() string {
	return fmt.Sprintf("%s messages, %s", count(l.messages), size(l.bytes))
}

func (t *rootTraffic) Formed(messages.Formed) { t.formed = true }

func (t *rootTraffic) Send(to roster.Addr, frame *wire.Frame, payload []byte) {
	t.sent.add(frame, payload)
	t.table = max(t.table, len(payload))
	if ping := frame.GetPing(); ping != nil {
		t.pings[to] = ping
	}
}

// formAtRoot checks in ranks with addresses and names of a typical length.
func formAtRoot(n int) (*rootTraffic, error) {
	traffic := &rootTraffic{pings: map[roster.Addr]*wire.Ping{}}
	r := roster.New(traffic, 0)
	receive := func(from roster.Addr, frame *wire.Frame) {
		traffic.received.add(frame, nil)
		r.Handle(from, frame, time.Time{})
	}
	for rank := range n {
		id := math.MaxUint64 - uint64(rank)
		place := &wire.Place{Endpoint: id, Addr: "10.100.100.100:40000", Host: fmt.Sprintf("node-%05d", rank/ranksPerHost), Pid: 1_000_000}
		receive(roster.Addr{Endpoint: id, Port: 1}, &wire.Frame{From: 1, Rank: uint32(rank), Body: &wire.Frame_CheckIn{
			CheckIn: &wire.CheckIn{Size: uint32(n), Incarnation: id, Place: place},
		}})
	}
	for from, ping := range traffic.pings {
		rank := uint32(math.MaxUint64 - from.Endpoint)
		receive(from, &wire.Frame{From: 1, Rank: rank, Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: ping.GetRound()}}})
	}
	if !traffic.formed {
		return nil, errors.New("the roster has not formed the group")
	}
	return traffic, nil
}
