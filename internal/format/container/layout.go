package container

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// IsImage reports whether a directory is in OCI's image layout, and holds nothing else that would then be passed over.
func IsImage(dir string) bool {
	if _, err := os.Stat(filepath.Join(dir, "oci-layout")); err != nil {
		return false
	}
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !slices.Contains([]string{"oci-layout", "index.json", "blobs", "ingest", "manifest.json", "repositories"}, e.Name())
	})
}

// OpenImage lists such a directory as [Open] does an archive of it. Call it under mapfile.Guard.
func OpenImage(dir string) (*Package, *Allowance, error) {
	p, size := &Package{index: map[string]int{}}, 0
	blobs, _ := fs.Glob(os.DirFS(dir), "blobs/*/*")
	for _, name := range append(blobs, "oci-layout", "index.json") {
		file, err := mapfile.Open(filepath.Join(dir, name))
		if err != nil {
			return nil, nil, errors.Join(err, p.Close())
		}
		p.blobs, size = append(p.blobs, &Blob{Data: file.Data, mapped: file}), size+len(file.Data)
		p.addText(name, file.Data)
	}
	p.allowance = NewAllowance(size)
	err := advice.Damagedf("its index.json leads to no image")
	if len(p.images()) > 0 {
		err = p.applyLayers()
	}
	if err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	return p, p.allowance, nil
}
