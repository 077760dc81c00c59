package vm

// portAMD64 follows frame_x86.hpp, relocInfo_x86.hpp and zAddress_x86.inline.hpp.
func portAMD64(release int) port {
	const call = 0xe8
	p := port{
		mirrorSlots: 1, wrapperSlot: -6, relocationFormatBits: 2, relocationUnit: 1,
		startsWithCall: func(code []byte) bool { return code[0] == call },
	}
	if release >= 21 {
		p.relocationFormatBits = 3
	}
	return p
}
