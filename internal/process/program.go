package process

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/muster/muster/messages"
)

// headBytes is more of a script than a kernel reads for its #! line.
const headBytes = 1024

var shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh"}

// cannotStart adds the cause to an error that hides it. The kernel says "no such
// file" of a program that exists, when it means the interpreter.
func cannotStart(cmd *exec.Cmd, err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && failed.Path == cmd.Path {
		if cause := whyNotRunnable(inDir(cmd, cmd.Path), failed.Err); cause != "" {
			err = &explained{cmd.Path + " " + cause, err}
		}
	}
	return fmt.Errorf("%w: %w", messages.ErrCannotStart, err)
}

// explained replaces the text of an error.
type explained struct {
	text string
	err  error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.err }

func whyNotRunnable(path string, err error) string {
	line, readable := firstLine(path)
	interpreter := interpreterOf(line)
	badFormat, missing := errors.Is(err, syscall.ENOEXEC), errors.Is(err, fs.ErrNotExist)
	switch {
	case !readable:
	case missing && len(interpreter) > 0 && strings.HasSuffix(interpreter[0], "\r"):
		return "has CRLF line ends, which spoil its #! line: save it with LF"
	case missing && len(interpreter) > 0:
		return fmt.Sprintf("needs the interpreter %s, which was not found", interpreter[0])
	case missing:
		if loader := loaderOf(path); loader != "" {
			return fmt.Sprintf("needs the loader %s, which was not found: it was built for another system", loader)
		}
	case !badFormat:
	case strings.HasPrefix(line, "\uFEFF"):
		return "begins with a byte-order mark, which hides its #! line: save it without one"
	case strings.HasPrefix(line, "\xff\xfe"), strings.HasPrefix(line, "\xfe\xff"):
		return "begins with the byte-order mark of UTF-16: save it as UTF-8, without one"
	case strings.ContainsRune(line, 0):
		return "is no program for this system and processor"
	case len(interpreter) == 0:
		return "does not begin with a #! line that names its interpreter"
	}
	return ""
}

// ScriptWarning names a flaw in cmd's script that lets it start, and then fail with
// a puzzling message. It returns "" if it finds none.
func ScriptWarning(cmd *exec.Cmd) string {
	script := cmd.Path
	line, _ := firstLine(inDir(cmd, script))
	interpreter := interpreterOf(line)
	// A CR on the interpreter itself keeps the script from starting. Perl, Ruby and
	// env -S take one on an argument for a space.
	lenient := func(word string) bool {
		return slices.Contains([]string{"perl", "ruby", "-S"}, filepath.Base(word))
	}
	fussy := len(interpreter) > 1 && (slices.ContainsFunc(interpreter, isShell) || !slices.ContainsFunc(interpreter, lenient))
	if operand := slices.IndexFunc(cmd.Args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); operand >= 0 && isShell(cmd.Path) {
		script, fussy = cmd.Args[1+operand], true
		line, _ = firstLine(inDir(cmd, script))
	}
	switch {
	case fussy && strings.HasSuffix(line, "\r"):
		return script + " has CRLF line ends, and each CR will be taken for part of its line: save it with LF"
	case fussy && strings.HasPrefix(line, "\uFEFF"):
		return script + " begins with a byte-order mark, which will be taken for a command: save it without one"
	}
	return ""
}

func isShell(path string) bool {
	return slices.Contains(shells, filepath.Base(strings.TrimSuffix(path, "\r")))
}

func inDir(cmd *exec.Cmd, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(cmd.Dir, path)
}

// firstLine returns the beginning of a regular file, up to its first LF.
func firstLine(path string) (line string, readable bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	file, err := os.Open(path)
	if err != nil {
		return "", false
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, headBytes))
	line, _, _ = strings.Cut(string(head), "\n")
	return line, err == nil
}

// interpreterOf returns the words of a #! line. As for the kernel, CR is no space.
func interpreterOf(line string) []string {
	words, found := strings.CutPrefix(line, "#!")
	if !found {
		return nil
	}
	return strings.FieldsFunc(words, func(r rune) bool { return r == ' ' || r == '\t' })
}

// loaderOf returns the dynamic loader that an ELF program names, if any.
func loaderOf(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(io.LimitReader(segment.Open(), headBytes))
			return string(bytes.TrimRight(name, "\x00"))
		}
	}
	return ""
}
