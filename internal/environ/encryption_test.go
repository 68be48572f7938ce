package environ

import (
	"testing"

	"github.com/muster/muster/messages"
)

func TestBadEncryptionIsNamed(t *testing.T) {
	for assignments, want := range map[string]string{
		torch + "MUSTER_ENCRYPT=1":                                 "encryption needs a secret: set MUSTER_SECRET",
		torch + "MUSTER_ID=musters://a:1":                          "encryption needs a secret",
		torch + "MUSTER_ID=a:1;MUSTER_ENCRYPT=1":                   "encryption needs a secret",
		torch + "MUSTER_SECRET=hunter2;MUSTER_ENCRYPT=tls":         `MUSTER_ENCRYPT="tls": want 1 or 0`,
		torch + "MUSTER_ID=musters://hunter2@a:1;MUSTER_ENCRYPT=2": "MUSTER_ENCRYPT",
		"MUSTER_ENCRYPT=maybe":                                     "MUSTER_ENCRYPT",
	} {
		_, err := env(assignments).Job()
		wantError(t, err, want)
	}
}

func TestFlagAndVariableOnlyTurnEncryptionOn(t *testing.T) {
	plain, err := messages.NewID("b:2", "t")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		env              string
		flag, own, other bool
	}{
		{"", false, false, false},
		{"MUSTER_ENCRYPT=0", true, true, true},
		{"MUSTER_ENCRYPT=1", false, true, true},
		{"MUSTER_ID=musters://s@a:1", false, true, false}, // a token speaks for no job that is named otherwise
	} {
		e := env(c.env).Encrypting(c.flag)
		if s, err := e.Settings(); err != nil || s.Encrypt != c.own {
			t.Errorf("%+v: Encrypt is %v, %v", c, s.Encrypt, err)
		}
		if id, err := e.Override(plain); err != nil || id.Encrypted() != c.other {
			t.Errorf("%+v: another job's ID becomes %v, %v", c, id, err)
		}
	}
}
