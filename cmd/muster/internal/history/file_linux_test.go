package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestWritersThatShareAFileWriteEachEventOnce(t *testing.T) {
	const writers, shared = 8, 200
	dir := t.TempDir()
	var all sync.WaitGroup
	for range writers {
		f := open(t, dir)
		all.Go(func() {
			r := NewRecorder(f.Append)
			for i := range shared {
				// The text imitates the end of the next event's line.
				r.Record(Event{Kind: Notice, ID: fmt.Sprint("job-", i), Text: fmt.Sprintf(`,"id":"job-%d"}`, i+1)})
				r.Record(Event{Kind: Start})
			}
			f.Close()
		})
	}
	all.Wait()
	ids := map[string]bool{}
	events := parse(t, linesIn(t, dir))
	for _, e := range events {
		ids[e.ID] = true
	}
	if want := shared + writers*shared; len(events) != want || len(ids) != want {
		t.Errorf("%d lines have %d IDs, want %d", len(events), len(ids), want)
	}
}

func TestAFrozenWriterHoldsNobodyUp(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	frozen, err := f.open()
	must(t, err)
	defer func() { must(t, frozen.Close()) }()
	if locked, _ := tryLock(frozen); !locked {
		t.Fatal("no lock")
	}
	NewRecorder(f.Append).Record(Event{Kind: Verdict})
	f.Close()
	if events := parse(t, linesIn(t, dir)); events[0].Kind != Verdict {
		t.Errorf("got %v", events)
	}
}

func TestAFullDiskLeavesWholeLinesAndIsTriedAgain(t *testing.T) {
	dir, reports := t.TempDir(), make(chan error, 8)
	f, err := Open(dir, func(err error) { reports <- err })
	must(t, err)
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	makeRoom := func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	defer makeRoom()
	// The limit is the whole process's, so it has to leave room for the files of go test.
	const limit = 1 << 20
	must(t, os.WriteFile(filepath.Join(dir, FileName), []byte(strings.Repeat(" ", limit-1000)+"{}\n"), 0o600))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: before.Max}))

	r := NewRecorder(f.Append)
	for range 20 {
		r.Record(Event{Kind: Start})
	}
	select {
	case err := <-reports:
		if !errors.Is(err, syscall.EFBIG) {
			t.Fatal(err)
		}
	case <-time.After(time.Minute):
		t.Fatal("the failure was not reported")
	}
	written := len(parse(t, linesIn(t, dir))) - 1
	for range maxQueued {
		r.Record(Event{Kind: Exit})
	}
	r.Record(Event{Kind: Verdict})
	makeRoom()
	f.Close()

	counts := map[Kind]int{}
	events := parse(t, linesIn(t, dir))
	for _, e := range events {
		counts[e.Kind]++
	}
	missing := fmt.Sprint(maxQueued-counts[Exit], " events are missing")
	if written == 0 || counts[Start] != 20 || counts[Verdict] != 1 || !strings.HasPrefix(events[len(events)-1].Text, missing) || len(reports) > 0 {
		t.Errorf("%d at first, then %v, ending with %+v; %d more reports", written, counts, events[len(events)-1], len(reports))
	}
}
