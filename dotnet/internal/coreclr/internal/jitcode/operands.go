package jitcode

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/internal/coreclr/internal/vm"
	"github.com/sonde-tools/sonde/internal/isa/x86"
)

// A resolver gives one method its references. JIT code has no relocations, so they
// are the PC-relative operands, and the 64-bit constants that point into the process.
//
// It makes three passes: this file finds the operands, targets.go names what
// they point to, and tokens.go names the metadata rows that are passed as numbers.
type resolver struct {
	*source
	v       *vm.View
	body    *body
	f       *code.Function
	guarded bool // the method has a stack cookie

	operands []operand // in the order of the code
	numbers  [2]number // the first two arguments of the next call, so far
}

// An operand is an address in the code, with how it is used. Some addresses have no
// mark of their own, and are known only by the helper that they are passed to.
type operand struct {
	block, ref int // its reference is f.Blocks[block].Refs[ref]
	addr       vm.Addr
	use        use
	register   x86.Reg   // the one that it is loaded into
	numbers    [2]number // the arguments of a call
}

type use uint8

const (
	loaded      use = iota // mov rdi, 0x7f… or lea rdi, [rip+…]
	called                 // call 0x7f… or call [rip+…]
	jumpedTo               // jmp 0x7f…
	incremented            // inc dword [rip+…]
	tested                 // cmp dword [rip+…], 0
	accessed               // any other read or write
	unknownCall            // call rax, which has no reference
)

func (r *resolver) ref(o *operand) *code.Ref { return &r.f.Blocks[o.block].Refs[o.ref] }

func (r *resolver) resolve() {
	for block, b := range r.f.Blocks {
		for in := range x86.Each(b.Bytes, b.Address) {
			how := useOf(&in.Inst)
			r.findAddress(block, in, how)
			if how == called {
				r.numbers = [2]number{}
			}
			r.findConstant(block, in)
			r.noteNumber(block, in)
		}
	}
	r.nameOperands()
	r.nameTokens()
}

func useOf(in *x86.Inst) use {
	const lea, add, cmp = 0x8d, 0, 7
	_, inMemory := in.Memory()
	withByte := inMemory && in.Is(x86.Map1Byte, 0x83)
	switch {
	case in.Flow.IsCall():
		return called
	case in.Relative:
		return jumpedTo
	case in.Is(x86.Map1Byte, lea):
		return loaded
	case withByte && in.Digit() == add, inMemory && in.Is(x86.Map1Byte, 0xff) && in.Digit() == 0: // inc
		return incremented
	case withByte && in.Digit() == cmp:
		return tested
	}
	return accessed
}

// add gives an operand a reference, whose target is named later.
func (r *resolver) add(o operand, field x86.Field, kind code.RefKind) {
	b := &r.f.Blocks[o.block]
	o.ref, o.numbers = len(b.Refs), r.numbers
	r.operands = append(r.operands, o)
	b.Refs = append(b.Refs, code.Ref{Offset: field.Offset, Width: field.Width, Kind: kind})
}

// findAddress notes where an instruction branches to, or the memory that it uses.
func (r *resolver) findAddress(block int, in *x86.Placed, how use) {
	field, target, leaves := in.Leaves()
	o := operand{block: block, addr: vm.Addr(target), use: how, register: x86.NoReg}
	recurses := in.Flow == x86.Call && target == r.f.Blocks[block].Address
	switch {
	case leaves && in.RIPRelative:
		o.register = in.Reg()
		r.add(o, field, code.Relative)
	case leaves, recurses:
		r.add(o, in.ImmField(), code.Relative)
	case in.Relative, in.RIPRelative: // a place in the same block needs no reference
	case in.DispLen == 8: // mov eax, [0x7f…]
		o.addr, o.use = vm.Addr(in.Disp(in.Code)), accessed
		r.add(o, in.DispField(), code.Absolute)
	case how == called || how == incremented:
		r.useRegister(block, in, how)
	}
}

// findConstant notes an immediate that is the stack cookie or an address.
func (r *resolver) findConstant(block int, in *x86.Placed) {
	if in.ImmLen < 4 || in.Relative {
		return
	}
	field, value := in.ImmField(), vm.Addr(in.Imm(in.Code))
	switch {
	case r.guarded && uint64(value) == r.helpers().cookie:
		b := &r.f.Blocks[block]
		b.Refs = append(b.Refs, code.Ref{Offset: field.Offset, Width: field.Width, Kind: code.Absolute, Target: code.Name("stack cookie")})
	case in.ImmLen == 8 && r.isMapped(value):
		r.add(operand{block: block, addr: value, use: loaded, register: in.OpcodeReg()}, field, code.Absolute)
	}
}

// useRegister passes an instruction's use on to the address that the one before
// loaded for it, as in "mov rax, 0x7f…; call rax".
func (r *resolver) useRegister(block int, in *x86.Placed, how use) {
	if last := r.loadedJustBefore(block, in); last != nil {
		last.use = how
	} else if how == called {
		r.operands = append(r.operands, operand{use: unknownCall})
	}
}

func (r *resolver) loadedJustBefore(block int, in *x86.Placed) *operand {
	if len(r.operands) == 0 {
		return nil
	}
	last, through := &r.operands[len(r.operands)-1], in.RM()
	if memory, ok := in.Memory(); ok {
		through = memory.Base
	}
	if last.use != loaded || last.block != block || last.register != through {
		return nil
	}
	if ref := r.ref(last); int(ref.Offset)+int(ref.Width) != in.Offset {
		return nil
	}
	return last
}

// isMapped reports whether a constant is likely an address. Memory that a running
// process has gained since its mappings were listed is readable all the same.
func (r *resolver) isMapped(addr vm.Addr) bool {
	if addr < 1<<32 {
		return false
	}
	if r.vm.Target.MappingAt(addr) != nil {
		return true
	}
	_, err := r.memory.View(addr)
	return err == nil
}
