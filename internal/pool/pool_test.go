package pool_test

import (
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
