package diff

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/code"
)

const sketchBins = 64

// A sketch is a MinHash of a function's features: its instructions, and the
// imports and constants that it uses. Each feature falls into one bin, of which
// the sketch keeps a byte of the least hash, or zero.
type sketch [sketchBins / 8]uint64

// A sketcher holds the least hash of each bin so far, inverted so that zero is none.
type sketcher [sketchBins]uint32

func (s *sketcher) add(feature uint64) {
	hash := (feature + 1) * 0x9e3779b97f4a7c15
	bin := hash >> 58
	s[bin] = max(s[bin], uint32(hash>>26))
}

// addInstruction takes an instruction without its targets. Registers change at
// the least edit. They are mostly in the first three bytes, so the rest counts again.
func (s *sketcher) addInstruction(form []byte) {
	// What follows is there to be read, and is masked off.
	whole := binary.LittleEndian.Uint64(slices.Grow(form, 8)[:8]) & (1<<(8*uint(len(form))) - 1)
	s.add(whole)
	s.add(whole>>24<<8 | uint64(len(form)))
}

// addUses takes what a function uses by name or by content. That outlasts a
// change of compiler, so it weighs as much as several instructions.
func (s *sketcher) addUses(f *code.Function, targets []code.Target) {
	const weight = 4
	add := func(hash uint64) {
		for i := range uint64(weight) {
			s.add(mix(hash, i))
		}
	}
	for i := range targets {
		if targets[i].Kind == code.Named {
			add(xxh3.HashString(targets[i].Name))
		}
	}
	for i := range f.Constants {
		if c := &f.Constants[i]; len(c.Refs) == 0 {
			add(xxh3.Hash(c.Bytes))
		}
	}
}

func (s *sketcher) finish() (k sketch) {
	for bin, hash := range s {
		if hash != 0 {
			k[bin/8] |= uint64(hash%255+1) << (bin % 8 * 8)
		}
	}
	*s = sketcher{}
	return k
}

// resemblance estimates the share of their features that two functions have in common.
func (k *sketch) resemblance(other *sketch) float64 {
	var differing, used int
	for i, word := range k {
		differing += nonzeroBytes(word ^ other[i])
		used += nonzeroBytes(word | other[i])
	}
	return float64(used-differing) / float64(max(used, 1))
}

func nonzeroBytes(word uint64) int {
	const low7 = 0x7f7f7f7f7f7f7f7f
	return bits.OnesCount64(((word & low7) + low7 | word) &^ low7)
}
