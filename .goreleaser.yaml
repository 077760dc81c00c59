# goreleaser release --snapshot --clean
version: 2
project_name: sonde

before:
  hooks:
    - go run ./cmd/mkman build

builds:
  - main: ./cmd/sonde
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/sonde-tools/sonde/cmd/internal/cli.Version={{.Version}}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs/*
      - {src: build/man/*, dst: man}
      - {src: build/completions/*, dst: completions}

nfpms:
  - formats: [deb, rpm]
    description: "Look inside compiled code: on disk, running, or in a core file"
    homepage: https://github.com/sonde-tools/sonde
    maintainer: The sonde maintainers
    license: Apache-2.0
    section: devel
    contents:
      - {src: build/man/*.1, dst: /usr/share/man/man1/}
      - {src: build/completions/sonde.bash, dst: /usr/share/bash-completion/completions/sonde}
      - {src: build/completions/_sonde, dst: /usr/share/zsh/vendor-completions/_sonde, packager: deb}
      - {src: build/completions/_sonde, dst: /usr/share/zsh/site-functions/_sonde, packager: rpm}
      - {src: build/completions/sonde.fish, dst: /usr/share/fish/vendor_completions.d/sonde.fish}
      - {src: docs/*, dst: /usr/share/doc/sonde/}
      - {src: LICENSE, dst: /usr/share/doc/sonde/copyright}

changelog:
  disable: true # CHANGELOG.md is written by hand
