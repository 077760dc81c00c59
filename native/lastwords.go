package native

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/internal/symbols"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
	"github.com/sonde-tools/sonde/stack"
)

// longestMessage bounds what is read of any message.
const longestMessage = 4096

// abortMessage returns what glibc printed before it aborted: a failed assertion, or a failed check of its heap or the stack.
func (r *Runtime) abortMessage(memory process.Memory) string {
	for _, m := range r.target.Modules() {
		if !machinery.Has(&stack.Frame{Runtime: "native", Module: m}) && m.Path != r.target.Exe {
			continue
		}
		variable, ok := m.Lookup("__abort_msg")
		if !ok {
			continue
		}
		in := process.Reader{Memory: memory}
		record := in.Pointer(variable) // struct abort_msg_s: a size, and then the text
		if record == 0 {
			return ""
		}
		text := in.CString(record+4, longestMessage)
		if in.Err != nil {
			r.target.Warnf("the C library's last message is left out: %v", in.Err)
		}
		return strings.TrimSpace(text)
	}
	return ""
}

// uncaught returns the C++ exception or Rust panic that a thread is ending the process for, or "".
func (r *Runtime) uncaught(memory process.Memory, t *stack.Thread) string {
	frameOf := func(names ...string) int {
		return slices.IndexFunc(t.Frames, func(f stack.Frame) bool {
			return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(f.Function, name) })
		})
	}
	if at := frameOf("panic_with_hook"); at >= 0 {
		if text, ok := r.rustPanic(memory, stackWords(t, at)); ok {
			return "panic: " + text
		}
		return "panic, whose message could not be read"
	}
	if at := frameOf("std::terminate", "__terminate"); at >= 0 {
		return r.cxxException(memory, stackWords(t, at+1))
	}
	return ""
}

// stackWords returns a thread's registers and the words of its stack, out to the end of a frame.
func stackWords(t *stack.Thread, last int) (words []process.Addr) {
	const most = 64 << 10
	for reg := range arch.Reg(arch.NumRegs) {
		value, _ := t.Regs.Get(reg)
		words = append(words, process.Addr(value))
	}
	last = min(last, len(t.Frames)-1)
	end := t.Frames[last].SP
	if outer := slices.IndexFunc(t.Frames[last:], func(f stack.Frame) bool { return f.SP > end }); outer >= 0 {
		end = t.Frames[last+outer].SP
	}
	start := end
	for _, f := range t.Frames[:last+1] { // a handler may be on another stack
		if f.SP < start && end-f.SP <= most {
			start = f.SP
		}
	}
	in := process.Reader{Memory: t.Stack}
	for at := start; at < end && in.Err == nil; at += 8 {
		words = append(words, in.Pointer(at))
	}
	return words
}

// The Itanium C++ ABI's __cxa_exception (section 2.2.1), from its _Unwind_Exception. libstdc++ and libc++abi agree on these.
const (
	cxxTypeBefore     = 80 // in a rethrown exception_ptr of libstdc++, the object that was first thrown
	cxxNextBefore     = 48
	cxxHandlersBefore = 40
	cxxObjectAfter    = 32
)

// cxxException finds the exception that std::terminate has caught. The runtime keeps its
// address in registers that callees save, and the header it leads to proves what it is.
func (r *Runtime) cxxException(memory process.Memory, words []process.Addr) string {
	const gnu, gnuRethrown, llvm = 0x474e5543432b2b00, 0x474e5543432b2b01, 0x434c4e47432b2b00 // "GNUCC++", "CLNGC++"
	objects := map[process.Addr]process.Addr{}                                                // by header
	var outer []process.Addr
	for _, word := range words {
		for _, header := range []process.Addr{word, word - cxxObjectAfter, word + cxxTypeBefore} {
			in := process.Reader{Memory: memory}
			if m := r.target.MappingAt(header); m == nil || !m.Writable || header%16 != 0 {
				continue
			}
			class, isCaught := in.U64(header), int32(in.U32(header-cxxHandlersBefore)) > 0
			switch {
			case !isCaught:
				continue
			case class == gnu || class == llvm:
				objects[header] = header + cxxObjectAfter
			case class == gnuRethrown:
				objects[header] = in.Pointer(header - cxxTypeBefore)
			default:
				continue
			}
			outer = append(outer, in.Pointer(header-cxxNextBefore)+cxxTypeBefore)
		}
	}
	for _, header := range outer { // it was being handled when a later one was thrown
		delete(objects, header)
	}
	for _, object := range objects {
		if len(objects) == 1 {
			return r.describeException(memory, object)
		}
	}
	return ""
}

func (r *Runtime) describeException(memory process.Memory, object process.Addr) string {
	in := process.Reader{Memory: memory}
	typeInfo := in.Pointer(object - cxxObjectAfter - cxxTypeBefore)
	mangled := strings.TrimPrefix(in.CString(in.Pointer(typeInfo+8), longestMessage), "*")
	if in.Err != nil {
		return "exception, whose type could not be read"
	}
	name := strings.TrimPrefix(symbols.Demangle("_ZTS"+mangled), "typeinfo name for ")
	// Nothing is run, so what() is known only where it is one of these, which return their first field.
	const whatSlot = 2 * 8
	what := in.Pointer(in.Pointer(object) + whatSlot)
	if in.Err != nil || r.target.ModuleAt(what) == nil {
		return name
	}
	locations := r.names(r.site(stack.Exact(what)))
	if function := locations[len(locations)-1].Function; strings.HasPrefix(function, "std::runtime_error::what") || strings.HasPrefix(function, "std::logic_error::what") {
		if text := in.CString(in.Pointer(object+8), longestMessage); in.Err == nil {
			return name + ": " + text
		}
		return name + ", whose message could not be read"
	}
	return name
}

// rustPanic finds the PanicHookInfo on the stack: a payload with its vtable, and then a source location.
func (r *Runtime) rustPanic(memory process.Memory, words []process.Addr) (string, bool) {
	text := func(in *process.Reader, at, length process.Addr) (string, bool) {
		bytes := in.Bytes(at, int(min(length, longestMessage)))
		return string(bytes), in.Err == nil && (length > longestMessage || utf8.Valid(bytes))
	}
	for i := range max(len(words)-2, 0) {
		in := process.Reader{Memory: memory}
		payload, vtable, location := words[i], words[i+1], words[i+2]
		if r.target.ModuleAt(vtable) == nil || r.target.ModuleAt(location) == nil {
			continue
		}
		size, alignment, typeID := in.U64(vtable+8), in.U64(vtable+16), in.Pointer(vtable+24)
		file, ok := text(&in, in.Pointer(location), in.Pointer(location+8))
		if !ok || !strings.HasSuffix(file, ".rs") || alignment != 8 || !r.target.MappingAt(typeID).MayHoldCode() {
			continue
		}
		const sizeOfStr, sizeOfString = 16, 24
		first, second := in.Pointer(payload), in.Pointer(payload+8)
		switch size {
		case sizeOfStr:
			return text(&in, first, second)
		case sizeOfString: // its pointer and capacity come in either order, and a capacity is far the smaller
			return text(&in, max(first, second), in.Pointer(payload+16))
		}
	}
	return "", false
}
