name: Bug
description: A wrong result, a crash, a hang, or an error that says "internal error in weft".
labels: [bug]
body:
  - type: markdown
    attributes:
      value: For a weakness in security, follow SECURITY.md instead.
  - type: textarea
    id: steps
    attributes:
      label: What you ran
      description: The command or the smallest program, and the model or shader, or a link to it.
    validations:
      required: true
  - type: textarea
    id: result
    attributes:
      label: What happened, and what you expected
      description: Paste the whole error, with its stack. For a wrong result, say where the right one comes from.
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
    id: devices
    attributes:
      label: Other devices
      description: Does it also happen with `WEFT_DEVICE=cpu`, and with `WEFT_DEVICE=reference`?
