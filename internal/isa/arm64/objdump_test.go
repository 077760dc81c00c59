package arm64

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

const objdump = "aarch64-linux-gnu-objdump"

func TestLibcAgreesWithObjdump(t *testing.T) {
	libc := testbed.NeedFile(t, "/usr/aarch64-linux-gnu/lib/libc.so.6", "libc6-arm64-cross")
	if share := compare(t, testbed.Objdump(t, objdump, "-d", libc)); share < 0.999 {
		t.Errorf("only %.2f%% of libc is printed", 100*share)
	}
}

func TestRandomWordsAgreeWithObjdump(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var code []byte
	for range testbed.Rounds(60_000, 2_000_000) {
		code = binary.LittleEndian.AppendUint32(code, random.Uint32())
	}
	file := testbed.Write(t, t.TempDir(), "words", string(code))
	compare(t, testbed.Objdump(t, objdump, "-D", "-b", "binary", "-m", "aarch64", file))
}

// compare returns the share of objdump's instructions that are printed.
func compare(t *testing.T, lines iter.Seq[testbed.Instruction]) float64 {
	var p Printer
	var total, printed float64
	reported := map[string]bool{}
	for line := range lines {
		want, _, _ := strings.Cut(line.Text, "//")
		want, _, named := strings.Cut(want, " <")
		if named {
			at := strings.LastIndexAny(want, " \t") + 1
			want = want[:at] + "0x" + want[at:]
		}
		fields := strings.Fields(want)
		if len(line.Bytes) != Len || fields[0][0] == '.' {
			continue
		}
		want = strings.Join(fields, " ")
		fail := func(what string, got any) {
			if key := what + fields[0]; !reported[key] {
				reported[key] = true
				t.Errorf("%08x %s: %s is %v", At(line.Bytes), want, what, got)
			}
		}
		in := At(line.Bytes)
		if form, target := in.Relative(line.Address); form != None && !strings.HasSuffix(want, string(appendHex(nil, target))) || form == None && named {
			fail("target", target)
		}
		if flow := in.Flow(); flow != flowOf(fields[0]) {
			fail("flow", flow)
		}
		if writes := in.Writes(); writesOf(want)&^writes != 0 {
			fail("writes", strconv.FormatUint(uint64(writes), 2))
		}
		if logical, ok := in.Logical(); ok && !strings.HasSuffix(want, "#"+string(appendHex(nil, logical.Value))) {
			fail("constant", logical.Value)
		}
		total++
		text, _ := p.Append(nil, line.Bytes, line.Address, "")
		if text[0] == '.' {
			continue
		}
		printed++
		if got := strings.Join(strings.Fields(string(text)), " "); canonical(got) != canonical(want) && !otherSpelling.MatchString(want) {
			fail("text", got)
		}
	}
	t.Logf("printed %.0f of %.0f", printed, total)
	return printed / total
}

// Where objdump picks another alias, knows a system register's name, or (psel)
// predates the instruction. The conditions nv and al both mean always.
var otherSpelling = regexp.MustCompile(`^(f?movs? [zp]|nots? p|bfc |mov w?sp, #|orr \w+, [wx]zr, #|mrs |msr |psel )|\bnv\b`)

var number = regexp.MustCompile(`#-?(0x[0-9a-f]+|[0-9.]+(e[-+][0-9]+)?)`)

// canonical writes every number in one way.
func canonical(text string) string {
	return number.ReplaceAllStringFunc(text, func(s string) string {
		if n, err := strconv.ParseUint(s[1:], 0, 64); err == nil {
			return "#" + strconv.FormatInt(int64(n), 10)
		}
		if n, err := strconv.ParseInt(s[1:], 0, 64); err == nil {
			return "#" + strconv.FormatInt(n, 10)
		}
		f, _ := strconv.ParseFloat(s[1:], 64)
		return "#" + strconv.FormatFloat(f, 'g', -1, 64)
	})
}

func flowOf(mnemonic string) Flow {
	family, _, conditional := strings.Cut(mnemonic, ".")
	if conditional {
		return CondJump
	}
	switch family {
	case "b":
		return Jump
	case "bl":
		return Call
	case "cbz", "cbnz", "tbz", "tbnz":
		return CondJump
	case "br", "braa", "brab", "braaz", "brabz":
		return IndirectJump
	case "blr", "blraa", "blrab", "blraaz", "blrabz":
		return IndirectCall
	case "ret", "retaa", "retab", "eret", "eretaa", "eretab", "drps":
		return Return
	case "brk", "hlt", "udf", "dcps1", "dcps2", "dcps3":
		return Trap
	}
	return Next
}

var (
	readsFirst  = regexp.MustCompile(`^(st|cmp|cmn|tst|ccm|cbn?z|tbn?z|br|blr|ret|rmif|setf|cterm|wf)`)
	exclusive   = regexp.MustCompile(`^stl?x`)
	writesOne   = regexp.MustCompile(`^\S+ [wx](\d+)`)
	writesTwo   = regexp.MustCompile(`^(?:ld[a-z]*p|ldpsw|swp\w*|ld(?:add|clr|eor|set|[su]m)\w*) [wx]\w+, [wx](\d+)`)
	keepsFirst  = regexp.MustCompile(`^(swp|ld(add|clr|eor|set|[su]m))`)
	writesABase = regexp.MustCompile(`\[x(\d+)(?:[^\]]*\]!|\], [#x])`)
)

// writesOf reads the written registers off objdump's text.
func writesOf(text string) (set RegSet) {
	add := func(pattern *regexp.Regexp) {
		if m := pattern.FindStringSubmatch(text); m != nil {
			n, _ := strconv.Atoi(m[1])
			set |= only(Reg(n))
		}
	}
	if (!readsFirst.MatchString(text) || exclusive.MatchString(text)) && !keepsFirst.MatchString(text) {
		add(writesOne)
	}
	add(writesTwo)
	add(writesABase)
	return set
}
