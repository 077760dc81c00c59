package elfcode_test

import (
	"path/filepath"
	"testing"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// A list of a stripped library decodes only some instructions. These have cold parts, jump tables and assembly.
func TestListOfAStrippedLibrary(t *testing.T) {
	const dir = "/usr/lib/x86_64-linux-gnu/"
	paths := []string{testbed.NeedFile(t, dir+"libstdc++.so.6", "libstdc++6"), testbed.NeedFile(t, dir+"libcrypto.so.3", "libssl3")}
	always := len(paths)
	for _, pattern := range []string{dir + "*.so.*.*", "/usr/bin/*"} {
		more, _ := filepath.Glob(pattern)
		paths = append(paths, more...)
	}
	for _, path := range paths[:testbed.Rounds(always, len(paths))] {
		if f, err := elf.Open(path); err == nil {
			f.Close()
			if f.Machine == elf.MachineAMD64 && len(f.Sections) > 0 {
				t.Run(filepath.Base(path), func(t *testing.T) { checkListing(t, path) })
			}
		}
	}
}

// The table's address is taken far from its use, and only the table leads to the cold part.
func TestJumpTableThatStartsInAColdPart(t *testing.T) {
	path := buildText(t, "gcc -shared -nostdlib -s", "cold.s", `
	.text
cold:	.cfi_startproc
	.cfi_def_cfa_offset 16
	ud2
	.cfi_endproc
	.globl f
	.type f, @function
f:	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	lea table(%rip), %rbx
	jmp 2f
1:	pop %rbx
	ret
2:	movslq (%rbx,%rdi,4), %rax
	add %rbx, %rax
	jmp *%rax
	.cfi_endproc
	.size f, .-f
	.section .rodata
	.balign 4
table:	.long cold-table, 1b-table, cold-table
`)
	checkListing(t, path)
	s := open(t, path)
	var f code.Function
	if err := s.Load(0, code.Behaviour, &f); err != nil {
		t.Fatal(err)
	}
	if f.Name != "f" || len(f.Blocks) != 2 || len(f.Constants) != 1 || len(f.Constants[0].Refs) != 3 || f.Constants[0].Refs[2].Target != code.At(1, 0) {
		t.Errorf("%+v", f)
	}
}

// After so many zeros, only a scan from the function's start finds the branch.
func TestListWhereInstructionsCannotBeFoundNearby(t *testing.T) {
	path := buildText(t, "gcc -shared -nostdlib -s", "zeros.s", `
	cold: .cfi_startproc; ud2; .cfi_endproc
	.globl f
	f: .cfi_startproc; .fill 4000, 1, 0; jne cold; ret; .cfi_endproc
`)
	checkListing(t, path)
	if f := open(t, path).Symbols[0]; f.Name != "f" || f.Size != 2+4000+6+1 {
		t.Errorf("%+v", f)
	}
}
