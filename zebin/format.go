package zebin

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
)

// A Format is a kind of file that Intel's tools write.
type Format uint8

// The formats.
const (
	Other       Format = iota // none of the rest
	Zebin                     // what [Parse] reads
	Archive                   // an ar file, which may be a fat binary: see [Members]
	PatchTokens               // the format before zebin
	SPIRV                     // the compiler's input
)

// Identify tells a file's format from its first 20 bytes.
func Identify(data []byte) Format {
	const (
		openCLFirst, openCLLast elf.Type = 0xff01, 0xff05 // ET_OPENCL_SOURCE to ET_OPENCL_DEBUG
		zebinFirst, zebinLast   elf.Type = 0xff11, 0xff13 // ET_ZEBIN_REL to ET_ZEBIN_DYN
	)
	has := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	switch {
	case has("!<arch>\n"):
		return Archive
	case has("CTNI"): // the bare device binary, without its ELF wrapper
		return PatchTokens
	case has("\x03\x02\x23\x07"), has("\x07\x23\x02\x03"):
		return SPIRV
	case !has(elf.ELFMAG) || len(data) < 20:
		return Other
	}
	kind, machine := elf.Type(binary.LittleEndian.Uint16(data[16:])), elf.Machine(binary.LittleEndian.Uint16(data[18:]))
	switch {
	case machine == Machine, zebinFirst <= kind && kind <= zebinLast:
		return Zebin
	case openCLFirst <= kind && kind <= openCLLast:
		return PatchTokens
	default:
		return Other
	}
}

// refusal says why [Parse] does not read a format, and what to do instead.
func (f Format) refusal() error {
	switch f {
	case Zebin:
		return nil
	case Archive:
		return errors.New("an archive, not a zebin: name one of its members")
	case PatchTokens:
		return errors.New("in the older PatchTokens format, not a zebin: compile it with `ocloc compile --format zebin`")
	case SPIRV:
		return errors.New("SPIR-V, not a zebin: compile it with `ocloc compile -spirv_input -device DEVICE --format zebin`")
	default:
		return errors.New("not a zebin: it has no ELF header for an Intel GPU")
	}
}
