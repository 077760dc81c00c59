// Package iga runs iga64, Intel's assembler and disassembler for GPU code.
//
// It is called as a program because loading Intel's library would make sonde a
// dynamic binary. Starting it costs more than most kernels do, so each call
// takes many.
package iga

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// timeout is far more than the largest kernels need.
const timeout = 2 * time.Minute

// A Tool is the path of iga64.
type Tool string

// Find returns the program at path, or if that is empty iga64 from PATH.
func Find(path string) (Tool, error) {
	if path != "" {
		found, err := exec.LookPath(path)
		if err != nil {
			return "", fmt.Errorf("cannot run the assembler: %w", err)
		}
		return Tool(found), nil
	}
	found, err := exec.LookPath("iga64")
	if err != nil {
		return "", errors.New("iga64 is not on PATH (Debian has it in libigc-tools)")
	}
	return Tool(found), nil
}

// InstructionSize returns the length of the instruction at the start of code:
// 8 bytes if its compaction bit, 29, is set, else 16, and no more than there is.
func InstructionSize(code []byte) int {
	if len(code) > 3 && code[3]&0x20 != 0 {
		return min(8, len(code))
	}
	return min(16, len(code))
}

// Offsets returns where each instruction of code starts, and then its end.
func Offsets(code []byte) []int {
	offsets := make([]int, 0, len(code)/8+2)
	for at := 0; at < len(code); at += InstructionSize(code[at:]) {
		offsets = append(offsets, at)
	}
	return append(offsets, len(code))
}

// A Result is the translation of one kernel, or the reason that there is none.
type Result struct {
	Output []byte
	Err    error
}

// Disassemble returns the text of each kernel. None may be empty.
func (t Tool) Disassemble(ctx context.Context, platform string, kernels [][]byte) []Result {
	const firstLabel = "L0:"
	return t.translate(ctx, "-d", platform, kernels, func(output []byte) [][]byte {
		var texts [][]byte
		for len(output) > 0 {
			end := bytes.Index(output, []byte("\n"+firstLabel)) + 1
			if end == 0 {
				end = len(output)
			}
			texts, output = append(texts, output[:end]), output[end:]
		}
		return texts
	})
}

// Assemble returns the code of each text, given how many instructions each has.
// The errors in a text are [SyntaxErrors].
func (t Tool) Assemble(ctx context.Context, platform string, texts [][]byte, instructions []int) []Result {
	return t.translate(ctx, "-a", platform, texts, func(output []byte) [][]byte {
		var kernels [][]byte
		for _, count := range instructions {
			end := 0
			for ; count > 0 && end < len(output); count-- {
				end += InstructionSize(output[end:])
			}
			if count > 0 {
				return nil
			}
			kernels, output = append(kernels, output[:end:end]), output[end:]
		}
		if len(output) > 0 {
			return nil
		}
		return kernels
	})
}

// translate runs iga64 once for all inputs, and has split divide what it prints.
// If that fails it runs once for each, to tell which input is at fault.
func (t Tool) translate(ctx context.Context, mode, platform string, inputs [][]byte, split func([]byte) [][]byte) []Result {
	results := make([]Result, len(inputs))
	if len(inputs) == 0 {
		return results
	}
	dir, files, err := writeInputs(inputs)
	defer os.RemoveAll(dir)
	if err == nil && len(inputs) > 1 {
		var output []byte
		output, err = t.run(ctx, mode, platform, files...)
		if outputs := split(output); err == nil && len(outputs) == len(inputs) {
			for i := range results {
				results[i].Output = outputs[i]
			}
			return results
		}
		if !errors.Is(err, errPlatform) && !errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
	}
	for i := range results {
		if results[i].Err = err; err == nil {
			results[i].Output, results[i].Err = t.runOne(ctx, mode, platform, files[i])
		}
	}
	return results
}

func writeInputs(inputs [][]byte) (dir string, files []string, err error) {
	if dir, err = os.MkdirTemp("", "sonde-iga-"); err != nil {
		return "", nil, err
	}
	for i, input := range inputs {
		files = append(files, filepath.Join(dir, strconv.Itoa(i)))
		if err := os.WriteFile(files[i], input, 0o600); err != nil {
			return dir, nil, err
		}
	}
	return dir, files, nil
}

func (t Tool) runOne(ctx context.Context, mode, platform, file string) ([]byte, error) {
	if _, err := t.run(ctx, mode, platform, file, "-o", file+".out"); err != nil {
		return nil, err
	}
	output, err := os.ReadFile(file + ".out")
	if err != nil {
		return nil, fmt.Errorf("%s wrote no output", filepath.Base(string(t)))
	}
	return output, nil
}

var errPlatform = errors.New("this iga64 is too old for the device")

func (t Tool) run(ctx context.Context, mode, platform string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, string(t), append([]string{mode, "-p=" + platform}, args...)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	switch {
	case err == nil:
		return stdout.Bytes(), nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("iga64 was stopped: %w", ctx.Err())
	case strings.Contains(stderr.String(), "invalid platform"):
		return nil, fmt.Errorf("%w: it has no platform %s", errPlatform, platform)
	}
	if syntax := parseErrors(stderr.String()); len(syntax) > 0 {
		return nil, syntax
	}
	if first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n"); first != "" {
		return nil, fmt.Errorf("iga64 failed: %s", strings.TrimSpace(first))
	}
	return nil, fmt.Errorf("iga64 failed: %w", err)
}

// A SyntaxError is a line that the assembler rejects.
type SyntaxError struct {
	Line    int
	Message string
}

// SyntaxErrors are all that the assembler found in a text.
type SyntaxErrors []SyntaxError

func (e SyntaxErrors) Error() string { return fmt.Sprintf("line %d: %s", e[0].Line, e[0].Message) }

// parseErrors picks out lines such as "line 6.9: error: invalid mnemonic".
func parseErrors(stderr string) SyntaxErrors {
	var found SyntaxErrors
	for line := range strings.Lines(stderr) {
		var e SyntaxError
		place, message, ok := strings.Cut(line, ": error: ")
		if _, err := fmt.Sscanf(place, "line %d", &e.Line); ok && err == nil {
			e.Message = strings.TrimSpace(message)
			found = append(found, e)
		}
	}
	return found
}
