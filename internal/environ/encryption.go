package environ

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

const encryptVariable = "MUSTER_ENCRYPT"

// Encrypting returns the environment of a command with the flag --encrypt. Like the
// variable, the flag can only turn encryption on.
func (e Env) Encrypting(flag bool) Env {
	if !flag {
		return e
	}
	return e.with(encryptVariable, "1")
}

// encrypts reports whether MUSTER_ENCRYPT or the token in MUSTER_ID asks for encryption.
func (e Env) encrypts() (on bool, err error) {
	err = choose(&on, e.get(encryptVariable), switches, "1 or 0")
	token, _ := messages.ParseID(e.get("MUSTER_ID").value) // whatever needs the token reports a bad one
	return on || token.Encrypted(), err
}

// NewID returns the ID of a root at addr, with MUSTER_SECRET, and encrypted if e says so.
func (e Env) NewID(addr string) (messages.ID, error) {
	secret, err := e.Secret()
	if err != nil {
		return messages.ID{}, err
	}
	id, err := messages.NewID(addr, secret)
	if err != nil {
		return messages.ID{}, err
	}
	return e.encrypted(id)
}

// Override returns an ID that does not come from e, encrypted if MUSTER_ENCRYPT is set.
func (e Env) Override(id messages.ID) (messages.ID, error) {
	return e.with("MUSTER_ID", "").encrypted(id)
}

// encrypted returns id with encryption, if e asks for that.
func (e Env) encrypted(id messages.ID) (messages.ID, error) {
	switch on, err := e.encrypts(); {
	case err != nil:
		return messages.ID{}, err
	case !on:
		return id, nil
	case id.Secret() == "" && id.Addr() != "": // without an address, a root makes both
		return messages.ID{}, fault.Invalid("encryption needs a secret: set MUSTER_SECRET to the same long random text on every host")
	}
	return id.WithEncryption(), nil
}
