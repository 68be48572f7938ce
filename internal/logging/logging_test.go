package logging

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

type writer func([]byte)

func (w writer) Write(b []byte) (int, error) { w(b); return len(b), nil }

func TestStalledWriterHoldsNobodyUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got, want strings.Builder
		resume := make(chan struct{})
		log := New(zerolog.New(writer(func(b []byte) { <-resume; got.Write(b) })))
		for i := range 1 + maxQueued + 7 {
			log.Post(log.Info(), strconv.Itoa(i))
			if i <= maxQueued {
				fmt.Fprintf(&want, `{"level":"info","message":"%d"}`+"\n", i)
			}
			synctest.Wait()
		}
		began := time.Now()
		if log.Flush(); time.Since(began) != flushTimeout {
			t.Errorf("Flush took %v, want %v", time.Since(began), flushTimeout)
		}
		close(resume)
		log.Flush()
		if last, ok := strings.CutPrefix(got.String(), want.String()); !ok || !strings.Contains(last, `"lines":7`) {
			t.Errorf("the log is out of order, or does not count 7 dropped lines:\n%s", last)
		}
	})
}

func TestPanickingWriterLosesOnlyItsLine(t *testing.T) {
	var got string
	log := New(zerolog.New(writer(func(b []byte) {
		if got = string(b); strings.Contains(got, "first") {
			panic("disk on fire")
		}
	})))
	log.Post(log.Info(), "first")
	log.Post(log.Info(), "second")
	if log.Flush(); !strings.Contains(got, "second") {
		t.Errorf("the last line is %q", got)
	}
}
