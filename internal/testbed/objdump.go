package testbed

import (
	"encoding/binary"
	"encoding/hex"
	"iter"
	"strconv"
	"strings"
)

// An Instruction is one line of objdump's disassembly.
type Instruction struct {
	Address uint64
	Bytes   []byte // in memory order
	Text    string
}

// Objdump runs a GNU objdump with args, which must ask for a disassembly.
func Objdump(t T, program string, args ...string) iter.Seq[Instruction] {
	t.Helper()
	out := Run(t, program, append([]string{"--insn-width=16", "--disassemble-zeroes"}, args...)...)
	return func(yield func(Instruction) bool) {
		for line := range strings.Lines(out) {
			address, rest, _ := strings.Cut(strings.TrimSpace(line), ":\t")
			digits, text, ok := strings.Cut(rest, "\t")
			pc, err := strconv.ParseUint(address, 16, 64)
			if !ok || err != nil {
				continue
			}
			in := Instruction{Address: pc, Text: text}
			for group := range strings.FieldsSeq(digits) {
				in.Bytes, _ = hex.AppendDecode(in.Bytes, []byte(group))
				if len(group) == 8 { // arm64 is shown as words
					word := in.Bytes[len(in.Bytes)-4:]
					binary.LittleEndian.PutUint32(word, binary.BigEndian.Uint32(word))
				}
			}
			if !yield(in) {
				return
			}
		}
	}
}
