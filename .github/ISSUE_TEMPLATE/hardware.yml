name: Hardware report
description: How weft did on your GPU, processor or system. A report that all is well helps too.
labels: [hardware]
body:
  - type: input
    id: hardware
    attributes:
      label: The GPU or processor, its driver's version, and the operating system
    validations:
      required: true
  - type: textarea
    id: system
    attributes:
      label: The output of `weft version` and `weft devices`
      render: text
    validations:
      required: true
  - type: textarea
    id: verify
    attributes:
      label: The cases with known results
      description: >
        In a clone, with your device's name, run
        `go run ./cmd/weft verify --device vulkan internal/verify/operatorcase/testdata/cases.json shader/testdata/cases`.
        Paste the last line, and each that starts with FAIL.
      render: text
    validations:
      required: true
  - type: textarea
    id: speed
    attributes:
      label: Speed
      description: What `weft bench` says of a model that you use, and the time of another runtime if you have one.
