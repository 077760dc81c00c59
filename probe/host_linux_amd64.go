package probe

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"

	"github.com/sonde-tools/sonde/internal/ptrace"
	"github.com/sonde-tools/sonde/probe/internal/arena"
	"github.com/sonde-tools/sonde/probe/internal/inject"
	"github.com/sonde-tools/sonde/process/arch"
)

// reach is how far a jump goes.
const reach = "2 GB"

func hostConfig() arena.Config { return arena.Config{Arch: arch.AMD64} }

// suitThreads chooses how probes find a thread's pointer.
func suitThreads(config *arena.Config, h *inject.Halt) error {
	const atHWCap2, fsgsbase = 26, 2
	config.NoTLS = !allHaveTLS(h)
	if config.NoTLS && !hasFeature(atHWCap2, fsgsbase) {
		return fmt.Errorf("process %d may have a thread without TLS, which sonde can trace from Linux 5.9 on", h.Live.PID)
	}
	return nil
}

// allHaveTLS reports whether each thread's pointer is known to lead to itself, as the ABI has it.
func allHaveTLS(h *inject.Halt) bool {
	var self [8]byte
	return !slices.ContainsFunc(h.Threads, func(t ptrace.Thread) bool {
		if t.Regs == nil {
			return !ptrace.HasOwnTLS(t.TID)
		}
		return h.Read(self[:], t.TLS) != nil || binary.LittleEndian.Uint64(self[:]) != t.TLS
	})
}

// writeCode writes an arena through its file.
func writeCode(file *os.File, code []byte, offset int64) error {
	_, err := file.WriteAt(code, offset)
	return err
}
