package process

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/process/arch"
)

// Note types and auxiliary vector keys, from the kernel's elf.h and auxvec.h.
const (
	ntPRStatus   = 1
	ntFPRegs     = 2
	ntPRPSInfo   = 3
	ntAuxv       = 6
	ntARMTLS     = 0x401
	ntARMPACMask = 0x406
	ntSiginfo    = 0x53494749
	ntFile       = 0x46494c45

	atBase        = 7
	atEntry       = 9
	atRandom      = 25
	atExecFn      = 31
	atSysinfoEhdr = 33
)

// coreNotes is what a core's PT_NOTE segments say.
type coreNotes struct {
	threads []*Thread
	files   []Mapping
	auxv    map[uint64]Addr
	name    string // of the main thread
	args    string // the first 79 bytes of the command line
}

func (n *coreNotes) parse(t *Target, data []byte) {
	var thread *Thread // the notes after an NT_PRSTATUS belong to its thread
	for note := range elf.Notes(data, 4) {
		if note.Owner != "CORE" && note.Owner != "LINUX" {
			continue
		}
		r := binread.New(fmt.Sprintf("%s: note of type %#x", t.Core, note.Type), note.Data)
		switch {
		case note.Type == ntPRStatus:
			if thread = parsePRStatus(&r, t.Arch, len(n.threads) == 0); r.Err() == nil {
				n.threads = append(n.threads, thread)
			}
		case note.Type == ntFPRegs && thread != nil:
			thread.Vectors = parseVectors(note.Data, t.Arch)
		case note.Type == ntPRPSInfo:
			r.Seek(24)
			t.PID = int(int32(r.U32()))
			r.Seek(40)
			n.name = string(binread.StringAt(r.Bytes(16), 0))
			n.args = string(binread.StringAt(r.Bytes(80), 0))
		case note.Type == ntAuxv:
			n.auxv = map[uint64]Addr{}
			for r.Len() >= 16 {
				key := r.U64()
				n.auxv[key] = Addr(r.U64())
			}
		case note.Type == ntFile:
			n.files = parseFiles(&r)
		case note.Type == ntARMPACMask:
			r.U64() // the mask for data pointers
			t.PointerMask = Addr(r.U64())
		case note.Type == ntARMTLS && thread != nil:
			thread.TLS = Addr(r.U64())
		case note.Type == ntSiginfo && thread != nil && thread.Signal != nil:
			thread.Signal.parseSiginfo(&r)
		}
		if r.Err() != nil {
			t.Warnf("%v", r.Err())
		}
	}
	n.finish(t)
}

func (n *coreNotes) finish(t *Target) {
	if len(n.threads) == 0 {
		return
	}
	t.PID = cmp.Or(t.PID, n.threads[0].TID)
	t.NSPID = t.PID
	rest := n.threads
	if rest[0].Signal != nil {
		rest = rest[1:]
	}
	slices.SortStableFunc(rest, func(a, b *Thread) int { return a.TID - b.TID })
	for _, thread := range n.threads {
		if thread.TID == t.PID {
			thread.Name = n.name
			if len(n.threads) > 1 { // the kernel gives the main thread the whole process's time
				thread.CPU = 0
			}
		}
	}
}

// parsePRStatus reads a struct elf_prstatus. Every thread's has the fatal signal; the first took it.
func parsePRStatus(r *binread.Reader, a *arch.Arch, first bool) *Thread {
	thread := new(Thread)
	r.Seek(12)
	if signal := int(r.U16()); first && dumpsCore(signal) {
		thread.Signal = &Signal{Number: signal, Name: signalNames[signal]}
	}
	r.Seek(32)
	thread.TID = int(int32(r.U32()))
	thread.NSTID = thread.TID
	r.Seek(48)
	for range 2 { // user and system time
		thread.CPU += time.Duration(r.U64())*time.Second + time.Duration(r.U64())*time.Microsecond
	}
	r.Seek(112)
	thread.loadPRStatus(a, r.Bytes(8*uint64(a.PRStatus.Words)))
	return thread
}

// parseVectors reads x86's FXSAVE area, or arm64's struct user_fpsimd_state. It gives nil for a short one.
func parseVectors(note []byte, a *arch.Arch) []byte {
	offset, count := uint64(160), uint64(16)
	if a == arch.ARM64 {
		offset, count = 0, 32
	}
	vectors, _ := binread.Slice(note, offset, 16*count)
	return slices.Clone(vectors)
}

// parseFiles reads NT_FILE: a table of ranges, and then their paths.
func parseFiles(r *binread.Reader) []Mapping {
	count, unit := r.U64(), r.U64()
	files := make([]Mapping, r.Count(count, 3*8+1))
	for i := range files {
		files[i] = Mapping{Range: Range{Addr(r.U64()), Addr(r.U64())}, Offset: r.U64() * unit, unknownMode: true}
	}
	for i := range files {
		files[i].Path, files[i].Deleted = mappedPath(r.CString())
	}
	return files
}

const deletedSuffix = " (deleted)"

// mappedPath decodes a path as /proc/PID/maps has it, from where gcore and createdump copy it.
func mappedPath(text string) (path string, deleted bool) {
	return strings.CutSuffix(strings.ReplaceAll(text, `\012`, "\n"), deletedSuffix)
}

// command recovers the whole command line from the top of the initial stack.
// There the argument pointers precede the environment's, which precede the
// auxiliary vector. NT_PRPSINFO has only the start of the line.
func (c *core) command() []string {
	brief := strings.TrimSpace(c.notes.args)
	const window, longest = 256 << 10, 128 << 10
	anchor := c.notes.auxv[atRandom] // points just above the vector
	stack := c.target.MappingAt(anchor)
	if stack == nil {
		return strings.Fields(brief)
	}
	r := Reader{Memory: c.target.NewCache()}
	isString := func(word Addr) bool { return word > anchor && word < stack.End }
	run := 0 // string pointers in a row, going down
	for at := anchor &^ 7; at >= stack.Start && anchor-at < window && r.Err == nil; at -= 8 {
		word := r.Pointer(at)
		if run > 0 && word == Addr(run) && r.Pointer(at+8*Addr(run+1)) == 0 { // argc
			args := make([]string, run)
			for i := range args {
				args[i] = r.CString(r.Pointer(at+8*Addr(i+1)), longest)
			}
			if r.Err == nil {
				return args
			}
		}
		if run++; !isString(word) {
			run = 0
		}
	}
	return strings.Fields(brief)
}

// findSyscalls finds the calls that arm64 threads were in. Before it dumps a
// core, the kernel winds an interrupted call back to its svc instruction.
// One that cannot be restarted has failed with EINTR instead, which has overwritten its first argument.
func (c *core) findSyscalls() {
	if c.target.Arch != arch.ARM64 {
		return
	}
	const svc, numberRegister = 0xd4000001, 8
	memory := c.target.NewCache()
	for _, thread := range c.notes.threads {
		pc := thread.PC
		if thread.failedWithEINTR() {
			pc -= 4
		}
		if r := (Reader{Memory: memory}); r.U32(pc) == svc {
			number, _ := thread.Regs.Get(numberRegister)
			thread.Syscall = newSyscall(arch.ARM64, int(number), thread.Regs)
		}
	}
}
