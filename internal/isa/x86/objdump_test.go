package x86

import (
	"bytes"
	"iter"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

const libraries = "/usr/lib/x86_64-linux-gnu/"

func TestLibrariesAgreeWithObjdump(t *testing.T) {
	check := func(t *testing.T, path string) {
		if share := compare(t, testbed.Objdump(t, "objdump", "-d", "-M", "intel64", path)); share < 0.995 {
			t.Errorf("only %.2f%% is printed", 100*share)
		}
	}
	t.Run("libc", func(t *testing.T) { check(t, testbed.NeedFile(t, libraries+"libc.so.6", "libc6")) })
	t.Run("libcrypto", func(t *testing.T) { check(t, testbed.NeedFile(t, libraries+"libcrypto.so.3", "libssl3")) })
	t.Run("libjvm", func(t *testing.T) {
		check(t, filepath.Join(testbed.Toolchain(t, "jdk21"), "lib/jvm/lib/server/libjvm.so"))
	})
}

// TestOpcodeSpaceAgreesWithObjdump tries every opcode of every map under each
// mandatory prefix, with random operands.
func TestOpcodeSpaceAgreesWithObjdump(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var code []byte
	emit := func(head ...byte) {
		code = append(code, head...)
		code = append(code, byte(random.Uint32())|byte(random.IntN(2)*0xc0))
		// Whatever objdump makes of the rest, the nops bring it back in step.
		for range 6 {
			code = append(code, []byte{0x90, 0x24, 0x50, 0x04, 0xfc, 0xb5}[random.IntN(6)])
		}
		code = append(code, 0x66, 0x90, 0x66, 0x90, 0x90)
	}
	bits := func(mask byte) byte { return byte(random.Uint32()) & mask }
	// Most instructions are valid only with vvvv unused.
	vvvv := func() byte { return bits(0x78) | byte(random.IntN(2)*0x78) }
	for range testbed.Rounds(2, 60) {
		for op := range 256 {
			for pp, prefix := range [][]byte{nil, {0x66}, {0xf3}, {0xf2}} {
				for m, escape := range [][]byte{nil, {0x0f}, {0x0f, 0x38}, {0x0f, 0x3a}} {
					rex := []byte{0x40 | bits(15)}[:random.IntN(2)]
					emit(slices.Concat(prefix, rex, escape, []byte{byte(op)})...)
					if m == 0 {
						emit(0x8f, bits(0xe0)|byte(8+pp%3), bits(0x84)|vvvv(), byte(op))
						emit(0xc5, bits(0x84)|vvvv()|byte(pp), byte(op))
						m = 5 + random.IntN(2)
					} else {
						emit(0xc4, bits(0xe0)|byte(m), bits(0x84)|vvvv()|byte(pp), byte(op))
					}
					emit(0x62, bits(0xf0)|byte(m), bits(0x80)|vvvv()|4|byte(pp), bits(bits(0xff))|8, byte(op))
				}
			}
		}
	}
	file := testbed.Write(t, t.TempDir(), "opcodes", string(code))
	compare(t, testbed.Objdump(t, "objdump", "-D", "-b", "binary", "-m", "i386:x86-64", "-M", "intel64", file))
}

// compare returns the share of objdump's instructions that are printed.
func compare(t *testing.T, lines iter.Seq[testbed.Instruction]) float64 {
	var p Printer
	var total, printed float64
	var text, padded []byte
	reported := map[string]bool{}
	for line := range lines {
		want, _, _ := strings.Cut(line.Text, " <")
		code := line.Bytes
		if len(code) > 1 && bytes.IndexByte(code[:min(len(code), 4)], 0x9b) >= 0 && strings.Contains(" "+want, " f") {
			continue // objdump joins fwait to the instruction after it
		}
		if !isInstruction(want) {
			continue
		}
		fail := func(what string, got any) {
			if key := what + strings.Fields(strayPrefix.ReplaceAllString(want, ""))[0]; !reported[key] {
				reported[key] = true
				t.Errorf("% x: %s: %s is %v", code, want, what, got)
			}
		}
		var in Inst
		padded = append(append(padded[:0], code...), make([]byte, 32)...)
		if !in.Scan(padded) || int(in.Len) != len(code) {
			fail("length", in.Len)
			continue
		}
		if in.RIPRelative != (strings.Contains(want, "(%rip)") || strings.Contains(want, "(%eip)")) {
			fail("RIP-relative", in.RIPRelative)
		}
		if in.Encoding == EVEX && in.Opcode == 0x42 && in.Prefixes&Rep != 0 {
			continue // AVX10.2's vmpsadbw, which objdump 2.40 takes for vdbpsadbw
		}
		if in.Prefixes&AddressSize != 0 && in.Relative || in.Is(Map1Byte, 0x90) && in.Len > 2 || strings.Contains(want, "(,%riz") || strings.Contains(want, "(,%eiz") {
			continue // objdump has spellings of its own for these, which no compiler emits
		}
		total++
		if text, _ = p.Append(text[:0], code, line.Address); text[0] == '.' {
			continue
		}
		printed++
		if !sameText(text, want) && canonical(string(text)) != canonical(want) {
			fail("text", string(text))
		}
	}
	t.Logf("printed %.0f of %.0f", printed, total)
	return printed / total
}

// isInstruction rejects what objdump shows for bad bytes and for prefixes that
// have no effect on what follows.
func isInstruction(text string) bool {
	if strings.Contains(text, "bad") || text[0] == '.' {
		return false
	}
	return strings.ContainsAny(text, "%$") || strayPrefix.ReplaceAllString(text+" ", "") != ""
}

// sameText is the quick check: equal but for spaces and "0x".
func sameText(got []byte, want string) bool {
	for i, j := 0, 0; ; i, j = i+1, j+1 {
		for i < len(got) && got[i] == ' ' {
			i++
		}
		for j < len(want) && want[j] == ' ' {
			j++
		}
		if bytes.HasPrefix(got[i:], []byte("0x")) && !strings.HasPrefix(want[j:], "0x") {
			i += 2
		}
		if i == len(got) || j == len(want) || got[i] != want[j] {
			return i == len(got) && j == len(want)
		}
	}
}

var (
	strayPrefix = regexp.MustCompile(`\b(rex[.WRXB]*|data16|addr32|lock|repn?z?|bnd|[cdefgs]s) +`)
	// What has no effect: prefixes, branch hints, an absent index, a choice of encoding.
	noEffect = regexp.MustCompile(`\b(rex[.WRXB]*|data16|addr32|[cdefgs]s|repn?z|bnd|xacquire|xrelease) |,p[nt]\b|,%[re]iz,\d|\{e?vex\}|0x| `)
)

func canonical(text string) string {
	return strings.ReplaceAll(noEffect.ReplaceAllString(text, ""), "()", "")
}
