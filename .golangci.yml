version: "2"

linters:
  default: standard
  disable:
    - govet # .ci/run runs go vet itself
  enable:
    - depguard
    - errorlint
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # One rule for each prefix of docs/architecture.md: it may import itself and the prefixes listed.
    depguard:
      rules:
        base:
          files: ["!$test", "!**/*test/*.go", "**/internal/base/**"]
          list-mode: lax
          deny: &internal [{pkg: github.com/flowsieve/flowsieve/internal}]
          allow:
            - github.com/flowsieve/flowsieve/internal/base
        ml:
          files: ["!$test", "!**/*test/*.go", "**/internal/ml/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
        table:
          files: ["!$test", "!**/*test/*.go", "**/internal/table/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
        flow:
          files: ["!$test", "!**/*test/*.go", "**/internal/flow/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
        finding:
          files: ["!$test", "!**/*test/*.go", "**/internal/finding/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
        input:
          files: ["!$test", "!**/*test/*.go", "**/internal/input/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/input
        enrich:
          files: ["!$test", "!**/*test/*.go", "**/internal/enrich/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/enrich
        model:
          files: ["!$test", "!**/*test/*.go", "**/internal/model/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/model
        detect:
          files: ["!$test", "!**/*test/*.go", "**/internal/detect/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/enrich
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
        output:
          files: ["!$test", "!**/*test/*.go", "**/internal/output/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/output
        pipeline:
          files: ["!$test", "!**/*test/*.go", "**/internal/pipeline/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/enrich
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/output
            - github.com/flowsieve/flowsieve/internal/pipeline
        research:
          files: ["!$test", "!**/*test/*.go", "**/internal/research/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/output
            - github.com/flowsieve/flowsieve/internal/pipeline
            - github.com/flowsieve/flowsieve/internal/testutil
            - github.com/flowsieve/flowsieve/internal/research
        service:
          files: ["!$test", "!**/*test/*.go", "**/internal/service/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/enrich
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/output
            - github.com/flowsieve/flowsieve/internal/pipeline
            - github.com/flowsieve/flowsieve/internal/service
        distributed:
          files: ["!$test", "!**/*test/*.go", "**/internal/distributed/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/enrich
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/pipeline
            - github.com/flowsieve/flowsieve/internal/service
            - github.com/flowsieve/flowsieve/internal/distributed
        cli:
          files: ["!$test", "!**/*test/*.go", "**/internal/cli/**"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/flowsieve/flowsieve/internal/base
            - github.com/flowsieve/flowsieve/internal/ml
            - github.com/flowsieve/flowsieve/internal/table
            - github.com/flowsieve/flowsieve/internal/flow
            - github.com/flowsieve/flowsieve/internal/finding
            - github.com/flowsieve/flowsieve/internal/input
            - github.com/flowsieve/flowsieve/internal/enrich
            - github.com/flowsieve/flowsieve/internal/model
            - github.com/flowsieve/flowsieve/internal/detect
            - github.com/flowsieve/flowsieve/internal/output
            - github.com/flowsieve/flowsieve/internal/pipeline
            - github.com/flowsieve/flowsieve/internal/research
            - github.com/flowsieve/flowsieve/internal/service
            - github.com/flowsieve/flowsieve/internal/distributed
            - github.com/flowsieve/flowsieve/internal/cli
        store:
          files: ["**/internal/service/store/**"]
          deny:
            - pkg: github.com/flowsieve/flowsieve/internal/service/notify
            - pkg: github.com/flowsieve/flowsieve/internal/output
        detectors:
          files: ["!$test", "**/internal/detect/**"]
          deny:
            - pkg: reflect
            - pkg: unsafe
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
