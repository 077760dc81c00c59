package typedb

// maxSteps bounds the instructions followed in all of a file's initialisers.
const maxSteps = 1 << 22

// An initializer follows the straight path of one static initialiser and notes
// what it stores. It understands moves of constants and addresses, which is all
// that filling in an offsetof takes; any other value is unknown.
type initializer struct {
	image    *image
	regs     [32]constant
	words    map[uint64]uint64
	computed map[uint64]bool
	// lost is set by a store in a form that is not followed.
	lost bool
}

type constant struct {
	value uint64
	known bool
}

// loadSlot reads a GOT slot. Other variables may have been assigned by the time this initialiser runs.
func (z *initializer) loadSlot(addr uint64) constant {
	_, relocated := z.image.words[addr]
	return constant{z.image.word(addr), relocated || z.inGOT(addr)}
}

func (z *initializer) inGOT(addr uint64) bool {
	got := z.image.file.Section(".got")
	return got != nil && addr-got.Addr < got.Size && !z.image.computed[addr]
}

// store writes the low bytes of a constant.
func (z *initializer) store(at, c constant, width uint64) {
	switch shift := at.value % 8; {
	case !at.known:
	case !c.known || shift+width > 8:
		for word := uint64(0); word < width; word += 8 {
			z.computed[at.value+word] = true
		}
	default:
		word, ok := z.words[at.value-shift]
		if !ok {
			word = z.image.word(at.value - shift)
		}
		mask := (uint64(1)<<(8*width) - 1) << (8 * shift)
		z.words[at.value-shift] = word&^mask | c.value<<(8*shift)&mask
	}
}
