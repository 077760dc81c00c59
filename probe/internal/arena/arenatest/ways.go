// Package arenatest holds an arena's description against a thread that steps through it.
package arenatest

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// Ways follows one thread.
type Ways struct {
	*arena.Description
	process.Range

	visited map[uint64]bool
	// entered is the state with which the current original instruction was reached.
	entered []byte
	// run counts the instructions since the thread came to the arena, and Added those beyond the originals, by function and point.
	run, originals int
	point          string
	Added          map[string]int
}

// Check is given the thread's NT_PRSTATUS before each instruction. To leave
// the trampoline must give the registers that it was entered with.
func (w *Ways) Check(t *testing.T, regs []byte, memory process.Memory) {
	le, layout := binary.LittleEndian, w.Arch.PRStatus
	pcOf := func(regs []byte) uint64 { return le.Uint64(regs[8*layout.PC:]) }
	if w.visited == nil {
		w.visited, w.Added = map[uint64]bool{}, map[string]int{}
	}
	pc := pcOf(regs)
	if !w.Contains(process.Addr(pc)) {
		if w.run > 0 {
			w.Added[w.point] = 1 + w.run - w.originals // with the jump that led here
		}
		w.entered, w.run, w.originals = nil, 0, 0
		return
	}
	way, err := w.Leave(pc, le.Uint64(regs[8*int(layout.Regs[w.Arch.SP]):]), memory)
	if err != nil {
		t.Fatal(err)
	}
	left := slices.Clone(regs)
	w.Restore(way, left)
	le.PutUint64(left[8*layout.PC:], way.PC)
	if w.Arch == arch.ARM64 {
		w.forgive(left, way.PC)
	}
	if w.entered == nil || pcOf(w.entered) != way.PC {
		if w.entered = left; !w.leavesFrom(pc, way.PC, memory) {
			w.originals++
		}
	}
	if w.visited[pc], w.run = true, w.run+1; w.run == 1 {
		w.point = map[bool]string{false: "entry ", true: "exit "}[way.Exit] + way.Function
	}
	if !slices.Equal(left, w.entered) {
		t.Fatalf("leaving from %#x gives\n%x, want\n%x", pc, left, w.entered)
	}
}

// leavesFrom reports whether the instruction at pc is the jump back to an original.
func (w *Ways) leavesFrom(pc, original uint64, memory process.Memory) bool {
	r := process.Reader{Memory: memory}
	if w.Arch == arch.ARM64 {
		_, target := arm64.Inst(r.U32(process.Addr(pc))).Relative(pc)
		return target == original
	}
	return r.U8(process.Addr(pc)) == 0xe9 && pc+5+uint64(int32(r.U32(process.Addr(pc+1)))) == original
}

// forgive clears what cannot matter on arm64: the register that the
// original is about to load from a literal, and PSTATE but for the flags.
func (w *Ways) forgive(regs []byte, original uint64) {
	const pstate, nzcv = 8 * 33, 15 << 28
	binary.LittleEndian.PutUint64(regs[pstate:], binary.LittleEndian.Uint64(regs[pstate:])&nzcv)
	for _, p := range w.Patches {
		if in := arm64.At(p.Old[:]); p.Addr == original && in.LoadsGeneral() {
			if form, _ := in.Relative(0); form == arm64.Literal {
				clear(regs[8*int(in.Rd()):][:8])
			}
		}
	}
}

// Report fails if too little was stepped on. The rest are the routines' paths for a new thread and
// for recursion, and on arm64 an exclusive store, which cannot succeed in single steps.
func (w *Ways) Report(t *testing.T) {
	t.Logf("stepped on %d of %d instructions; a probe adds %d at the entry and %d at the exit",
		len(w.visited), len(w.Rows), w.Added["entry keeps"], w.Added["exit keeps"])
	if rest := map[*arch.Arch]int{arch.AMD64: 40, arch.ARM64: 55}[w.Arch]; len(w.visited) < len(w.Rows)-rest {
		t.Error("too few")
	}
}
