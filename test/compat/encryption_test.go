//go:build compat

package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFirstReleaseDoesNotTakeAnEncryptedTokenForAPlainOne(t *testing.T) {
	sh := newShell(t)
	_, plain := startRoot(sh, first) // it would admit whatever fell back
	token := "musters" + strings.TrimPrefix(plain, "muster")
	secret, addr, _ := strings.Cut(strings.TrimPrefix(plain, "muster://"), "@")
	file := filepath.Join(sh.dir, "encrypted.token")
	if err := os.WriteFile(file, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	sh.refused("bad ID", first.muster(), "status", "--token-file", file)
	sh.refused("MUSTER_ID: bad ID", "MUSTER_ID="+token, "MUSTER_RANK=0", "MUSTER_SIZE=1", first.worker())
	sh.refused("MUSTER_ID: bad root address", "MUSTER_ID=musters://"+addr, "MUSTER_SECRET="+secret, "MUSTER_RANK=0", "MUSTER_SIZE=1", first.worker())
	sh.refused("MUSTER_ID: bad ID", current.muster(), "run", "-n", "1", "--encrypt", "--restart", "never", "--", first.worker())
}

func TestEncryptedProcessNamesARootOfTheFirstRelease(t *testing.T) {
	const older = "this process is encrypted, and the peer is not: it runs an older release of muster"
	sh := newShell(t)
	path, token := startRoot(sh, first)
	sh.refused(older, current.muster(), "status", "--encrypt", "--token-file", path)
	sh.refused(older, "MUSTER_ENCRYPT=1", "MUSTER_ID="+token, "MUSTER_RANK=0", "MUSTER_SIZE=1", current.worker())
}

func TestEncryptedRootTurnsTheFirstReleaseAway(t *testing.T) {
	sh, addr := newShell(t), freeAddr(t)
	log, err := os.Create(filepath.Join(sh.dir, "root.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close() //nolint:errcheck // the root writes to its own copy
	root := sh.command("MUSTER_ID=musters://secret@"+addr, current.muster(), "root")
	root.Stderr = log
	sh.background(root)

	const version = "the peer speaks protocol version 443"
	plain := "MUSTER_ID=muster://secret@" + addr
	sh.refused(version, plain, "MUSTER_RANK=0", "MUSTER_SIZE=1", first.worker())
	sh.refused(version, plain, first.muster(), "status")
	await(t, "the root's warning", func() bool {
		text, _ := os.ReadFile(log.Name())
		return strings.Contains(string(text), "older release of muster, which cannot encrypt")
	})
}
