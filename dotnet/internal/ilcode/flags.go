package ilcode

import (
	"strconv"
	"strings"
)

// A flagSet names the bits of a column (II.23.1), as IL assembly does.
type flagSet struct {
	access []string // the values of the lowest three bits, if they are a number
	bits   [32]string
}

var memberAccess = []string{"", "private", "famandassem", "assembly", "family", "famorassem", "public", "access 7"}

var (
	typeFlags = flagSet{
		access: []string{
			"internal", "public", "nested public", "nested private", "nested family", "nested assembly", "nested famandassem", "nested famorassem",
		},
		bits: [32]string{
			3: "sequential", "explicit", "interface", 7: "abstract", "sealed", 10: "specialname", "rtspecialname", "import",
			"serializable", "windowsruntime", 16: "unicode", "autochar", "security", 20: "beforefieldinit", "forwarder",
		},
	}
	methodFlags = flagSet{memberAccess, [32]string{
		3: "unmanagedexp", "static", "final", "virtual", "hidebysig", "newslot", "strict", "abstract", "specialname",
		"rtspecialname", "pinvokeimpl", "security", "reqsecobj",
	}}
	implementationFlags = flagSet{bits: [32]string{
		2: "unmanaged", "noinlining", "forwardref", "synchronized", "nooptimization", "preservesig", "aggressiveinlining",
		"aggressiveoptimization", 12: "internalcall", "async",
	}}
	fieldFlags = flagSet{memberAccess, [32]string{
		4: "static", "initonly", "literal", "notserialized", "rva", "specialname", "rtspecialname", 12: "marshal", "pinvokeimpl", 15: "default",
	}}
	parameterFlags = flagSet{bits: [32]string{"in", "out", "lcid", "retval", "optional", 12: "default", "marshal"}}
	genericFlags   = flagSet{bits: [32]string{"out", "in", "class", "struct", "new()", "byreflike"}}
	accessorFlags  = flagSet{bits: [32]string{"set", "get", "other", "add", "remove", "raise"}}
	otherFlags     flagSet
)

type flagKey struct {
	set   *flagSet
	value uint32
}

// flags returns the names of the bits that are set, and the rest in hex.
func (l *loader) flags(set *flagSet, value uint32) string {
	key := flagKey{set, value}
	if text, ok := l.flagText[key]; ok {
		return text
	}
	var words []string
	if set.access != nil {
		words, value = append(words, set.access[value&7]), value&^7
	}
	for bit, name := range set.bits {
		if value>>bit&1 != 0 && name != "" {
			words, value = append(words, name), value&^(1<<bit)
		}
	}
	if value != 0 {
		words = append(words, "0x"+strconv.FormatUint(uint64(value), 16))
	}
	l.flagText[key] = strings.TrimSpace(strings.Join(words, " "))
	return l.flagText[key]
}

func (l *loader) addFlags(name string, set *flagSet, value uint32) {
	l.addFact(name, l.flags(set, value))
}
