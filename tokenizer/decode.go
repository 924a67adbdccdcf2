package tokenizer

import "strings"

// Decode returns the text of ids. It leaves out the special tokens, and ids that have no token.
func (t *Tokenizer) Decode(ids []int) string { return t.NewStream().all(ids) }

// DecodeAll is [Tokenizer.Decode] with the special tokens.
func (t *Tokenizer) DecodeAll(ids []int) string {
	s := t.NewStream()
	s.keepsSpecial = true
	return s.all(ids)
}

// Stream decodes ids as they come. It holds back what a later id may change, such as the first bytes of a character,
// so every part that it returns is whole UTF-8, and the parts together are what [Tokenizer.Decode] gives.
// It is for one goroutine at a time.
type Stream struct {
	tokenizer    *Tokenizer
	keepsSpecial bool
	stages       []stage
	ready        strings.Builder
}

// NewStream starts the decoding of a text.
func (t *Tokenizer) NewStream() *Stream {
	s := &Stream{tokenizer: t}
	s.start()
	return s
}

func (s *Stream) start() {
	decoders := s.tokenizer.decoders
	s.stages = make([]stage, len(decoders)+1)
	s.stages[len(decoders)].add = func(text string) { s.ready.WriteString(text) }
	for i := len(decoders) - 1; i >= 0; i-- {
		s.stages[i] = decoders[i](s.stages[i+1].add)
	}
}

// Add takes the next id, and returns the text that is now certain, which may be empty.
func (s *Stream) Add(id int) string {
	s.add(id)
	return s.take()
}

// Flush ends the text, and returns what was held back. The stream can then decode another.
func (s *Stream) Flush() string {
	for _, stage := range s.stages {
		if stage.end != nil {
			stage.end()
		}
	}
	s.start()
	return s.take()
}

func (s *Stream) add(id int) {
	token, ok := s.tokenizer.Token(id)
	if ok && (s.keepsSpecial || !s.tokenizer.IsSpecial(id)) {
		s.stages[0].add(token)
	}
}

func (s *Stream) take() string {
	text := s.ready.String()
	s.ready.Reset()
	return text
}

func (s *Stream) all(ids []int) string {
	for _, id := range ids {
		s.add(id)
	}
	return s.Flush()
}
