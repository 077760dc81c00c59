// Package pinned names the functions that sonde's runtimes know by address. It is below the worlds that
// declare them because package probe, used with no worlds, must still leave them alone.
package pinned

import (
	"path"
	"strings"

	"github.com/sonde-tools/sonde/process"
)

// Libc has those in which glibc and musl must find a thread to cancel it.
func Libc(_ *process.Module, symbol string) bool {
	return strings.HasPrefix(symbol, "__syscall_cancel_arch") || strings.HasPrefix(symbol, "__syscall_cp_asm")
}

// HotSpot has those whose faults the VM's signal handler knows by their PCs.
func HotSpot(module *process.Module, symbol string) bool {
	return path.Base(module.Path) == "libjvm.so" &&
		(strings.HasPrefix(strings.TrimPrefix(symbol, "_"), "SafeFetch") || strings.HasPrefix(symbol, "_Copy_"))
}

// CoreCLR has the write barriers, which it copies elsewhere, and the helpers whose faults it knows by their PCs.
func CoreCLR(module *process.Module, symbol string) bool {
	return path.Base(module.Path) == "libcoreclr.so" && (strings.HasPrefix(symbol, "JIT_") || strings.HasPrefix(symbol, "Rhp"))
}

// V8 has the builtins, which it copies elsewhere.
func V8(_ *process.Module, symbol string) bool { return strings.HasPrefix(symbol, "Builtins_") }

// Any has all of these.
func Any(module *process.Module, symbol string) bool {
	return Libc(module, symbol) || HotSpot(module, symbol) || CoreCLR(module, symbol) || V8(module, symbol)
}
