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
      # Tests hold made-up credentials, start programs, read files by name and seed their random numbers.
      - path: (^test/|_test\.go$)
        linters: [gosec]
        text: "^G(101|204|304|404|702|703):"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tekton-syncer/tekton-syncer]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
