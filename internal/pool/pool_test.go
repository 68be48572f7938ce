package pool_test

import (
	"bytes"
	"testing"

	"github.com/muster/muster/internal/pool"
)

// A buffer in the wrong class would be handed out as longer than it is.
func TestBuffersHaveTheSizeThatIsCharged(t *testing.T) {
	for step := 0; step < 1<<20; step += 1 + step/9 {
		for n := step; n < step+3; n++ {
			pool.Put(make([]byte, n))
			buf := pool.Get(n)
			if len(buf) != n || cap(buf) != pool.Size(n) || cap(buf) > n+n/8 {
				t.Fatalf("Get(%d) has length %d and capacity %d, and Size is %d", n, len(buf), cap(buf), pool.Size(n))
			}
			pool.Put(buf)
		}
	}
}

func TestGrowKeepsTheBytesAndMakesRoom(t *testing.T) {
	var buf, want []byte
	for n := 1; len(want) < 1<<20; n += 1 + n/3 {
		if buf = pool.Grow(buf, n); cap(buf)-len(buf) < n || !bytes.Equal(buf, want) {
			t.Fatalf("after %d bytes, Grow(%d) has length %d and capacity %d", len(want), n, len(buf), cap(buf))
		}
		more := bytes.Repeat([]byte{byte(n)}, n)
		buf, want = append(buf, more...), append(want, more...)
	}
}

func TestPutScramblesInTestBuildsOnly(t *testing.T) {
	for _, n := range []int{1, 255, 4096, 5000} {
		buf := pool.Get(n)
		clear(buf)
		pool.Put(buf)
		want := n
		if pool.Scramble {
			want = 0
		}
		if intact := bytes.Count(buf, []byte{0}); intact != want {
			t.Errorf("%d of %d bytes are intact, want %d", intact, n, want)
		}
	}
}
