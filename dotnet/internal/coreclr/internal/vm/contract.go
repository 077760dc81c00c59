package vm

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/process"
)

// A contract is what .NET 9 and later say of their own structures, as specified
// in docs/design/datacontracts/contract-descriptor.md of dotnet/runtime.
type contract struct {
	// A field is an offset or [offset, type]; "!" is the size of the type.
	Types map[string]map[string]json.RawMessage `json:"types"`
	// A global that is an address is [[index into pointers], type].
	Globals   map[string]json.RawMessage `json:"globals"`
	Contracts map[string]json.RawMessage `json:"contracts"`

	pointers []uint64
}

// knownContracts lists the versions of the algorithms that this package follows.
var knownContracts = []struct {
	name     string
	versions []string
}{
	{"CodeVersions", []string{"1"}},
	{"ExecutionManager", []string{"1", "2"}},
	{"Loader", []string{"1"}},
	{"Object", []string{"1"}},
	{"RuntimeTypeSystem", []string{"1"}},
	{"Thread", []string{"1"}},
}

// contract reads the descriptor, from the library's file if a core leaves it out, as createdump's do.
func (v *View) contract(descriptor Addr) (*contract, error) {
	loaded := v.Fork()
	c, err := readContract(&loaded.Reader, descriptor)
	if loaded.Err == nil {
		return c, err
	}
	file := v.readTables(v.Library)
	if v.Err != nil {
		return nil, v.Err
	}
	return readContract(&process.Reader{Memory: &file}, descriptor)
}

func readContract(r *process.Reader, descriptor Addr) (*contract, error) {
	const magic, maxText, maxPointers = "DNCCDAC\x00", 1 << 20, 1 << 12
	size, count := r.U32(descriptor+12), r.U32(descriptor+24)
	if found := string(r.Bytes(descriptor, len(magic))); r.Err == nil && (found != magic || size > maxText || count > maxPointers) {
		return nil, advice.Damagedf("its contract descriptor is corrupt")
	}
	text, table := r.Bytes(r.Pointer(descriptor+16), int(size)), r.Pointer(descriptor+32)
	pointers := make([]uint64, min(count, maxPointers))
	for i := range pointers {
		pointers[i] = r.U64(table + 8*Addr(i))
	}
	if r.Err != nil {
		return nil, fmt.Errorf("its contract descriptor: %w", r.Err)
	}
	return parseContract(text, pointers)
}

func parseContract(text []byte, pointers []uint64) (*contract, error) {
	c := &contract{pointers: pointers}
	if err := json.Unmarshal(text, c); err != nil {
		return nil, advice.Damagedf("its contract descriptor is corrupt: %w", err)
	}
	for _, known := range knownContracts {
		if version, ok := c.Contracts[known.name]; ok && !slices.Contains(known.versions, string(version)) {
			return nil, fmt.Errorf("it has version %s of the %s contract, which sonde does not know", version, known.name)
		}
	}
	return c, nil
}

// lookup returns a value of the layout, if the contract has it. c may be nil.
func (c *contract) lookup(group, name string) (value uint64, ok bool) {
	switch {
	case c == nil:
		return 0, false
	case group == "Global":
		index, ok := firstNumber(c.Globals[name])
		if !ok || index >= uint64(len(c.pointers)) {
			return 0, false
		}
		return c.pointers[index], true
	case name == "NibbleMapPointers" && c.Contracts["ExecutionManager"] != nil:
		version, ok := firstNumber(c.Contracts["ExecutionManager"])
		return version - 1, ok
	case name == "SizeOf":
		name = "!"
	}
	return firstNumber(c.Types[group][name])
}

// firstNumber returns a number, or the first one in nested arrays.
func firstNumber(raw json.RawMessage) (n uint64, ok bool) {
	var array []json.RawMessage
	for len(raw) > 0 && raw[0] == '[' && json.Unmarshal(raw, &array) == nil && len(array) > 0 {
		raw, array = array[0], nil
	}
	return n, len(raw) > 0 && json.Unmarshal(raw, &n) == nil
}
