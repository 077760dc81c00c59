// Package rt reads the Go runtime's own structures in a target: goroutines,
// machines, channels and labels. Package golang, the next layer, walks their stacks.
//
// It needs no symbols and no DWARF. The function table names the runtime's
// functions, their code refers to its variables and types, and a type's
// descriptor has the name and offset of every field.
package rt

import (
	"errors"
	"fmt"
	"go/version"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// The releases that this package has been held against.
const (
	Oldest = "go1.19"
	Newest = "go1.27"
)

// ErrStarting says that the runtime has no goroutine yet. A later Open may succeed.
var ErrStarting = errors.New("its runtime has not started, or its memory cannot be read")

// A Runtime is the Go runtime of one target. It is safe for concurrent use.
type Runtime struct {
	layout
	target *process.Target
	// release is such as "go1.26".
	release string

	allgs, allm process.Addr
	// types is what the offsets of types' names count from, or 0.
	types       process.Addr
	waitReasons []string
}

// Open finds the runtime in a module.
func Open(target *process.Target, module *process.Module, table *pclntab.Table) (*Runtime, error) {
	file, err := modulefile.Of(module)
	if err != nil {
		return nil, err
	}
	r := &Runtime{target: target, release: version.Lang(pclntab.Version(file))}
	switch {
	case r.release == "":
		return nil, errors.New("it does not say which Go built it")
	case version.Compare(r.release, Oldest) < 0 || version.Compare(r.release, Newest) > 0:
		return nil, advice.Errorf("it was built with %s, and this sonde reads %s to %s; SIGQUIT makes a Go program print them and exit", r.release, Oldest, Newest)
	}
	refs := references(target.Arch, module, file, table)
	memory := target.NewCache()
	gType := findStruct(memory, refs["runtime.malg"], "goid", "sched")
	if gType == 0 {
		return nil, ErrStarting // the loader has not relocated the types
	}
	if err := r.bind(memory, gType, findStruct(memory, refs["runtime.makechan"], "recvq", "sendq")); err != nil {
		return nil, fmt.Errorf("the runtime of %s is not as sonde knows it: %w", r.release, err)
	}
	r.allgs = first(refs["runtime.allgadd"], func(a process.Addr) bool { return r.isAllgs(memory, a, refs["runtime.allgadd"]) })
	r.allm = first(refs["runtime.mcommoninit"], func(a process.Addr) bool { return r.isAllm(memory, a) })
	if r.allgs == 0 || r.allm == 0 {
		return nil, ErrStarting
	}
	r.waitReasons = findWaitReasons(memory, slices.Concat(refs["runtime.goroutineheader"], refs["runtime.waitReason.String"]))
	for _, field := range table.ModuleFields() {
		if base := module.Bias + process.Addr(field); module.Contains(base) && typeName(memory, base, gType) == "runtime.g" {
			r.types = base
			break
		}
	}
	return r, nil
}

func first(candidates []process.Addr, fits func(process.Addr) bool) process.Addr {
	if i := slices.IndexFunc(candidates, fits); i >= 0 {
		return candidates[i]
	}
	return 0
}

// isAllgs knows the slice of all goroutines: append uses its capacity too, and its first is the main goroutine.
func (r *Runtime) isAllgs(memory process.Memory, addr process.Addr, refs []process.Addr) bool {
	in := process.Reader{Memory: memory}
	g, length, capacity := in.Pointer(in.Pointer(addr)), in.U64(addr+8), in.U64(addr+16)
	isSlice := slices.Contains(refs, addr+8) || slices.Contains(refs, addr+16)
	return isSlice && 0 < length && length <= capacity && capacity <= mostGoroutines && in.Pointer(g+r.g.self) == g && in.Err == nil
}

// isAllm knows the head of the list of machines, each of which has a goroutine that points back at it.
func (r *Runtime) isAllm(memory process.Memory, addr process.Addr) bool {
	in := process.Reader{Memory: memory}
	m := in.Pointer(addr)
	return in.Pointer(in.Pointer(m+r.m.g0)+r.g.m) == m && in.Err == nil
}

// findWaitReasons reads the array waitReasonStrings. Its length is not recorded, so a few strings may follow that are no reasons.
func findWaitReasons(memory process.Memory, candidates []process.Addr) (reasons []string) {
	const longest = 64
	for _, addr := range candidates {
		in := process.Reader{Memory: memory}
		if readString(&in, addr+16, longest) != "GC assist marking" {
			continue
		}
		for ; in.Err == nil && len(reasons) < 1<<8; addr += 16 {
			reasons = append(reasons, readString(&in, addr, longest))
		}
		break
	}
	return reasons
}

// readString reads a Go string. One longer than limit is a fault.
func readString(in *process.Reader, addr process.Addr, limit uint64) string {
	text, length := in.Pointer(addr), in.U64(addr+8)
	if length > limit && in.Err == nil {
		in.Err = &process.UnreadableError{Addr: addr, Reason: fmt.Sprintf("%d is not a believable length", length)}
	}
	return string(in.Bytes(text, int(length)))
}

// ReadText reads a Go string of the program's, and cuts a long one short.
func ReadText(in *process.Reader, addr process.Addr) string {
	const longest = 4096
	text, length := in.Pointer(addr), in.U64(addr+8)
	if length > longest {
		return string(in.Bytes(text, longest)) + "…"
	}
	return string(in.Bytes(text, int(length)))
}
