package elfcode_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/diff"
	ownelf "github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

// A damaged file is refused, or else is compared and listed with no fault.
func TestDamagedFiles(t *testing.T) {
	for _, mode := range []string{"g++ -c -g", "g++ -fno-pie -no-pie", "g++ -s", "aarch64-linux-gnu-g++ -c", "aarch64-linux-gnu-g++ -fno-pie -no-pie"} {
		t.Run(mode, func(t *testing.T) {
			path := build(t, mode+" -O2", sampler(t))
			data, original := testbed.Read(t, path), open(t, path)
			file, err := ownelf.Parse(path, data)
			if err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(7, 8))
			for range testbed.Rounds(150, 3000) {
				damaged := bytes.Clone(data)
				for range 1 + random.IntN(4) {
					// A section's bytes, or the headers at either end of the file.
					offset := len(data) - 1 - random.IntN(64*len(file.Sections))
					if s := &file.Sections[random.IntN(len(file.Sections))]; len(s.Data) > 0 && random.IntN(4) > 0 {
						offset = int(s.Offset) + random.IntN(len(s.Data))
					} else if random.IntN(4) == 0 {
						offset = random.IntN(512)
					}
					damaged[offset] = [...]byte{0, 0xff, byte(random.Uint32()), damaged[offset] + 1}[random.IntN(4)]
				}
				compareDamaged(t, original, damaged)
			}
		})
	}
}

func compareDamaged(t *testing.T, original *code.Source, data []byte) {
	if listed, err := elfcode.Open("damaged", data, elfcode.Options{ListOnly: true}); err == nil {
		listed.Close()
	}
	damaged, err := elfcode.Open("damaged", data, elfcode.Options{})
	if err != nil {
		return
	}
	defer damaged.Close()
	var f code.Function
	for i := range damaged.Symbols {
		if err := damaged.Load(i, code.AllFacets, &f); err != nil {
			t.Fatal(err)
		}
	}
	r, err := diff.Sources(original, damaged, diff.Options{Facets: code.AllFacets, Details: true})
	if err != nil {
		return // the damage was to its architecture
	}
	for _, c := range append(r.Functions, r.Data...) {
		if _, err := c.Detail(); err != nil {
			t.Fatal(err)
		}
	}
}

// Chromium has such code: with no unwind entry, and taken to start in the padding before it.
func TestPaddingIsCutOnce(t *testing.T) {
	path := buildText(t, "gcc -s", "x.s", `
		.globl main
		main: .cfi_startproc; lea f-1(%rip), %rax; call f; call g; ret; .cfi_endproc
		.fill 16, 1, 0xcc
		f: ret
		g: lea f-1(%rip), %rax; call f; call h; ret
		h: lea f-1(%rip), %rax; call f; ret
		.section .note.GNU-stack, "", @progbits
	`)
	source, starts := open(t, path), map[uint64]bool{}
	for _, s := range source.Symbols {
		if !s.Datum && starts[s.Address] {
			t.Errorf("two functions start at %#x", s.Address)
		}
		starts[s.Address] = true
	}
	if r := compare(t, source, open(t, path), 0); r.Differs() {
		t.Error(summary(r))
	}
}

func TestReservedSectionIsIgnored(t *testing.T) {
	path := buildText(t, "gcc", "x.c", "int main(void) { return 0; }")
	const headersAt, headerSize = 0x28, 64
	data := testbed.Read(t, path)
	copy(data[binary.LittleEndian.Uint64(data[headersAt:]):], bytes.Repeat([]byte{6}, headerSize))
	if !exitsZero(open(t, path), data) {
		t.Error("the file is refused, or differs")
	}
}
