package jitcode

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// Two helpers take a module and a row of its metadata: the one that makes a literal
// only when an exception needs it, and in .NET 8 those that find a class's statics.
// A row is an address too: it shifts with other rows, and stays when its content changes.

// A number is the 32-bit constant that was last put in an argument register.
type number struct {
	block, offset int
	value         uint32
	known         bool
}

// noteNumber follows the first two arguments up to each call.
func (r *resolver) noteNumber(block int, in *x86.Placed) {
	if in.Map != x86.Map1Byte || in.Opcode&^7 != 0xb8 || in.ImmLen != 4 {
		return
	}
	n := number{block, int(in.ImmField().Offset), uint32(in.Imm(in.Code)), true}
	switch in.OpcodeReg() {
	case x86.RDI:
		r.numbers[0] = n
	case x86.RSI:
		r.numbers[1] = n
	}
}

// nameTokens runs last, as it adds references.
func (r *resolver) nameTokens() {
	type addition struct {
		at     number
		target code.Target
	}
	var additions []addition
	for i := range r.operands {
		o := &r.operands[i]
		if o.use != called {
			continue
		}
		switch callee := r.ref(o).Target.Name; {
		case containsAny(callee, "HELP_STRCNS", "System.String.StrCns("):
			m, n := r.moduleArgument(i, x86.RSI), o.numbers[0]
			if m == nil || m.Metadata == nil || !n.known {
				r.f.Unknown = "cannot tell which string literal it throws with"
			} else if units, err := m.Metadata.UserStringBytes(metadata.UserString.Token(n.value)); err != nil {
				r.f.Unknown = "cannot read a string literal: " + err.Error()
			} else {
				additions = append(additions, addition{n, r.target(literal(units, 0))})
			}
		case strings.Contains(callee, "HELP_GETSHARED_") && !containsAny(callee, "DYNAMICCLASS", "NOCTOR"):
			if m, n := r.moduleArgument(i, x86.RDI), o.numbers[1]; m != nil && m.Metadata != nil && n.known {
				if name, err := m.Metadata.FullName(metadata.TypeDef.Token(n.value + 1)); err == nil {
					additions = append(additions, addition{n, code.Name("class " + name)})
				}
			}
		}
	}
	for _, a := range additions {
		b := &r.f.Blocks[a.at.block]
		at, taken := slices.BinarySearchFunc(b.Refs, uint32(a.at.offset), func(ref code.Ref, offset uint32) int { return cmp.Compare(ref.Offset, offset) })
		if !taken {
			b.Refs = slices.Insert(b.Refs, at, code.Ref{Offset: uint32(a.at.offset), Width: 4, Kind: code.Token, Target: a.target})
		}
	}
}

// moduleArgument returns the module that is passed to a call: the one loaded for
// it or, if the JIT kept it in a register, the only one that the method has.
func (r *resolver) moduleArgument(call int, register x86.Reg) (only *vm.Module) {
	modules := r.index().modules
	for i := call - 1; i >= 0 && r.operands[i].use != called && r.operands[i].use != unknownCall; i-- {
		if o := &r.operands[i]; o.use == loaded && o.register == register {
			return modules[o.addr]
		}
	}
	for _, o := range r.operands {
		if m := modules[o.addr]; m != nil && only != nil && m != only {
			return nil
		} else if m != nil {
			only = m
		}
	}
	return only
}
