package history

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *File {
	t.Helper()
	f, err := Open(dir, func(err error) { t.Error(err) })
	must(t, err)
	return f
}

func linesIn(t *testing.T, dir string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, FileName))
	must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func parse(t *testing.T, lines []string) []Event {
	t.Helper()
	events := make([]Event, len(lines))
	for i, line := range lines {
		must(t, json.Unmarshal([]byte(line), &events[i]))
	}
	return events
}

// The golden file is what users have stored. Lines may be added to it, but none changed.
func TestTheStoredFormat(t *testing.T) {
	const job = "4xk2mqzd7rla"
	events := []Event{
		{Kind: Launch, Host: "node-a", PID: 4098, Text: "./train"},
		{Kind: Begin, Job: job, Size: 4, Restarts: new(0)},
		{Kind: Start, Job: job, Rank: new(0), Attempt: new(0), Host: "node-a", PID: 4121},
		{Kind: Epoch, Job: job, Epoch: 1, Size: 4, Restarts: new(0)},
		{Kind: Abort, Job: job, Epoch: 1, Ranks: Runs([]int{0}), Text: "rank 0 is lost"},
		{Kind: Exit, Job: job, Rank: new(0), Attempt: new(0), Host: "node-a", PID: 4121, Code: new(137), Signal: 9},
		{Kind: Loss, Job: job, Rank: new(0), Attempt: new(0), Host: "node-a", PID: 4121, Cause: Signalled, Code: new(137), Signal: 9, Text: "rank 0 died"},
		{Kind: Restart, Job: job, Ranks: Runs([]int{0}), Restarts: new(1), DelaySeconds: Seconds(100 * time.Millisecond), Text: "restart 1 of 3"},
		{Kind: Resize, Job: job, Epoch: 2, Size: 3, Ranks: Runs([]int{0, 1, 3})},
		{Kind: Epoch, Job: job, Epoch: 2, Size: 3, Restarts: new(1), RecoverySeconds: Seconds(123456789)},
		{Kind: Notice, Job: job, Text: "<a> \"b\"\n\x1b[2J\xff\u202e"},
		{Kind: Leave, Job: job, Host: "node-b", PID: 977, Code: new(143), Lines: []string{"this host has left the job"}},
		{Kind: Verdict, Job: job, Restarts: new(1), Code: new(0), Lines: []string{"the job finished after 1 restart"}},
	}
	dir := t.TempDir()
	f := open(t, dir)
	r := NewRecorder(f.Append)
	for i, e := range events {
		e.Time, e.ID = Time{time.Date(2026, 3, 1, 14, 0, i, 500_000_000, time.FixedZone("", 7200))}, fmt.Sprint("b7ehw2nc5tqu-", i+1)
		r.Record(e)
	}
	f.Close()
	if got, want := strings.Join(linesIn(t, dir), "\n"), strings.Join(linesIn(t, "testdata"), "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestTheManualHasEveryFieldKindAndCause(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/monitoring.md")
	must(t, err)
	var names []string
	for field := range reflect.TypeFor[Event]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	for _, e := range parse(t, linesIn(t, "testdata")) {
		names = append(names, string(e.Kind))
	}
	for _, cause := range Causes() {
		names = append(names, string(cause))
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestAPeersEventIsBounded(t *testing.T) {
	var got Event
	long := strings.Repeat("\x1b\n", 1<<16)
	NewRecorder(func(e Event) { got = e }).Hear(&Page{Cursor{Source: "peer"}, []Event{{
		Kind: Kind(long), Cause: Cause(long), Job: long, Host: long, Text: long, ID: long,
		Lines: strings.Split(long, "\n"), Ranks: make([][2]int, 1<<16),
	}}})
	line, err := json.Marshal(got)
	must(t, err)
	if len(line) > 64<<10 || strings.Contains(string(line), `\u001b`) || len(got.Lines) != maxLines || len(got.Ranks) != maxRuns {
		t.Errorf("got %d bytes: %.500s", len(line), line)
	}
}

func TestALauncherHearsEachEventOnceAcrossBreaks(t *testing.T) {
	var texts []string
	publisher, follower := NewRecorder(), NewRecorder(func(e Event) { texts = append(texts, e.Text) })
	if page, _ := publisher.Read(publisher.Cursor()); page != nil {
		t.Fatal("a recorder with no sink has asked for events")
	}
	const total = maxKept + 5
	for i := range total {
		publisher.Publish(Event{Text: fmt.Sprint(i)})
	}
	at := follower.Cursor()
	for turn, more := 0, true; more; turn++ {
		var page *Page
		if page, more = publisher.Read(at); turn%3 == 1 { // it is lost with its link
			at, more = follower.Cursor(), true
			continue
		}
		follower.Hear(page)
		follower.Hear(page)
	}
	if len(texts) != maxKept+1 || !strings.HasPrefix(texts[0], "5 events") {
		t.Fatalf("heard %d events, beginning with %q", len(texts), texts[0])
	}
	for i, text := range texts[1:] {
		if text != fmt.Sprint(i+5) {
			t.Fatalf("event %d is %q", i+5, text)
		}
	}
}

func TestATornLineSpoilsNoOther(t *testing.T) {
	dir := t.TempDir()
	const torn = `{"v":1,"event":"epoch","id":"a-1`
	must(t, os.WriteFile(filepath.Join(dir, FileName), []byte(torn), 0o600))
	f := open(t, dir)
	NewRecorder(f.Append).Record(Event{Kind: Epoch, ID: "a-1"})
	f.Close()
	if lines := linesIn(t, dir); len(lines) != 2 || lines[0] != torn || parse(t, lines[1:])[0].ID != "a-1" {
		t.Errorf("got %q", lines)
	}
}
