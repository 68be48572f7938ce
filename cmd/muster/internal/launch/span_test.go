package launch

import "testing"

func FuzzSpan(f *testing.F) {
	for _, text := range []string{"4", "2:4", " 010 : 0x10", "1_000", "0:1", "3:2", "1:2:3", "-1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s, again Span
		if s.Set(text) != nil {
			return
		}
		if err := again.Set(s.String()); err != nil || again.Min != s.Min || again.Max != s.Max || s.Min > s.Max || s.Ranged && s.Min < 1 {
			t.Errorf("%q gives %+v, which reads back as %+v: %v", text, s, again, err)
		}
	})
}
