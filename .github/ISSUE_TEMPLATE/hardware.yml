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
    id: check
    attributes:
      label: The output of `weft check`
      description: >
        It takes under a minute. Add `--device vulkan`, or another name from `weft devices`, if the default is not the device that you mean.
      render: text
    validations:
      required: true
  - type: textarea
    id: speed
    attributes:
      label: Speed
      description: What `weft bench` says of a model that you use, and the time of another runtime if you have one.
