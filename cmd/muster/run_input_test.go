//go:build unix

package main

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/spf13/pflag"
)

func TestEveryIntegerFlagIsDecimal(t *testing.T) {
	var checked int
	for _, cmd := range newCommand().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Set("7") != nil || flag.Value.Type() == "string" {
				return
			}
			checked++
			for text, want := range map[string]string{"010": "10", "009": "9", "+010": "10", "-010": "-10", "00": "0", "0_10": "10", "0x10": "16"} {
				if err := flag.Value.Set(text); err != nil || flag.Value.String() != want {
					t.Errorf("%s --%s %s is %s, %v: want %s", cmd.Name(), flag.Name, text, flag.Value, err, want)
				}
			}
		})
	}
	if checked < 6 {
		t.Errorf("only %d flags take an integer", checked)
	}
}

func TestRunNamesWhatIsWrongWithAScript(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other kernels read #! lines in other ways")
	}
	for _, c := range []struct {
		shell, text string
		code        int
		want        string
	}{
		{"", "#!/bin/sh\r\ntrue\r\n", 127, "cannot start: ./train has CRLF line ends"},
		{"", "#!/usr/bin/env python3\r\npass\r\n", 127, "./train has CRLF line ends"},
		{"", "#!/bin/sh -e\r\ntrue\r\n", 2, "./train has CRLF line ends"},
		{"", "#!/bin/cat -u\r\n", 1, "./train has CRLF line ends"},
		{"sh", "true\r\n", 127, "./train has CRLF line ends"},
		{"sh", "\uFEFFtrue\n", 127, "./train begins with a byte-order mark"},
		{"", "\uFEFF#!/bin/sh\ntrue\n", 126, "cannot start: ./train begins with a byte-order mark"},
		{"", "\xff\xfe#\x00!\x00", 126, "cannot start: ./train begins with the byte-order mark of UTF-16"},
		{"", "#! /no/venv/python -u\n", 127, "cannot start: ./train needs the interpreter /no/venv/python,"},
		{"", "\n#!/bin/sh\ntrue\n", 126, "cannot start: ./train does not begin with a #! line"},
		{"", "\xcf\xfa\xed\xfe\x0c\x00\x00\x01", 126, "cannot start: ./train is no program for this system"},
	} {
		dir := t.TempDir()
		// Written by a child, since a file that this process had open may still be so in a fork.
		must(t, os.WriteFile(filepath.Join(dir, "text"), []byte(c.text), 0o600))
		follow(t, launcherCommand(dir, nil, "-n 1", "install", "text", "train")).exits(0)
		program := []string{"./train"}
		if c.shell != "" {
			program = []string{c.shell, "-e", "./train"}
		}
		l := follow(t, launcherCommand(dir, nil, "-n 1 --restart never", program...))
		l.exits(c.code)
		l.expect("^muster: .*%s", c.want)
	}
}
