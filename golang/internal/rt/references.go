package rt

import (
	"slices"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/format/pclntab"
	"github.com/sonde-tools/sonde/internal/isa/arm64"
	"github.com/sonde-tools/sonde/internal/isa/x86"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// references returns the addresses of the data that some of the runtime's functions refer to.
func references(a *arch.Arch, module *process.Module, file *elf.File, table *pclntab.Table) map[string][]process.Addr {
	const inlined = "runtime.waitReason.String" // into goroutineheader, unless inlining is off
	wanted := []string{"runtime.makechan", "runtime.allgadd", "runtime.mcommoninit", "runtime.malg", "runtime.goroutineheader"}
	refs := map[string][]process.Addr{}
	for f := range table.Funcs() {
		name := f.Name()
		if name != inlined && !slices.Contains(wanted, name) {
			continue
		}
		code := file.From(f.Entry)
		code, addr := code[:min(uint64(len(code)), f.End-f.Entry)], module.Bias+process.Addr(f.Entry)
		if a == arch.ARM64 {
			refs[name] = referencesARM64(code, addr)
		} else {
			refs[name] = referencesAMD64(code, addr)
		}
		// The runtime comes first, so most of a large program's table is never read.
		if wanted = slices.DeleteFunc(wanted, func(w string) bool { return w == name }); len(wanted) == 0 {
			break
		}
	}
	return refs
}

func referencesAMD64(code []byte, addr process.Addr) (refs []process.Addr) {
	for in := range x86.Each(code, uint64(addr)) {
		if target, ok := in.Target(in.Code, in.Addr); ok && in.RIPRelative {
			refs = append(refs, process.Addr(target))
		}
	}
	return refs
}

// referencesARM64 relies on Go's assembler, which completes an adrp in the very next instruction.
func referencesARM64(code []byte, addr process.Addr) (refs []process.Addr) {
	for at := 0; at+2*arm64.Len <= len(code); at += arm64.Len {
		form, page := arm64.At(code[at:]).Relative(uint64(addr) + uint64(at))
		if offset, ok := arm64.At(code[at+arm64.Len:]).Offset(); ok && form == arm64.ADRP {
			refs = append(refs, process.Addr(page+uint64(offset.Value)))
		}
	}
	return refs
}
