package vm

import (
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/process/arch"
)

// A port is what differs between architectures, in one release, and is not in the VM's tables.
type port struct {
	// mirrorSlots is what an interpreter frame has gained in 9, for its method's class.
	mirrorSlots int64
	// wrapperSlot is where an entry frame points to its JavaCallWrapper, in words from the frame pointer.
	wrapperSlot int64
	// A relocation has a format, and then its distance from the one before, in units of so many bytes.
	relocationFormatBits uint
	relocationUnit       process.Addr
	startsWithCall       func(code []byte) bool
	// zFlip has the bits of a ZGC colour that are stored inverted.
	zFlip process.Addr
	// zShift is how far ZGC shifts an address to colour it. If it is zero, that is to just above the remapped bit.
	zShift int
}

func (v *VM) port() port {
	if v.Arch == arch.ARM64 {
		return portARM64(v.Release)
	}
	return portAMD64(v.Release)
}
