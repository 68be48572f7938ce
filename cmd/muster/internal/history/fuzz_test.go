package history

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// FuzzPage takes a page from a peer to the end of a file that holds anything. Each event is
// then one harmless line, which a second launcher that shares the file does not repeat.
func FuzzPage(f *testing.F) {
	f.Add(`{"Source":"s","Events":[{"event":"loss","text":",\"id\":\"b\"}","id":"a"},{"lines":["\u001b[2J\n"],"id":"b"}]}`, `{"v":1,"id":"a`)
	f.Add(`{"Source":"s","Next":2,"Events":[{"time":"2026-03-01T12:00:00+02:00"}]}`, "\n{\"v\":1,\"id\":\"c\"}\n")
	f.Add(`{"Source":"s","Events":[{"id":"a\"b\\"}]}`, "")
	f.Add(`{"Source":"s","Events":[{"time":"9999-12-31T23:00:00-05:00"},{"time":"0000-01-01T00:00:00+05:00"}]}`, "")
	path := filepath.Join(f.TempDir(), FileName)
	f.Fuzz(func(t *testing.T, text, before string) {
		var page Page
		if json.Unmarshal([]byte(text), &page) != nil {
			return
		}
		var heard []Event
		NewRecorder(func(e Event) { heard = append(heard, e) }).Hear(&page)
		must(t, os.WriteFile(path, []byte(before), 0o600))
		write := func() []byte {
			must(t, (&File{path: path, seen: map[string]bool{}, queue: slices.Clone(heard)}).flush())
			data, err := os.ReadFile(path)
			must(t, err)
			return data
		}
		data := write()
		added, kept := strings.CutPrefix(string(data), before)
		if again := write(); !kept || !bytes.Equal(again, data) {
			t.Fatalf("%q becomes %q, and then %q", before, data, again)
		}
		if added != "" && before != "" && !strings.HasSuffix(before, "\n") && added[0] != '\n' {
			t.Errorf("%q continues a torn line", added)
		}
		for _, e := range parse(t, slices.Collect(strings.Lines(strings.TrimPrefix(added, "\n")))) {
			all := e.Text + e.Host + e.Job + e.ID + string(e.Kind) + string(e.Cause) + strings.Join(e.Lines, "")
			if e.Version != Version || e.ID == "" || strings.ContainsFunc(all, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Errorf("%+v is stored", e)
			}
		}
	})
}
