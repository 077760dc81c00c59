package cfi

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/testbed"
)

// cell writes a rule as readelf does.
func cell(rule Rule) string {
	switch rule.Kind {
	case AtOffset:
		return fmt.Sprintf("c%+d", rule.Offset)
	case IsOffset:
		return fmt.Sprintf("v%+d", rule.Offset)
	case InRegister:
		return fmt.Sprintf("r%d", rule.From)
	}
	return [...]string{0: "u", Undefined: "u", SameValue: "s", AtExpression: "exp", IsExpression: "vexp"}[rule.Kind]
}

func TestRowsAgreeWithReadelf(t *testing.T) {
	for library, debian := range map[string]string{"/lib/x86_64-linux-gnu/libc.so.6": "libc6", "/usr/aarch64-linux-gnu/lib/libc.so.6": "libc6-dev-arm64-cross"} {
		t.Run(debian, func(t *testing.T) {
			f, err := elf.Open(testbed.NeedFile(t, library, debian))
			if err != nil {
				t.Fatal(err)
			}
			defer f.Close()
			columns := map[string]uint16{"sp": 31}
			for i, name := range strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15") {
				columns[name] = uint16(i)
			}
			for i := range uint16(32) {
				columns[fmt.Sprint("x", i)], columns[fmt.Sprint("v", i)] = i, 64+i
			}
			table, rows := Loaded(f), 0
			var names []string
			var end uint64
			for line := range strings.Lines(testbed.Run(t, "readelf", "--debug-dump=frames-interp,no-follow-links", library)) {
				var words []string
				for word := range strings.FieldsSeq(line) {
					if word[0] != '(' {
						words = append(words, word)
					}
				}
				switch {
				case len(words) < 2:
				case strings.Contains(line, " CIE "), strings.Contains(line, " FDE "):
					_, last, _ := strings.Cut(words[len(words)-1], "..")
					end, _ = strconv.ParseUint(last, 16, 64)
				case words[0] == "LOC":
					names = words[2:]
				case len(words[0]) == 16:
					pc, _ := strconv.ParseUint(words[0], 16, 64)
					if pc >= end {
						continue
					}
					fde, found, findErr := table.Find(pc)
					if !found {
						t.Fatalf("no FDE for %#x: %v", pc, findErr)
					}
					row, err := RowAt(&fde, pc)
					columns["ra"] = fde.CIE.ReturnAddress
					base, offset, _ := strings.Cut(words[1], "+")
					agrees := row.CFA.Kind == IsExpression && base == "exp" || row.CFA.From == columns[base] && fmt.Sprint(row.CFA.Offset) == offset
					for i, name := range names {
						agrees = agrees && cell(row.Rule(columns[name])) == words[2+i]
					}
					if rows++; err != nil || !agrees {
						t.Fatalf("readelf has %v for %v; got %+v, %v", words, names, row, err)
					}
				}
			}
			if rows < 10000 {
				t.Errorf("only %d rows were compared", rows)
			}
		})
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte("\x14\x00\x00\x00\x00\x00\x00\x00\x01zR\x00\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\x00\x00" +
		"\x1c\x00\x00\x00\x1c\x00\x00\x00\x10\x00\x00\x00\x20\x00\x00\x00\x00\x41\x0e\x10\x86\x02\x0a\x43\x0f\x02\x77\x08\x41\x0b\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Machine
		for _, table := range []*Table{EHFrame("fuzz", data, 0x1000), DebugFrame("fuzz", data)} {
			for fde, err := range table.FDEs() {
				if err != nil {
					continue
				}
				_, _, _ = table.Find(fde.Start)
				next := fde.Start
				_ = m.Run(&fde, func(row *Row) bool {
					if row.Start != next || row.End <= row.Start || row.End > fde.End {
						t.Fatalf("the row %#x-%#x does not follow %#x in %+v", row.Start, row.End, next, fde)
					}
					next = row.End
					return true
				})
			}
		}
	})
}
