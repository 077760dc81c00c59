//go:build !unix

package dump

import (
	"os"

	"github.com/sonde-tools/sonde/internal/atomicfile"
)

func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxSize {
		return nil, errTooLarge
	}
	return os.ReadFile(path)
}

func createFile(path string, data []byte) error { return os.WriteFile(path, data, atomicfile.Public) }
