package profile

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"sort"
	"strconv"
)

// kernelSymbols are where the kernel's functions and data start, in order. Data have no name.
type kernelSymbols []kernelSymbol

type kernelSymbol struct {
	address uint64
	name    string
}

func readKernelSymbols() (kernelSymbols, error) {
	text, err := os.ReadFile("/proc/kallsyms")
	if err != nil {
		return nil, err
	}
	symbols := parseKernelSymbols(text)
	if len(symbols) == 0 {
		return nil, errors.New("/proc/kallsyms hides its addresses (see kernel.kptr_restrict; CAP_SYSLOG overrides it)")
	}
	return symbols, nil
}

// parseKernelSymbols reads lines of an address, a type, a name and perhaps a module.
func parseKernelSymbols(text []byte) (symbols kernelSymbols) {
	for line := range bytes.Lines(text) {
		fields := bytes.Fields(line)
		if len(fields) < 3 {
			continue
		}
		if address, _ := strconv.ParseUint(string(fields[0]), 16, 64); address != 0 {
			s := kernelSymbol{address: address}
			if bytes.ContainsAny(fields[1], "tTwW") && !bytes.HasSuffix(fields[2], []byte("etext")) && !bytes.HasSuffix(fields[2], []byte("einittext")) {
				s.name = string(fields[2])
			}
			symbols = append(symbols, s)
		}
	}
	slices.SortStableFunc(symbols, func(a, b kernelSymbol) int { return cmp.Compare(a.address, b.address) })
	return symbols
}

// names returns the functions of a PC and the return addresses after it.
func (k kernelSymbols) names(chain []uint64) []string {
	const largestFunction = 64 << 10 // the list has no sizes, and lacks some generated code
	names := make([]string, len(chain))
	for depth, address := range chain {
		address -= uint64(min(depth, 1))
		i := sort.Search(len(k), func(i int) bool { return k[i].address > address }) - 1
		if names[depth] = kernelMark; i >= 0 && k[i].name != "" && address-k[i].address < largestFunction {
			names[depth] = k[i].name
		}
	}
	return names
}
