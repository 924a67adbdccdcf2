version: "2"
linters:
  default: standard
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The linter does not know this option of encoding/json/v2.
      - path: internal/server/
        text: "SA5008: .*`embed` tag option"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
