package process

import (
	stdelf "debug/elf"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/format/compressed"
	"github.com/sonde-tools/sonde/internal/format/elf"
)

func startsCore(head []byte) bool {
	const typeOffset = 16
	header := binread.At("", head, typeOffset)
	kind := stdelf.Type(header.U16())
	return elf.Is(head) && (kind == stdelf.ET_CORE || kind == stdelf.ET_CORE<<8)
}

// IsCore reports whether the file at path is a core, compressed or not.
func IsCore(path string) bool { return startsCore(compressed.Head(path)) }

// openUncompressed opens a core. A file that is plainly something else is left for its parser to name.
func openUncompressed(path string) (*compressed.File, error) {
	f, err := compressed.Open(path, startsCore)
	if errors.Is(err, compressed.ErrOtherContent) {
		return nil, fmt.Errorf("%s is compressed, but what it holds is not a core file", path)
	}
	return f, err
}
