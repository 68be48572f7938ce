package messages_test

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/muster/muster/messages"
)

var wellFormed = []struct{ text, addr, secret string }{
	{"10.0.0.1:1", "10.0.0.1:1", ""},
	{"node-a.example.:65535", "node-a.example.:65535", ""},
	{"[::1]:80", "[::1]:80", ""},
	{"[fe80::1%eth0.5]:80", "[fe80::1%eth0.5]:80", ""},
	{"muster://node_a:80", "node_a:80", ""},
	{" muster://hush@node:80\n", "node:80", "hush"},
	{"\ufeffmuster://hush@node:80\r\n\r\n", "node:80", "hush"},
	{"musters://hush@node:80", "node:80", "hush"},
	{"\ufeffmusters://node:80\r\n", "node:80", ""},
	{"muster://a%40b%3A%2F%25+c@[::1]:80", "[::1]:80", "a@b:/% c"},
}

var malformed = []string{
	"", "node", "node:", ":80", "node:0", "node:65536", "node:-1", "node:http", "::1:80", "[::1]", "[10.0.0.1]:80", "[node]:80",
	"10.0.0.256:80", "a b:80", "a..b:80", "node\x1b:80", "[fe80::1%a b]:80", "http://node:80", strings.Repeat("n", 64) + ":80",
	"hush@node:80", "muster://hush", "muster://hush:node", "muster://hush@", "muster://hush%zz@node:80", "muster://x@hush@node:80",
	"musters://", "musters://hush", "musters://hush@", "musters://muster://hush@node:80x", "musterss://hush@node:80", "musters:hush@node:80",
	"muster://" + strings.Repeat("hush", 2000) + "@node:80",
}

func TestParseID(t *testing.T) {
	for _, c := range wellFormed {
		if id, err := messages.ParseID(c.text); err != nil || id.Addr() != c.addr || id.Secret() != c.secret ||
			id.Encrypted() != strings.Contains(c.text, "musters:") {
			t.Errorf("%q: got address %q, secret %q, error %v", c.text, id.Addr(), id.Secret(), err)
		}
	}
}

func TestEncryptedIDSurvivesItsToken(t *testing.T) {
	const longest = 4096 - len("muster://@node:80")
	for _, secret := range []string{"hush", strings.Repeat("s", longest)} {
		plain, err := messages.NewID("node:80", secret)
		if err != nil {
			t.Fatal(err)
		}
		id := plain.WithEncryption()
		if id == plain || plain.Encrypted() || id.Token() != "musters://"+secret+"@node:80" || id.String() != "musters://***@node:80" {
			t.Errorf("%v with encryption is %v", plain, id)
		}
		if again, err := messages.ParseID(id.Token()); err != nil || again != id {
			t.Errorf("it reads back as %v, %v", again, err)
		}
	}
}

func TestMalformedIDListsTheFormsButNotTheSecret(t *testing.T) {
	for _, text := range malformed {
		_, err := messages.ParseID(text)
		says := fmt.Sprint(err)
		if !strings.Contains(says, "ipv4:port, hostname:port or [ipv6]:port") || strings.Contains(says, "hush") {
			t.Errorf("%.40q: got error %v", text, err)
		}
	}
}

func TestDamagedTokenFileIsNamed(t *testing.T) {
	const token = "muster://hush@node:80\r\n"
	wide := strings.Join(strings.Split(token, ""), "\x00")
	for text, want := range map[string]string{
		"":                         "is empty",
		"\ufeff\r\n":               "is empty",
		"\xff\xfe" + wide + "\x00": "UTF-16",
		"\xfe\xff\x00" + wide:      "UTF-16",
		wide + "\x00":              "UTF-16",
		token + token:              "more than one line",
	} {
		if _, err := messages.ParseID(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got error %v, want one with %q", text, err, want)
		}
	}
}

func TestFormattingHidesTheSecret(t *testing.T) {
	id, err := messages.NewID("node:80", "hush")
	if err != nil {
		t.Fatal(err)
	}
	holder := struct{ Shown, hidden messages.ID }{id.WithEncryption(), id}
	encoded, err := json.Marshal(holder)
	if err != nil {
		t.Fatal(err)
	}
	text := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%t"} {
		for _, value := range []any{id, &id, holder, &holder, []messages.ID{id}} {
			text += fmt.Sprintf(verb+"\n", value)
		}
	}
	if strings.Contains(text, "hush") || strings.Contains(text, "68757368") {
		t.Errorf("the secret shows in:\n%s", text)
	}
}

func FuzzParseID(f *testing.F) {
	for _, c := range wellFormed {
		f.Add(c.text)
	}
	for _, text := range malformed {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := messages.ParseID(text)
		if err != nil {
			return
		}
		if _, _, err := net.SplitHostPort(id.Addr()); err != nil || strings.ContainsFunc(id.String(), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("accepted the address %q", id.Addr())
		}
		if again, err := messages.ParseID(id.Token()); err != nil || again != id {
			t.Fatalf("the token %q reads back as %q, %v", id.Token(), again.Token(), err)
		}
	})
}

func FuzzSecret(f *testing.F) {
	for _, secret := range []string{"", "a@b", "%", " \n", "\xff", strings.Repeat("/", 2000)} {
		f.Add(secret)
	}
	f.Fuzz(func(t *testing.T, secret string) {
		id, err := messages.NewID("node:80", secret)
		if err != nil {
			if len(secret) <= 256 {
				t.Fatal(err)
			}
			return
		}
		if again, err := messages.ParseID(id.Token()); err != nil || again.Secret() != secret {
			t.Fatalf("a secret of %d bytes does not survive its token: %v", len(secret), err)
		}
	})
}
