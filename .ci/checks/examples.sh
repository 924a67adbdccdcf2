# shellcheck shell=bash
# examples/embed must download the pretrained MiniLM and rank its sample. The right
# similarities are those of ONNX Runtime with Hugging Face's tokenizer.
go run ./examples/embed | diff - <(cat <<'END'
How do I make my program faster?
  0.698  Profile the code, then optimise the slowest loop.
  0.285  A graphics card speeds up large matrix products.
  0.177  She ran the marathon in under three hours.
 -0.056  The recipe needs two eggs and a cup of flour.
END
)
