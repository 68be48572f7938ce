//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestRunCommandsOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/run.md")
	must(t, err)
	text := strings.ReplaceAll(string(manual), "node-a:29400", unusedAddr(t))
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "train"), []byte("#!/bin/sh\nexec \"$SELF\" "+asRank+" barrier\n"), 0o700))

	var launchers []*launched
	for _, command := range regexp.MustCompile(`(?m)^muster run (.*) -- (\S+)`).FindAllStringSubmatch(text, -1) {
		launchers = append(launchers, follow(t, launcherCommand(dir, []string{"SELF=" + os.Args[0]}, command[1], command[2])))
	}
	if len(launchers) == 0 {
		t.Fatal("the manual shows no command")
	}
	for _, l := range launchers {
		l.exits(0)
		l.expect(`^\[\d\] up 1 `)
	}
}
