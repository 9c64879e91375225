version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable: [errorlint, gosec, misspell, revive, unconvert]
  exclusions:
    # An unchecked Close, Flush or print.
    presets: [std-error-handling]
    rules:
      # Tests start programs, read files by name and hold made-up credentials.
      - path: (^test/|_test\.go$)
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tekton-syncer/tekton-syncer]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
