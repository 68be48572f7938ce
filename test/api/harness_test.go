package api_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

const (
	// never outlasts every test. As the usual FailureTimeout, it makes a test
	// fail if something that should happen at once waits for silence.
	never = 5 * time.Minute
	// brief is the FailureTimeout where silence is the subject.
	brief = time.Second
	// slack is what a loaded machine may add to a promised delay.
	slack = 2 * time.Second

	loopback = "127.0.0.1:0"
	kib, mib = 1 << 10, 1 << 20
)

// programs are what a test can run as a process. Files add theirs in init.
var programs = map[string]func(*testjob.Child) error{}

func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("tests do not use DNS")
	}}
	testjob.Main(programs)
	goleak.VerifyTestMain(m)
}

type option func(*muster.Config)

func tcpOnly(c *muster.Config)   { c.Net.TCPOnly = true }
func impatient(c *muster.Config) { c.FailureTimeout = brief }
func hosted(c *muster.Config)    { c.HostRoot = c.Rank == 0 }

func budget(bytes int) option { return func(c *muster.Config) { c.MaxUnmatched = bytes } }

// onHosts deals the ranks round the hosts, each named by one letter.
func onHosts(letters string) option {
	return func(c *muster.Config) { c.Host = "node-" + string(letters[c.Rank%len(letters)]) }
}

func serving(handlers map[string]muster.Handler) option {
	return func(c *muster.Config) { c.Handlers = handlers }
}

// job is a root, and the ranks that a test runs in this process.
type job struct {
	t       *testing.T
	ctx     context.Context
	root    *muster.Root
	id      muster.ID
	size    int
	options []option
	cables  []*testjob.Cable
}

func newJob(t *testing.T, size int, options ...option) *job {
	t.Helper()
	j := &job{t: t, ctx: bounded(t), size: size, options: options}
	j.listen(muster.RootConfig{Listen: loopback})
	return j
}

// rootless returns a job with an ID but no root yet.
func rootless(t *testing.T, size int, options ...option) *job {
	t.Helper()
	id, err := muster.NewID(freeAddr(t), fmt.Sprint("secret-", rand.Uint64()))
	must(t, err)
	return &job{t: t, ctx: bounded(t), id: id, size: size, options: options}
}

// form returns the world groups of a new job.
func form(t *testing.T, size int, options ...option) (context.Context, []*muster.Group) {
	t.Helper()
	j := newJob(t, size, options...)
	return j.ctx, j.form()
}

func (j *job) startRoot() { j.listen(muster.RootConfig{ID: j.id}) }
func (j *job) stopRoot()  { must(j.t, j.root.Close()) }

func (j *job) listen(cfg muster.RootConfig) {
	j.t.Helper()
	root, err := muster.NewRoot(cfg)
	must(j.t, err)
	j.t.Cleanup(func() { must(j.t, root.Close()) })
	j.root, j.id = root, root.ID()
}

// cabled gives each rank a cable of its own.
func (j *job) cabled() *job {
	for range j.size {
		j.cables = append(j.cables, testjob.NewCable(j.t))
	}
	j.options = append(j.options, func(c *muster.Config) { c.Net.Transport = j.cables[c.Rank] })
	return j
}

// sharing deals the ranks round n shared endpoints.
func (j *job) sharing(n int) *job {
	var endpoints []*muster.Endpoint
	for range n {
		e, err := muster.NewEndpoint(j.config(0))
		must(j.t, err)
		j.t.Cleanup(func() { must(j.t, e.Close()) })
		endpoints = append(endpoints, e)
	}
	j.options = append(j.options, func(c *muster.Config) { c.Endpoint = endpoints[c.Rank%n] })
	return j
}

func (j *job) config(rank int, options ...option) muster.Config {
	cfg := muster.Config{ID: j.id, Rank: rank, Size: j.size, FailureTimeout: never}
	for _, o := range slices.Concat(j.options, options) {
		o(&cfg)
	}
	return cfg
}

// join starts joining. The group is closed when the test ends.
func (j *job) join(rank int, options ...option) *pending[*muster.Group] {
	return j.joinUntil(j.ctx, rank, options...)
}

func (j *job) joinUntil(ctx context.Context, rank int, options ...option) *pending[*muster.Group] {
	cfg := j.config(rank, options...)
	return opening(ctx, j.t, func(ctx context.Context) (*muster.Group, error) { return muster.Join(ctx, cfg) })
}

func (j *job) joinAll(ranks ...int) (all []*pending[*muster.Group]) {
	for _, rank := range ranks {
		all = append(all, j.join(rank))
	}
	return all
}

func (j *job) form() []*muster.Group {
	j.t.Helper()
	return values(j.joinAll(upTo(j.size)...))
}

// opening runs a call that yields a group, and ends both with the test.
func opening(ctx context.Context, t *testing.T, open func(context.Context) (*muster.Group, error)) *pending[*muster.Group] {
	ctx, cancel := context.WithCancel(ctx)
	p := start(t, func() (*muster.Group, error) { return open(ctx) })
	t.Cleanup(func() {
		cancel()
		if g, _ := p.result(); g != nil {
			_ = do(t, g.Close).err() // tests of Close call it themselves
		}
	})
	return p
}

func rejoin(ctx context.Context, t *testing.T, groups ...*muster.Group) (all []*pending[*muster.Group]) {
	for _, g := range groups {
		all = append(all, opening(ctx, t, g.Rejoin))
	}
	return all
}

// split splits every group at once, keeping their order.
func split(ctx context.Context, t *testing.T, groups []*muster.Group, color func(rank int) int) []*muster.Group {
	t.Helper()
	var all []*pending[*muster.Group]
	for _, g := range groups {
		all = append(all, opening(ctx, t, func(ctx context.Context) (*muster.Group, error) { return g.Split(ctx, color(g.Rank()), 0) }))
	}
	return values(all)
}

func parity(rank int) int { return rank % 2 }
func oneColor(int) int    { return 0 }

// await returns the first status that satisfies ok.
func (j *job) await(what string, ok func(*muster.Report) bool) *muster.Report {
	j.t.Helper()
	for {
		report, err := muster.Status(j.ctx, j.id)
		if err == nil && ok(report) {
			return report
		}
		if j.ctx.Err() != nil {
			j.t.Fatalf("the status never showed %s: %v", what, err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (j *job) awaitState(state messages.RankState, ranks ...int) *muster.Report {
	j.t.Helper()
	return j.await(fmt.Sprint("ranks ", ranks, " as ", state), func(r *muster.Report) bool {
		return !slices.ContainsFunc(ranks, func(rank int) bool { return rank >= len(r.Ranks) || r.Ranks[rank].State != state })
	})
}

// awaitCalls waits until the rank is blocked in n calls.
func (j *job) awaitCalls(rank, n int) {
	j.t.Helper()
	j.await(fmt.Sprint(n, " calls of rank ", rank), func(r *muster.Report) bool { return len(r.Ranks[rank].Waits) == n })
}

// overEachLink runs a test for each way in which ranks reach each other.
func overEachLink(t *testing.T, size int, test func(*testing.T, *job), options ...option) {
	t.Run("default", func(t *testing.T) { test(t, newJob(t, size, options...)) })
	t.Run("tcp", func(t *testing.T) { test(t, newJob(t, size, append(options, tcpOnly)...)) })
	if !testing.Short() {
		t.Run("encrypted", func(t *testing.T) { test(t, encryptedJob(t, size, append(options, tcpOnly)...)) })
	}
	t.Run("one endpoint", func(t *testing.T) { test(t, newJob(t, size, options...).sharing(1)) })
	if size > 2 {
		t.Run("two endpoints", func(t *testing.T) { test(t, newJob(t, size, options...).sharing(2)) })
	}
}

// withAndWithoutRoot runs a test that calls formed once its ranks have joined.
func withAndWithoutRoot(t *testing.T, test func(t *testing.T, formed func(*job))) {
	t.Run("root up", func(t *testing.T) { test(t, func(*job) {}) })
	t.Run("root gone", func(t *testing.T) { test(t, (*job).stopRoot) })
}

var portsTried atomic.Int32

// freeAddr stays below the ephemeral range, so that no outgoing connection takes
// the port before its root does.
func freeAddr(t *testing.T) string {
	t.Helper()
	for range 1000 {
		port := 12000 + (os.Getpid()*499+int(portsTried.Add(1)))%8000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			must(t, l.Close())
			return l.Addr().String()
		}
	}
	t.Fatal("no free port")
	return ""
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func without[T any](all []T, i int) []T { return slices.Delete(slices.Clone(all), i, i+1) }

// pattern returns n bytes that differ with the seed, and repeat only at a prime
// distance, so that a misplaced chunk shows.
func pattern(seed, n int) []byte {
	data := make([]byte, n)
	filled, _ := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data[:min(n, 1021)])
	for filled < n {
		filled += copy(data[filled:], data[:filled])
	}
	return data
}
