package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

// An image is the paths of a configuration and its layers, lowest first, within a saved file.
type image struct {
	Config string
	Layers []string
	folder string // for its files, where there are several images
}

// A descriptor is a reference of the OCI image specification, or the index or manifest that one leads to.
type descriptor struct {
	Digest    string
	Platform  struct{ OS, Architecture, Variant string }
	Config    *descriptor
	Manifests []descriptor
	Layers    []descriptor
}

func (d *descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func (p *Package) readJSON(name string, value any) bool {
	f := p.find(name)
	return f != nil && json.Unmarshal(f.Stored, value) == nil
}

// images reads the list that docker save writes, or else OCI's.
func (p *Package) images() (images []image) {
	if p.readJSON("manifest.json", &images) && len(images) > 0 && !slices.ContainsFunc(images, func(i image) bool { return p.find(i.Config) == nil || len(i.Layers) == 0 }) {
		return images
	}
	images = nil
	var top descriptor
	if p.find("oci-layout") == nil || !p.readJSON("index.json", &top) {
		return nil
	}
	seen := map[string]bool{}
	for pending := top.Manifests; len(pending) > 0; pending = pending[1:] {
		reference, d := pending[0], descriptor{}
		// An index may name platforms that were not saved, and attestations, whose platform is unknown.
		if seen[reference.Digest] || reference.Platform.OS == "unknown" || !p.readJSON(reference.path(), &d) {
			continue
		}
		seen[reference.Digest], pending = true, append(pending, d.Manifests...)
		if d.Config != nil {
			found := image{Config: d.Config.path(), folder: reference.Platform.Architecture + reference.Platform.Variant}
			for _, layer := range d.Layers {
				found.Layers = append(found.Layers, layer.path())
			}
			images = append(images, found)
		}
	}
	return images
}

// applyLayers turns a saved image into the files that a container of it would have.
func (p *Package) applyLayers() error {
	const mostLayers = 1000
	images, layers := p.images(), 0
	if len(images) == 0 {
		return nil
	}
	var all []File
	for i, image := range images {
		if layers += len(image.Layers); layers > mostLayers {
			return fmt.Errorf("it has more than the limit of %d layers", mostLayers)
		}
		root, err := p.unpackImage(image)
		if err != nil {
			return err
		}
		for _, f := range root {
			if len(images) > 1 {
				f.Path = path.Join(strings.TrimSpace(fmt.Sprint("image ", i+1, " ", image.folder)), f.Path)
			}
			all = append(all, f)
		}
		if len(all) > MostFiles {
			return errTooManyFiles
		}
	}
	p.Files, p.index = all, nil
	return nil
}

// unpackImage goes from the top layer down, keeping what nothing above has replaced or deleted.
func (p *Package) unpackImage(image image) ([]File, error) {
	const whiteout, opaque = ".wh.", ".wh..wh..opq"
	root := &Package{index: map[string]int{}}
	deleted, emptied := map[string]bool{}, map[string]bool{}
	isHidden := func(name string) bool {
		hidden := deleted[name] || root.find(name) != nil
		for folder := name; !hidden && folder != "."; {
			folder = path.Dir(folder)
			above := root.find(folder)
			hidden = deleted[folder] || emptied[folder] || above != nil && !above.IsDir
		}
		return hidden
	}
	for i, name := range slices.Backward(image.Layers) {
		layer, err := p.openLayer(name, i)
		if err != nil {
			return nil, err
		}
		kept := slices.DeleteFunc(slices.Clone(layer), func(f File) bool { return strings.HasPrefix(path.Base(f.Path), whiteout) || isHidden(f.Path) })
		for _, f := range kept {
			root.add(f)
		}
		for _, f := range layer {
			if folder, base := path.Split(f.Path); base == opaque {
				emptied[path.Clean(folder)] = true
			} else if gone, ok := strings.CutPrefix(base, whiteout); ok {
				deleted[folder+gone] = true
			}
		}
		if len(root.Files) > MostFiles {
			return nil, errTooManyFiles
		}
	}
	// The rest of the configuration says when and how the image was built.
	var config struct {
		Architecture string `json:"architecture"`
		Config       any    `json:"config"`
	}
	if !p.readJSON(image.Config, &config) {
		return nil, advice.Damagedf("the image's configuration %q is missing or corrupt", image.Config)
	}
	text, err := json.MarshalIndent(config, "", "  ")
	root.addText("(image configuration)", text)
	return root.Files, err
}

func (p *Package) openLayer(name string, number int) ([]File, error) {
	f := p.find(name)
	if f != nil && f.Link != "" { // docker saves a repeated layer as a link
		f = p.find(path.Join(path.Dir(name), f.Link))
	}
	if f == nil || f.damage != nil {
		return nil, advice.Damagedf("the image's layer %q is missing or cut short", name)
	}
	content, err := p.unpack(f.Stored)
	if errors.Is(err, ErrTooLarge) {
		return nil, err
	}
	layer := &Package{allowance: p.allowance, index: map[string]int{}}
	if layer.addTar("", content); err != nil {
		layer.addRest(fmt.Sprintf("layer %d ", number+1), err)
	}
	p.blobs = append(p.blobs, layer.blobs...)
	return layer.Files, nil
}
