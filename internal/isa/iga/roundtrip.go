package iga

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// RoundTrip returns the text of each kernel, and what each text assembles to. None may be
// empty. count returns how many instructions a text has.
func (t Tool) RoundTrip(ctx context.Context, platform string, kernels [][]byte, count func(text []byte) int) (texts, back []Result) {
	const mostAtOnce = 16 << 10 // bytes; the text of more is slower through a small pipe than a second start
	size := 0
	for _, kernel := range kernels {
		size += len(kernel)
	}
	if len(kernels) <= batchSize && size <= mostAtOnce {
		if texts, back, err := t.roundTripAtOnce(ctx, platform, kernels, count); err == nil {
			return texts, back
		}
	}
	texts, back = t.Disassemble(ctx, platform, kernels), make([]Result, len(kernels))
	var printed, counts []int
	var inputs [][]byte
	for k, r := range texts {
		if r.Err == nil {
			printed, inputs, counts = append(printed, k), append(inputs, r.Output), append(counts, count(r.Output))
		}
	}
	for n, r := range t.Assemble(ctx, platform, inputs, counts) {
		back[printed[n]] = r
	}
	return texts, back
}

var errUndivided = errors.New("the output of iga64 does not divide among its inputs")

// roundTripAtOnce starts iga64 once. It takes its inputs in turn, each in the direction that its
// extension says, so it can be given texts that do not exist yet. Between the kernels and those
// comes a filler whose code does not fit in the pipe, which holds it until they are written.
func (t Tool) roundTripAtOnce(ctx context.Context, platform string, kernels [][]byte, count func([]byte) int) (texts, back []Result, err error) {
	const instruction, chunk = 16, 512
	reader, writer, capacity, err := smallPipe()
	if err != nil {
		return nil, nil, err
	}
	defer reader.Close()
	defer writer.Close()
	nops := (capacity+2*chunk)/instruction + 1
	files, done, err := writeInputs(append(slices.Clone(kernels), bytes.Repeat([]byte("nop\n"), nops)), func(i int) string {
		if i < len(kernels) {
			return strconv.Itoa(i) + ".krn"
		}
		return "filler.asm"
	})
	defer done()
	if err != nil {
		return nil, nil, err
	}
	for i := range kernels {
		files = append(files, files[i]+".asm")
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	context.AfterFunc(ctx, func() { reader.Close() })
	// With -o it writes each result at once, and does not buffer it.
	cmd := exec.CommandContext(ctx, string(t), append([]string{"-p=" + platform, "-o", "/dev/stdout"}, files...)...)
	cmd.Stdout, cmd.WaitDelay = writer, time.Second
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	writer.Close()
	defer func() {
		if err != nil {
			cancel()
		}
		err = errors.Join(err, cmd.Wait())
	}()

	var output []byte
	for read := 0; bytes.IndexByte(output[len(output)-read:], 0) < 0; output = output[:len(output)+read] {
		output = slices.Grow(output, chunk)
		if read, err = reader.Read(output[len(output):][:chunk]); err != nil {
			return nil, nil, err
		}
	}
	textEnd := bytes.LastIndexByte(output[:bytes.IndexByte(output, 0)], '\n') + 1
	texts, back = make([]Result, len(kernels)), make([]Result, len(kernels)+1)
	if !divide(output[:textEnd], texts, textLength) {
		return nil, nil, errUndivided
	}
	counts := []int{nops}
	for i, text := range texts {
		if err := os.WriteFile(files[len(kernels)+1+i], text.Output, 0o600); err != nil {
			return nil, nil, err
		}
		counts = append(counts, count(text.Output))
	}
	rest, err := io.ReadAll(reader)
	if err == nil && !divide(slices.Concat(output[textEnd:], rest), back, codeLength(counts)) {
		err = errUndivided
	}
	return texts, back[1:], err
}
