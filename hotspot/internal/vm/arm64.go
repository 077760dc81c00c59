package vm

import "github.com/sonde-tools/sonde/internal/isa/arm64"

// portARM64 follows frame_aarch64.hpp, relocInfo_aarch64.hpp and zAddress_aarch64.inline.hpp.
func portARM64(release int) port {
	p := port{
		mirrorSlots: 2, wrapperSlot: -8, relocationFormatBits: 2, relocationUnit: arm64.Len, zFlip: zRemappedMask, zShift: 16,
		startsWithCall: func(code []byte) bool { return len(code) >= arm64.Len && arm64.At(code).Flow() == arm64.Call },
	}
	if release > 8 && release < 21 {
		p.relocationFormatBits = 1
	}
	if release <= 11 {
		p.relocationUnit = 1
	}
	return p
}
