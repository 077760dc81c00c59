package probe

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process/arch"
)

// reach is how far a jump goes.
const reach = "128 MB"

func hostConfig() arena.Config {
	const atHWCap, atomics = 16, 1 << 8
	return arena.Config{Arch: arch.ARM64, Atomics: hasFeature(atHWCap, atomics)}
}

// suitThreads has nothing to do: a thread's pointer is in a register that is always there to read.
func suitThreads(*arena.Config, *inject.Halt) error { return nil }

// writeCode writes an arena through its file, and makes the instruction caches agree.
//
// A write to a file only marks a page for that (flush_dcache_folio), and the kernel does it when the
// page is next mapped for execution (__sync_icache_dcache, in arch/arm64/mm/flush.c). A process that
// locks its memory may have mapped the page already, so sonde maps it too. The maintenance is by
// physical address, or of the whole cache if that has aliases, and it reaches every core.
func writeCode(file *os.File, code []byte, offset int64) error {
	if _, err := file.WriteAt(code, offset); err != nil {
		return err
	}
	own, err := unix.Mmap(int(file.Fd()), offset, len(code), readExecute, unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		return fmt.Errorf("cannot map the trampolines: %w", err)
	}
	return unix.Munmap(own)
}
