package diff

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

var argumentRegisters = [...]x86.Reg{x86.RDI, x86.RSI, x86.RDX, x86.RCX, x86.R8, x86.R9}

// An argumentScan follows the names of source files, and small numbers, into the registers of calls.
type argumentScan struct {
	function *code.Function
	block    *code.Block
	holds    [32]lineSite // a file or a number, by register
}

// appendArguments finds the calls that pass a source file's name, and then a number: __FILE__, __LINE__.
func appendArguments(sites []lineSite, f *code.Function, b *code.Block) []lineSite {
	scan := argumentScan{function: f, block: b}
	var in x86.Inst
	for at := 0; at < len(b.Bytes) && in.Scan(b.Bytes[at:]); at += int(in.Len) {
		if in.Flow == x86.Jump && scan.refAt(&in, at) == nil {
			sites = scan.appendAfterJump(sites, at)
		}
		sites = scan.step(sites, &in, at)
	}
	return sites
}

// appendAfterJump goes on to the next call, since compilers merge calls that differ only in their line.
func (s argumentScan) appendAfterJump(sites []lineSite, at int) []lineSite {
	const farthest = 16
	var in x86.Inst
	found := len(sites)
	for steps := 0; steps < farthest && 0 <= at && at < len(s.block.Bytes) && in.Scan(s.block.Bytes[at:]); steps++ {
		if in.Flow == x86.Jump && s.refAt(&in, at) == nil {
			target, _ := in.Target(s.block.Bytes[at:], uint64(at))
			at = int(target)
			continue
		}
		if sites = s.step(sites, &in, at); in.Flow != x86.Next || len(sites) > found {
			break
		}
		at += int(in.Len)
	}
	return sites
}

func (s *argumentScan) refAt(in *x86.Inst, at int) *code.Ref {
	refs := s.block.Refs
	i, _ := slices.BinarySearchFunc(refs, at, func(r code.Ref, at int) int { return cmp.Compare(int(r.Offset), at) })
	if i == len(refs) || int(refs[i].Offset) >= at+int(in.Len) {
		return nil
	}
	return &refs[i]
}

func (s *argumentScan) step(sites []lineSite, in *x86.Inst, at int) []lineSite {
	text, ref, holds := s.block.Bytes[at:][:in.Len], s.refAt(in, at), &s.holds
	var loaded lineSite
	if ref != nil {
		if name, _, _ := bytes.Cut(stringAt(s.function, &ref.Target), []byte{0}); isSourceFile(string(name)) {
			loaded.file = string(name)
		}
	}
	switch op := in.Opcode; {
	case in.Flow.IsCall() || !in.Flow.FallsThrough():
		for i, reg := range argumentRegisters[1:] {
			if site, file := holds[reg], holds[argumentRegisters[i]].file; site.field != nil && file != "" && ref != nil {
				site.file, site.callee = file, ref.Target
				sites = append(sites, site)
			}
		}
		for _, reg := range argumentRegisters {
			holds[reg] = lineSite{}
		}
	case in.Encoding != x86.Legacy || in.Map != x86.Map1Byte:
	case op&^7 == 0xb8: // mov of an immediate
		if value := in.Imm(text); ref == nil && 0 < value && value < highestLine {
			loaded = lineSite{field: text[in.ImmOff:], line: uint32(value)}
		}
		holds[in.OpcodeReg()] = loaded
	case op == 0xc7 && in.RM() != x86.NoReg:
		holds[in.RM()] = loaded
	case op == 0x8d, op == 0x8b: // lea, and a load
		holds[in.Reg()] = loaded
	case op == 0x89 && in.RM() != x86.NoReg: // a number that is copied serves as something else too
		holds[in.RM()], holds[in.Reg()].field = lineSite{file: holds[in.Reg()].file}, nil
	case op == 0x89, op < 0x40 && in.HasModRM: // so does one that is stored, or computed with
		holds[in.Reg()].field = nil
		if in.RM() != x86.NoReg {
			holds[in.RM()] = lineSite{}
		}
	}
	return sites
}
