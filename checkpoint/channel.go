package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/muster/muster"
)

const (
	subsetTag = 0x636b7074 // "ckpt"

	// bookkeepingChunk is the most that a Store puts in one collective.
	bookkeepingChunk = 64 << 10
	// minChunk is the least MaxMessage that will do. It holds an opening.
	minChunk = 128
)

// The tags within the subset.
const (
	tagProbe = iota
	tagReady
	tagData
)

// channel is how the ranks of one group talk about checkpoints. Its collectives run on
// the group itself, so that a rank which calls something else is found out.
type channel struct {
	group   *muster.Group
	private *muster.Group // the same ranks, with tags of its own
	// chunk is within this rank's MaxMessage once probed, and within every rank's
	// after an opening.
	chunk  int
	probed bool
}

func newChannel(g *muster.Group, chunk int) (*channel, error) {
	ranks := make([]int, g.Size())
	for i := range ranks {
		ranks[i] = i
	}
	private, err := g.Subset(ranks, subsetTag)
	if err != nil {
		return nil, err
	}
	return &channel{group: g, private: private, chunk: chunk}, nil
}

// probe finds a length within MaxMessage, which a group does not tell. A collective
// that is too large poisons the group, but a send to oneself just fails.
func (c *channel) probe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	me, out := c.group.Rank(), make([]byte, c.chunk)
	arrival := c.private.StartRecvInto(ctx, me, tagProbe, make([]byte, c.chunk))
	sent, err := c.sendSome(ctx, me, tagProbe, out)
	if err != nil {
		cancel()
	}
	if err := cmp.Or(err, muster.WaitAll(arrival)); err != nil {
		return err
	}
	c.chunk, c.probed = sent, true
	return nil
}

// sendSome sends as much of data as fits in a message, to within a factor of two.
func (c *channel) sendSome(ctx context.Context, to, tag int, data []byte) (sent int, err error) {
	for n := len(data); ; n = max(n/2, minChunk) {
		if err := c.private.Send(ctx, to, tag, data[:n]); !errors.Is(err, muster.ErrTooLarge) || n <= minChunk {
			return n, err
		}
	}
}

// opening is what each rank says as a call begins. All learn the maximum of each field.
type opening struct {
	highest   uint64 // sequence number or, in CatchUp, step
	history   uint64 // see memory.history
	random    uint64 // names a Save, or starts a history
	unsettled bool   // see memory.unsettled
	writing   bool   // the disk is busy
}

// open is the first collective of a call, which what describes. It fails on every rank
// if they differ on that, or if one has a problem.
func (c *channel) open(ctx context.Context, what string, mine opening, problem error) (opening, error) {
	if !c.probed {
		problem = cmp.Or(problem, c.probe(ctx))
	}
	hash := fnv.New64a()
	hash.Write([]byte(what))
	// The maximum of a complement is the complement of the minimum.
	words := []uint64{
		hash.Sum64(), ^hash.Sum64(), ^uint64(c.chunk), flag(problem != nil),
		mine.highest, mine.history, mine.random, flag(mine.unsettled), flag(mine.writing),
	}
	if err := muster.AllReduce(ctx, c.group, words, muster.Max); err != nil {
		return opening{}, err
	}
	c.chunk = max(int(^words[2]), minChunk)
	switch {
	case words[0] != ^words[1]:
		return opening{}, c.mismatch(ctx, what)
	case words[3] != 0:
		return opening{}, c.firstProblem(ctx, problem)
	}
	return opening{highest: words[4], history: words[5], random: words[6], unsettled: words[7] != 0, writing: words[8] != 0}, nil
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// mismatch names two ranks that called different things, and poisons the group.
func (c *channel) mismatch(ctx context.Context, what string) error {
	g := c.group
	all, err := allGather(ctx, c, what)
	if err != nil {
		return err
	}
	other := slices.IndexFunc(all, func(theirs string) bool { return theirs != all[0] })
	err = fmt.Errorf("%w: %s called %s, but %s called %s", muster.ErrMismatch, who(g, 0), plain(all[0]), who(g, other), plain(all[other]))
	_ = g.Barrier(ctx) // a rank that leaves it knows that all have the same error to return
	g.Abort(err)
	return &muster.Error{Ranks: []int{g.Member(0).Rank, g.Member(other).Rank}, Err: err}
}

// firstProblem returns this rank's problem, or else that of the lowest rank with one.
func (c *channel) firstProblem(ctx context.Context, problem error) error {
	var text string
	if problem != nil {
		text = plain(problem.Error())
	}
	all, err := allGather(ctx, c, text)
	if err != nil {
		return err
	}
	if problem != nil {
		return blame(c.group, c.group.Rank(), problem)
	}
	rank := slices.IndexFunc(all, func(text string) bool { return text != "" })
	return blame(c.group, rank, errors.New(plain(all[rank])))
}

// agree returns nil once every rank has entered it without a problem.
func (c *channel) agree(ctx context.Context, problem error) error {
	failed := []uint64{flag(problem != nil)}
	if err := muster.AllReduce(ctx, c.group, failed, muster.Max); err != nil || failed[0] == 0 {
		return err
	}
	return c.firstProblem(ctx, problem)
}

// lengths returns every rank's n.
func (c *channel) lengths(ctx context.Context, n int) ([]int64, error) {
	all := make([]int64, c.group.Size())
	all[c.group.Rank()] = int64(n)
	return all, merge(ctx, c, all)
}

// merge completes a slice of which each rank has filled in its own elements, and left
// the rest zero. Unlike an all-gather, it can be cut to fit MaxMessage.
func merge[T int64 | byte](ctx context.Context, c *channel, values []T) error {
	for some := range slices.Chunk(values, c.chunk/len(muster.Bytes(make([]T, 1)))) {
		if err := muster.AllReduce(ctx, c.group, some, muster.Sum); err != nil {
			return err
		}
	}
	return nil
}

// allGather returns every rank's value. They travel as JSON, so a later release may add fields.
func allGather[T any](ctx context.Context, c *channel, mine T) ([]T, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	lengths, err := c.lengths(ctx, len(encoded))
	if err != nil {
		return nil, err
	}
	starts := offsets(lengths)
	joined := make([]byte, starts[len(lengths)])
	copy(joined[starts[c.group.Rank()]:], encoded)
	if err := merge(ctx, c, joined); err != nil {
		return nil, err
	}
	all := make([]T, len(lengths))
	for rank := range all {
		if err := json.Unmarshal(joined[starts[rank]:starts[rank+1]], &all[rank]); err != nil {
			return nil, blame(c.group, rank, err)
		}
	}
	return all, nil
}

// offsets returns where each length starts when they are joined, and then their total.
func offsets[T int | int64](lengths []T) []int {
	starts := make([]int, len(lengths)+1)
	for i, n := range lengths {
		starts[i+1] = starts[i] + int(n)
	}
	return starts
}
