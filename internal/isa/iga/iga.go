// Package iga runs iga64, Intel's assembler and disassembler for GPU code.
//
// It is called as a program because loading Intel's library would make sonde a
// dynamic binary. Starting it costs more than most kernels do, so each call
// takes many.
package iga

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/parallel"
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
	return t.translate(ctx, "-d", platform, kernels, textLength)
}

// Assemble returns the code of each text, given how many instructions each has.
// The errors in a text are [SyntaxErrors].
func (t Tool) Assemble(ctx context.Context, platform string, texts [][]byte, instructions []int) []Result {
	return t.translate(ctx, "-a", platform, texts, codeLength(instructions))
}

// A measure returns how much of the start of output came of input i.
type measure func(output []byte, i int) int

func textLength(output []byte, _ int) int {
	const firstLabel = "L0:"
	if end := bytes.Index(output, []byte("\n"+firstLabel)); end >= 0 {
		return end + 1
	}
	return len(output)
}

func codeLength(instructions []int) measure {
	return func(output []byte, i int) (end int) {
		for count := instructions[i]; count > 0; count-- {
			if end == len(output) {
				return 0
			}
			end += InstructionSize(output[end:])
		}
		return end
	}
}

// divide gives each result its part of one run's output, and reports whether that came out even.
func divide(output []byte, results []Result, length measure) bool {
	for i := range results {
		n := length(output, i)
		if n == 0 {
			return false
		}
		results[i].Output, output = output[:n:n], output[n:]
	}
	return len(output) == 0
}

// batchSize is the most kernels that one run takes.
const batchSize = 32

// translate shares the inputs among the processors, if there is work enough for
// more than one start of iga64.
func (t Tool) translate(ctx context.Context, mode, platform string, inputs [][]byte, length measure) []Result {
	results := make([]Result, len(inputs))
	err := parallel.For((len(inputs)+batchSize-1)/batchSize, func(batch int) error {
		from, to := batch*batchSize, min((batch+1)*batchSize, len(inputs))
		t.translateBatch(ctx, mode, platform, inputs[from:to], results[from:to], func(output []byte, i int) int { return length(output, from+i) })
		return nil
	})
	for i := range results {
		results[i].Err = cmp.Or(err, results[i].Err)
	}
	return results
}

// translateBatch runs iga64 once for all inputs, and divides what it prints. If
// that fails it runs once for each, to tell which input is at fault.
func (t Tool) translateBatch(ctx context.Context, mode, platform string, inputs [][]byte, results []Result, length measure) {
	files, done, err := writeInputs(inputs, strconv.Itoa)
	defer done()
	if err == nil && len(inputs) > 1 {
		var output []byte
		output, err = t.run(ctx, mode, platform, files...)
		if err == nil && divide(output, results, length) {
			return
		}
		if !errors.Is(err, errPlatform) && !errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
	}
	for i := range results {
		if results[i] = (Result{Err: err}); err == nil {
			results[i].Output, results[i].Err = t.runOne(ctx, mode, platform, files[i])
		}
	}
}

// writeInputs makes files of the inputs, as iga64 reads no pipe. Making them on
// a disk takes half as long as running it, so memory is tried first.
func writeInputs(inputs [][]byte, name func(i int) string) (files []string, done func(), err error) {
	if runtime.GOOS == "linux" && os.Getenv("TMPDIR") == "" {
		if files, done, err = writeInputsIn("/dev/shm", inputs, name, 1<<20); err == nil {
			return files, done, nil
		}
		done()
	}
	return writeInputsIn(os.TempDir(), inputs, name, math.MaxInt)
}

func writeInputsIn(parent string, inputs [][]byte, name func(i int) string, room int) (files []string, done func(), err error) {
	dir, done := atomicfile.Stage(filepath.Join(parent, "iga"))
	err = atomicfile.Step(func() error {
		err := os.Mkdir(dir, 0o700)
		for i := 0; i < len(inputs) && err == nil; i++ {
			if room -= len(inputs[i]); room < 0 { // containers have little
				return errors.New("no room")
			}
			files = append(files, filepath.Join(dir, name(i)))
			err = os.WriteFile(files[i], inputs[i], 0o600)
		}
		return err
	})
	return files, done, err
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
