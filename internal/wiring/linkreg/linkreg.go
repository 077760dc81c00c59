// Package linkreg steps from an arm64 leaf function without its link register, which /proc does not show of a blocked thread.
//
// The stack holds no trace of the leaf's caller, but it does hold that caller's own return
// address. The call before that address names the caller, whose code shows where it calls the leaf.
package linkreg

import (
	"sync"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// A Finder serves one world's code in one target. It is safe for concurrent use.
type Finder struct {
	Target *process.Target
	// Function returns the function that holds an address, or the zero Range.
	Function func(process.Addr) process.Range
	// Step steps from a frame by the world's own rules.
	Step func(*stack.Cursor) error

	returns sync.Map // of a pair, the places to which the leaf returns
}

type pair struct{ outer, leaf process.Addr }

// Caller returns the cursor at the leaf's caller, or nil. That is Synthesized if it calls the leaf in several places.
//
// Sure says that no word left over from an earlier call can have misled: the return address was where Go
// and gcc keep it in every frame, and the caller is of the leaf's own module.
func (f *Finder) Caller(c *stack.Cursor) (caller *stack.Cursor, sure bool) {
	const reach = 512 // bytes of the caller's frame
	if _, hasLink := c.Regs.Get(arch.X30); hasLink || c.Arch != arch.ARM64 || !c.PC.IsExact() {
		return nil, false
	}
	leaf := f.Function(c.PC.Addr()).Start
	for slot := c.SP(); leaf != 0 && slot < c.SP()+reach; slot += 8 {
		word, err := c.Word(slot)
		if err != nil {
			break
		}
		outer := c.Unsigned(word)
		returns := f.returnsOf(pair{outer, leaf})
		if len(returns) == 0 {
			continue
		}
		found := *c
		found.Regs.Set(arch.X30, uint64(returns[0]))
		if f.Step(&found) != nil {
			break
		}
		if next := found; f.Step(&next) != nil || next.PC != stack.Return(outer) || next.SP() <= slot {
			continue
		}
		found.FoundBy, found.Synthesized = stack.FoundByAnalysis, len(returns) > 1
		switch {
		case slot <= c.SP()+8 && f.Target.ModuleAt(returns[0]) == f.Target.ModuleAt(leaf):
			return &found, true
		case caller != nil && caller.PC != found.PC:
			return nil, false
		}
		caller = &found
	}
	return caller, false
}

func (f *Finder) returnsOf(p pair) []process.Addr {
	const longestFunction = 512 << 10
	if p.outer%arm64.Len != 0 || f.Target.ModuleAt(p.outer) == nil {
		return nil
	}
	if known, ok := f.returns.Load(p); ok {
		return known.([]process.Addr)
	}
	var returns []process.Addr
	entry := f.callee(f.code(p.outer-arm64.Len), p.outer-arm64.Len)
	if caller := f.Function(entry); entry != 0 && caller.Start == entry && caller.Size() <= longestFunction {
		code := f.code(entry)
		for at := 0; at < min(len(code), int(caller.Size())); at += arm64.Len {
			if pc := entry + process.Addr(at); f.callee(code[at:], pc) == p.leaf {
				returns = append(returns, pc+arm64.Len)
			}
		}
	}
	f.returns.Store(p, returns)
	return returns
}

// code returns a module's file from an address on, or nothing.
func (f *Finder) code(addr process.Addr) []byte {
	if m := f.Target.ModuleAt(addr); m != nil {
		if file, err := modulefile.Of(m); err == nil {
			return file.From(m.FileAddr(addr))
		}
	}
	return nil
}

// callee returns the function that a direct call at pc leads to, through the PLT too, or 0.
func (f *Finder) callee(code []byte, pc process.Addr) process.Addr {
	if len(code) < arm64.Len || arm64.At(code).Flow() != arm64.Call {
		return 0
	}
	_, target := arm64.At(code).Relative(uint64(pc))
	slot, isStub := arm64.StubSlot(f.code(process.Addr(target)), target)
	if !isStub {
		return process.Addr(target)
	}
	r := process.Reader{Memory: f.Target.NewSparseCache()}
	return r.Pointer(process.Addr(slot))
}
