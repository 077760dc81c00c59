package hotspot

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

// A vmError is what class VMError keeps of the first fatal error (vmError.hpp).
// The type tables lack that class, so it is found by the library's symbols.
type vmError struct {
	// id is a VMErrorType, or the number of a signal, or zero if there was no error.
	id                    uint32
	message, detail, file string
	line                  uint32
	size                  uint64 // of the allocation that failed
}

// VMErrorType (debug.hpp).
const (
	internalError = 0xe0000000 + iota
	mallocError
	mmapError
	mprotectError
	javaHeapError
)

const longestMessage = 4096

// explainCrash adds the VM's own error. It needs nothing of the VM to be set up.
func explainCrash(target *process.Target, memory process.Memory, crash *stack.Crash) {
	library, err := findLibrary(target)
	if err != nil {
		return
	}
	r := &process.Reader{Memory: memory}
	switch e, hasSymbols := readVMError(library, r); {
	case !hasSymbols && abortedByItself(target, library, crash.Thread):
		crash.Messages = append(crash.Messages, strippedError(target, library, memory))
	case r.Err != nil:
		crash.Messages = append(crash.Messages, "the JVM's own error, if it had one, is unknown: "+r.Err.Error())
	case e.id >= internalError:
		crash.Messages = append(crash.Messages, e.String())
	}
}

// findDying reports a VM that has had a fatal error and no signal has ended, as when -XX:OnError has had it
// dumped. Only so is a lack of native memory seen: for that the VM exits, and leaves no core of its own.
func findDying(memory process.Memory, dump *stack.Dump) {
	const depth = 20 // of the VM's calls while it waits
	for _, t := range dump.Threads {
		for i := range t.Frames[:min(len(t.Frames), depth)] {
			f := &t.Frames[i]
			if f.Module == nil || !strings.HasPrefix(f.Function, "VMError::report_and_die") {
				continue
			}
			r := &process.Reader{Memory: memory}
			if e, _ := readVMError(f.Module, r); r.Err == nil && e.id >= internalError {
				dump.Findings = append(dump.Findings, stack.Finding{
					Kind: stack.Crashed, Threads: []stack.ID{t.ID}, Text: "Crash: thread " + t.Label() + " is reporting a fatal error", Details: []string{e.String()},
				})
			}
			return
		}
	}
}

func readVMError(library *process.Module, r *process.Reader) (e vmError, hasSymbols bool) {
	text := func(addr process.Addr) string {
		if addr == 0 {
			return ""
		}
		return strings.TrimSpace(r.CString(addr, longestMessage))
	}
	static := func(name string) process.Addr {
		addr, _ := library.Lookup(fmt.Sprintf("_ZN7VMError%d%sE", len(name), name))
		return addr
	}
	if id := static("_id"); id != 0 {
		return vmError{
			id: r.U32(id), message: text(r.Pointer(static("_message"))), detail: text(static("_detail_msg")),
			file: text(r.Pointer(static("_filename"))), line: r.U32(static("_lineno")), size: r.U64(static("_size")),
		}, true
	}
	first := static("first_error")
	if first == 0 {
		return vmError{}, false
	}
	// In 8 they are the members of an object on the failing thread's stack.
	const messageAt, detailAt, fileAt, lineAt, sizeAt = 8, 16, 56, 64, 88
	if object := r.Pointer(first); object != 0 {
		e = vmError{
			id: r.U32(object), message: text(r.Pointer(object + messageAt)), detail: text(r.Pointer(object + detailAt)),
			file: text(r.Pointer(object + fileAt)), line: r.U32(object + lineAt), size: r.U64(object + sizeAt),
		}
	}
	return e, true
}

func (e vmError) String() string {
	parts := []string{"the JVM stopped itself", e.message, e.detail}
	if mallocError <= e.id && e.id <= mprotectError {
		parts[0] = "the JVM ran out of native memory: " + [...]string{"malloc", "mmap", "mprotect"}[e.id-mallocError] + " failed"
		if e.size != 0 {
			parts[0] += fmt.Sprintf(" for %d bytes", e.size)
		}
	}
	text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
	if e.file != "" {
		text += fmt.Sprintf(" (%s:%d)", path.Base(e.file), e.line)
	}
	return text
}

// abortedByItself reports whether the VM called abort, and not for a signal.
func abortedByItself(target *process.Target, library *process.Module, t *stack.Thread) bool {
	caller := slices.IndexFunc(t.Frames, func(f stack.Frame) bool { return f.Module != t.Frames[0].Module })
	return t.Signal.Name == "SIGABRT" && t.Signal.Sender == target.NSPID && caller > 0 && t.Frames[caller].Module == library &&
		!slices.ContainsFunc(t.Frames, func(f stack.Frame) bool { return f.Kind == stack.Signal })
}

// strippedError says what can be said without symbols: a lack of heap is known by its text.
func strippedError(target *process.Target, library *process.Module, memory process.Memory) string {
	const lackOfHeap = "OutOfMemory encountered: "
	file, err := modulefile.Of(library)
	for i := 0; err == nil && i < len(file.Segments); i++ {
		if s := file.Segments[i]; s.Type == elf.PT_LOAD && s.Flags&elf.PF_W != 0 {
			r, start := process.Reader{Memory: memory}, library.Bias+process.Addr(s.Addr)
			if at := bytes.Index(r.Bytes(start, int(s.Size)), []byte(lackOfHeap)); at >= 0 {
				return vmError{detail: r.CString(start+process.Addr(at), longestMessage)}.String()
			}
		}
	}
	return fmt.Sprintf("%s is stripped, so look for the JVM's own error in its output, or in hs_err_pid%d.log or the -XX:ErrorFile", path.Base(library.Path), target.NSPID)
}
