package sonde

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/profile"
	"github.com/sonde-tools/sonde/world"
)

// headSize is how much of a file tells its kind.
const headSize = 512

// A foreignKind is a kind of file that may hold code, and that sonde does not read.
type foreignKind struct {
	what      string
	container bool
	offset    int
	magics    []string
}

const bitcode = "LLVM bitcode"

var foreignKinds = []foreignKind{
	{what: "a Windows program or library", magics: []string{"MZ"}},
	{what: "a Mach-O file", magics: []string{"\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xfe\xed\xfa\xcf", "\xfe\xed\xfa\xce", "\xca\xfe\xba\xbf"}},
	{what: "a Java class or a universal Mach-O file", magics: []string{"\xca\xfe\xba\xbe"}},
	{what: bitcode, magics: []string{"BC\xc0\xde", "\xde\xc0\x17\x0b"}},
	{what: "WebAssembly", magics: []string{"\x00asm"}},
	{what: "SPIR-V", magics: []string{"\x03\x02\x23\x07", "\x07\x23\x02\x03"}},
	{what: "CUDA code", magics: []string{"\x50\xed\x55\xba"}},
	{what: "Android bytecode", magics: []string{"dex\n0"}},
	{what: "Python bytecode", offset: 3, magics: []string{"\n\x00\x00\x00\x00", "\n\x01\x00\x00\x00", "\n\x03\x00\x00\x00"}},
	{what: "a COFF object", magics: []string{"\x00\x00\xff\xff\x00\x00", "\x00\x00\xff\xff\x01\x00", "\x00\x00\xff\xff\x02\x00"}},
	{what: "a kernel image", offset: 56, magics: []string{"ARM\x64"}},
	{what: "a package", container: true, magics: []string{"xar!", "MSCF", "\xd0\xcf\x11\xe0", "\xda\xda\xfe\xca", "hsqs"}},
	{what: "an archive", container: true, magics: []string{"<bigaf>\n", "070707", "\xc7\x71", "7z\xbc\xaf", "Rar!\x1a"}},
	{what: "compressed", container: true, magics: []string{
		"\x04\x22\x4d\x18", "\x02\x21\x4c\x18", "LZIP", "\x5d\x00\x00", "\x89LZO", "\x1f\x9d",
	}},
}

// foreignKindOf tells a kind by the start of a file, or returns nil.
func foreignKindOf(head []byte) *foreignKind {
	if isText(head) && !bytes.HasPrefix(head, []byte("<bigaf>\n")) {
		return nil
	}
	for i := range foreignKinds {
		kind := &foreignKinds[i]
		for _, magic := range kind.magics {
			if bytes.HasPrefix(head[min(kind.offset, len(head)):], []byte(magic)) {
				return kind
			}
		}
	}
	if isCOFFObject(head) {
		return &foreignKind{what: "a COFF object"}
	}
	return nil
}

func isText(head []byte) bool {
	isUTF16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	return isUTF16 || !bytes.Contains(head, []byte{0}) && utf8.Valid(head[:max(0, len(head)-utf8.UTFMax)])
}

// isCOFFObject goes by the machine and the lack of an optional header, for want of a magic number.
func isCOFFObject(head []byte) bool {
	const (
		headerSize, optionalSizeAt         = 20, 16
		i386, amd64, armNT, arm64, arm64EC = 0x14c, 0x8664, 0x1c4, 0xaa64, 0xa641
	)
	if len(head) < headerSize || binary.LittleEndian.Uint16(head[optionalSizeAt:]) != 0 {
		return false
	}
	machine := binary.LittleEndian.Uint16(head)
	return machine == i386 || machine == amd64 || machine == armNT || machine == arm64 || machine == arm64EC
}

// unreadKind says why a file that no world reads may hold code all the same. It
// returns nil for plain data.
func unreadKind(data []byte) *code.Unread {
	kind := foreignKindOf(data[:min(len(data), headSize)])
	if kind == nil && bytes.HasPrefix(data, []byte("#!")) && bytes.Contains(data, []byte{0}) {
		kind = &foreignKind{what: "a script with a binary payload", container: true}
	}
	if kind == nil {
		return nil
	}
	return &code.Unread{Reason: "it is " + kind.what, Container: kind.container}
}

// unrecognised says what a file is instead.
func unrecognised(in input) error {
	head := in.data[:min(len(in.data), headSize)]
	what := "not a kind of file that sonde knows"
	switch kind := foreignKindOf(head); {
	case kind == nil && !in.isMember && isProfile(in.data):
		return advice.Errorf("%s is a profile; compare two of those with 'sonde profile NEW --base OLD'", in.name)
	case kind != nil && kind.what == bitcode:
		return advice.Errorf("%s is LLVM bitcode, which holds no machine code; build it without -flto, or compare the linked program", in.name)
	case kind != nil && kind.container:
		what = kind.what + " (unpack it first)"
	case kind != nil:
		what = kind.what
	case len(head) == 0:
		what = "empty"
	case isText(head):
		what = "a text file"
	}
	return fmt.Errorf("%s is %s; %w", in.name, what, world.ErrNotCode)
}

func isProfile(data []byte) bool {
	_, err := profile.Read(bytes.NewReader(data), 0)
	return err == nil
}
