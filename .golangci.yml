version: "2"
run:
  timeout: 10m
formatters:
  enable: [gofmt]
linters:
  enable: [depguard, errorlint, forbidigo, misspell, nolintlint, unconvert, wastedassign]
  exclusions:
    presets: [std-error-handling]
    rules:
      # binread.Reader keeps its first error; its Seek is not io.Seeker's.
      - {linters: [govet], text: "stdmethods: method Seek"}
      - {linters: [forbidigo], path: ^internal/testbed/}
  settings:
    forbidigo:
      forbid:
        - {pattern: '^(t|tb|b|f)\.Skip(f|Now)?$', msg: "use testbed.Missing, which strict mode catches, or testbed.Inapplicable"}
    errcheck:
      exclude-functions: # a bufio.Writer keeps its first error for Flush
        - (*bufio.Writer).Write
        - (*bufio.Writer).WriteByte
        - (*bufio.Writer).WriteString
    misspell:
      mode: restricted
      ignore-rules: [rela]
    # The import order of docs/architecture.md: each floor names what it may import of sonde.
    depguard:
      rules:
        ground:
          list-mode: lax
          files: ["${base-path}/internal/**", "${base-path}/process/arch/**", "!**/internal/wiring/**", "!**/internal/testbed/**", "!$test"]
          deny:
            - &upward {pkg: github.com/sonde-tools/sonde, desc: "imports run down the floors, and never between two worlds"}
          allow: [&internal github.com/sonde-tools/sonde/internal/, github.com/sonde-tools/sonde/process/arch]
        below-wiring:
          list-mode: lax
          files: ["${base-path}/internal/**", "${base-path}/process/**", "${base-path}/code/**", "!**/internal/wiring/**", "!**/internal/testbed/**", "!$test"]
          deny: [{pkg: github.com/sonde-tools/sonde/internal/wiring, desc: "wiring stands above process and code"}]
        models:
          list-mode: lax
          files: ["${base-path}/process/**", "${base-path}/code/**", "!$test"]
          deny: [*upward]
          allow: [*internal, github.com/sonde-tools/sonde/process/]
        shared:
          list-mode: lax
          files: ["${base-path}/stack/**", "${base-path}/size/**", "${base-path}/heap/**", "${base-path}/diff/**", "${base-path}/snapshot/**", "${base-path}/internal/wiring/**", "!**/dwarfvars/**", "!**/linkreg/**", "!**/linkreg/**", "!$test"]
          deny: [*upward]
          allow: [*internal, &process github.com/sonde-tools/sonde/process, &code github.com/sonde-tools/sonde/code, github.com/sonde-tools/sonde/stack/internal]
        world:
          list-mode: lax
          files: ["${base-path}/world/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, &stack github.com/sonde-tools/sonde/stack, &heap github.com/sonde-tools/sonde/heap]
        above-stack:
          list-mode: lax
          files: ["${base-path}/internal/wiring/dwarfvars/**", "${base-path}/internal/wiring/linkreg/**", "${base-path}/internal/wiring/linkreg/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *stack]
        probe:
          list-mode: lax
          files: ["${base-path}/probe/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, &world github.com/sonde-tools/sonde/world, github.com/sonde-tools/sonde/probe]
        profile:
          list-mode: lax
          files: ["${base-path}/profile/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/profile]
        native:
          list-mode: lax
          files: ["${base-path}/native/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/native]
        golang:
          list-mode: lax
          files: ["${base-path}/golang/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/golang]
        hotspot:
          list-mode: lax
          files: ["${base-path}/hotspot/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, *heap, github.com/sonde-tools/sonde/hotspot]
        dotnet:
          list-mode: lax
          files: ["${base-path}/dotnet/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, *heap, github.com/sonde-tools/sonde/dotnet]
        python:
          list-mode: lax
          files: ["${base-path}/python/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/python]
        v8:
          list-mode: lax
          files: ["${base-path}/v8/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/v8]
        zebin:
          list-mode: lax
          files: ["${base-path}/zebin/**", "!$test"]
          deny: [*upward]
          allow: [*internal, *process, *code, *stack, *world, github.com/sonde-tools/sonde/zebin]
        top:
          list-mode: lax
          files: ["!${base-path}/bench/**", "!${base-path}/internal/testbed/**", "!$test"]
          deny:
            - {pkg: github.com/sonde-tools/sonde/internal/testbed, desc: "only tests and benchmarks start test programs"}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
