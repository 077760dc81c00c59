package pe

import (
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
)

// ErrNative means that a PE file has no CLI header.
var ErrNative = errors.New("a native PE file, not a .NET assembly")

// A CLIHeader is the root of a managed image (ECMA-335 II.25.3.3).
type CLIHeader struct {
	RuntimeMajor, RuntimeMinor uint16

	Metadata     Range
	Flags        uint32
	EntryPoint   uint32 // a token, or with NativeEntryPoint an RVA
	Resources    Range
	StrongName   Range
	VTableFixups Range
	NativeHeader Range // the ReadyToRun header
}

// Flags of a CLIHeader.
const (
	ILOnly           = 0x01
	ILLibrary        = 0x04 // set, in place of ILOnly, by ahead-of-time compilers
	NativeEntryPoint = 0x10
)

// CLIHeaderSize is the size of the header in the image.
const CLIHeaderSize = 72

// CLIHeader reads the image's CLI header.
func (f *File) CLIHeader() (CLIHeader, error) {
	rva := f.Directories[CLIDirectory].RVA
	if rva == 0 {
		return CLIHeader{}, ErrNative
	}
	data, err := f.Bytes(Range{rva, CLIHeaderSize})
	if err != nil {
		return CLIHeader{}, fmt.Errorf("CLI header: %w", err)
	}
	in := binread.At("CLI header", data, 4)
	h := CLIHeader{
		RuntimeMajor: in.U16(), RuntimeMinor: in.U16(), Metadata: ReadRange(&in), Flags: in.U32(),
		EntryPoint: in.U32(), Resources: ReadRange(&in), StrongName: ReadRange(&in),
	}
	in.Skip(8)
	h.VTableFixups = ReadRange(&in)
	in.Skip(8)
	h.NativeHeader = ReadRange(&in)
	return h, in.Err()
}
