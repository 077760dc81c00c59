package dotnet

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A Version is an assembly's major, minor, build and revision numbers.
type Version [4]uint16

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d.%d", v[0], v[1], v[2], v[3]) }

// Satisfies reports whether the runtime binds a reference to want to an assembly
// of this version: whether it is equal or higher.
func (v Version) Satisfies(want Version) bool {
	const unspecified = 0xffff
	n := slices.Index(want[:], unspecified)
	if n < 0 {
		n = len(want)
	}
	return slices.Compare(v[:n], want[:n]) >= 0
}

// An AssemblyName identifies an assembly. The runtime binds by Name, Version and
// Culture, and ignores the key.
type AssemblyName struct {
	Name           string
	Version        Version
	Culture        string // empty if neutral
	PublicKeyToken string // in hex; empty if it is not signed
}

func (n AssemblyName) String() string {
	text := n.Name + ", Version=" + n.Version.String()
	if n.Culture != "" {
		text += ", Culture=" + n.Culture
	}
	if n.PublicKeyToken != "" {
		text += ", PublicKeyToken=" + n.PublicKeyToken
	}
	return text
}

// ParseAssemblyName reads a simple name, or a full one as .NET prints it:
// "System.Runtime, Version=8.0.0.0, Culture=neutral".
func ParseAssemblyName(text string) (AssemblyName, error) {
	parts := strings.Split(text, ",")
	n := AssemblyName{Name: strings.TrimSpace(parts[0])}
	if n.Name == "" || strings.ContainsAny(n.Name, `/\`) {
		return n, fmt.Errorf("%q is not an assembly's name, such as System.Runtime or \"Acme, Version=1.2\"", text)
	}
	for _, part := range parts[1:] {
		key, value, ok := strings.Cut(part, "=")
		value = strings.Trim(value, " \t\"")
		switch key = strings.ToLower(strings.TrimSpace(key)); {
		case key == "version":
			n.Version, ok = parseVersion(value)
		case key == "culture" && !strings.EqualFold(value, "neutral"):
			n.Culture = value
		case key == "publickeytoken" && !strings.EqualFold(value, "null"):
			n.PublicKeyToken = strings.ToLower(value)
		}
		if !ok {
			return n, fmt.Errorf("the assembly name %q has %q where something like Version=1.2.0.0 belongs", text, strings.TrimSpace(part))
		}
	}
	return n, nil
}

func parseVersion(text string) (v Version, ok bool) {
	for i, part := range strings.Split(text, ".") {
		number, err := strconv.ParseUint(part, 10, 16)
		if err != nil || i == len(v) {
			return v, false
		}
		v[i] = uint16(number)
	}
	return v, true
}

func definedName(r *metadata.Reader) AssemblyName {
	return readName(r, metadata.AssemblyMajor, metadata.AssemblyPublicKey, 1, true)
}

func referencedName(r *metadata.Reader, row uint32) AssemblyName {
	const wholeKey = 0x1
	return readName(r, metadata.AssemblyRefMajor, metadata.AssemblyRefPublicKey, row, r.Uint(metadata.AssemblyRefFlags, row)&wholeKey != 0)
}

// readName relies on both tables having the four numbers in a run, and the name
// and the culture right after the key.
func readName(r *metadata.Reader, major, keyColumn metadata.Column, row uint32, wholeKey bool) AssemblyName {
	n := AssemblyName{Name: strings.Clone(r.String(keyColumn+1, row)), Culture: strings.Clone(r.String(keyColumn+2, row))}
	for i := range n.Version {
		n.Version[i] = uint16(r.Uint(major+metadata.Column(i), row))
	}
	key := r.Blob(keyColumn, row)
	if wholeKey {
		n.PublicKeyToken = keyToken(key)
	} else {
		n.PublicKeyToken = hex.EncodeToString(key)
	}
	return n
}

// keyToken returns the end of a public key's hash, backwards (II.6.2.1.3).
func keyToken(key []byte) string {
	if len(key) == 0 {
		return ""
	}
	hash := sha1.Sum(key)
	token := hash[len(hash)-8:]
	slices.Reverse(token)
	return hex.EncodeToString(token)
}
