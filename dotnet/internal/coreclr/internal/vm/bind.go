package vm

import (
	_ "embed" // for Layouts
	"fmt"
	"iter"
	"reflect"
	"strconv"
	"strings"
)

// Layouts is the table that fills a layout. Only the test that checks it changes it.
//
//go:embed layouts.txt
var Layouts string

// The major versions of .NET that Layouts has a column for.
const (
	oldestVersion = 8
	newestVersion = 10
)

// A Cell is the value of one field in one version.
type Cell struct {
	Type, Field, Text string
	Offset            int // of Text in the table
}

// Column yields the cells of Layouts for a major version.
func Column(version int) iter.Seq[Cell] {
	return func(yield func(Cell) bool) {
		var cell Cell
		end := 0
		for line := range strings.Lines(Layouts) {
			end += len(line)
			name, rest := cutWord(line)
			switch {
			case name == "" || name[0] == '#':
			case name[0] == '[':
				cell.Type = strings.Trim(name, "[]")
			default:
				for range version - oldestVersion {
					_, rest = cutWord(rest)
				}
				cell.Field, cell.Offset = name, end-len(rest)
				cell.Text, _ = cutWord(rest)
				if !yield(cell) {
					return
				}
			}
		}
	}
}

func cutWord(text string) (word, rest string) {
	word, rest, _ = strings.Cut(text, " ")
	return strings.TrimSpace(word), strings.TrimLeft(rest, " ")
}

// bind fills the layout for a version. c is nil if the runtime has no contract
// descriptor, and slot reads an entry of g_dacTable.
func (l *layout) bind(version int, c *contract, slot func(index int) Addr) error {
	for cell := range Column(version) {
		value, ok := c.lookup(cell.Type, cell.Field)
		var err error
		switch {
		case ok:
		case cell.Text == "ask":
			err = fmt.Errorf("its contract descriptor lacks %s.%s", cell.Type, cell.Field)
		case cell.Text == "-":
			value = uint64(absent)
		case cell.Type == "Global":
			var index int
			index, err = l.slotIndex(cell.Text, slot)
			value = uint64(slot(index))
		default:
			value, err = strconv.ParseUint(cell.Text, 0, 64)
		}
		if err != nil {
			return err
		}
		l.field(cell.Type, cell.Field).SetUint(value)
	}
	return nil
}

func (l *layout) field(typeName, name string) reflect.Value {
	return reflect.ValueOf(l).Elem().FieldByName(typeName).FieldByName(name)
}

// slotIndex evaluates a cell such as "16", or "SyncTableEntries+3" once that global is bound.
func (l *layout) slotIndex(text string, slot func(index int) Addr) (int, error) {
	const mostSlots = 128 // as far as the anchors lie, and as many as the shortest table has
	sign := strings.IndexAny(text, "+-")
	if sign <= 0 {
		return strconv.Atoi(text)
	}
	distance, err := strconv.Atoi(text[sign:])
	anchor := Addr(l.field("Global", text[:sign]).Uint())
	for index := range mostSlots {
		if slot(index) == anchor {
			return index + distance, err
		}
	}
	return 0, fmt.Errorf("its layouts are not those sonde knows: %s is not in %s", text[:sign], dacTable)
}
